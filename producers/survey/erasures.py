"""An app's events topic and its changelog show who has been erased from it, and when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from models.engine.columns import ERASE, NO_TIME
from models.engine.erasure import alias, may_erase
from models.engine.history import erasure_in
from models.schema.decode import Batch, decode
from producers.survey.tables import Table
from stream.faustfix.records import Record, keys_and_values


@dataclass
class Erasure:
    time: int = NO_TIME  # Nothing dated up to here counts.
    arrival: int = NO_TIME  # This is the timestamp of the latest erase event in the topic.
    offsets: dict[int, int] = field(default_factory=dict)  # And these are its places, by partition.

    def covers(self, time: int | None, partition: int, offset: int, arrival: int) -> bool:
        """Say whether a record is dated before this erasure, or arrived before it."""
        if time is not None and time <= self.time:
            return True
        return offset <= self.offsets[partition] if partition in self.offsets else arrival <= self.arrival


class Erasures:
    def __init__(self) -> None:
        self.by_alias: dict[str, Erasure] = {}
        self.named: set[bytes] = set()  # The events topic still has these ids.

    def of(self, learner: bytes | None) -> Erasure | None:
        return self.by_alias.get(alias(learner)) if learner and self.by_alias else None

    def add_tables(self, tables: Iterable[Table]) -> None:
        """An entry outlives its erase event, and the row of a learner who has returned keeps the time."""
        for table in tables:
            for key, stored in table.rows.items():
                if found := erasure_in(key, stored):
                    self._note(found[0].encode(), found[1])

    def add_records(self, partition: int, records: Sequence[Record], batch: Batch | None = None) -> set[int]:
        """Note the erase events among these records, and return their offsets. `batch` is them, decoded."""
        if batch is None:
            if not may_erase(b"".join([record.value or b"" for record in records])):
                return set()
            records = [r for r in records if r.value and may_erase(r.value)]
            batch, _ = decode(*keys_and_values(records))
        found = set()
        for index in (batch.columns.kind == ERASE).nonzero()[0].tolist():
            record = records[batch.places[index]]
            time = int(batch.columns.time[index])
            is_credible = NO_TIME < time < record.timestamp
            erasure = self._note(batch.keys[index], time if is_credible else record.timestamp)
            erasure.arrival = max(erasure.arrival, record.timestamp)
            erasure.offsets[partition] = record.offset
            self.named.add(batch.keys[index])
            found.add(record.offset)
        return found

    def _note(self, learner: bytes, time: int) -> Erasure:
        erasure = self.by_alias.setdefault(alias(learner), Erasure())
        erasure.time = max(erasure.time, time)
        return erasure
