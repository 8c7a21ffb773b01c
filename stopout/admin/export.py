"""The events topic as a log, without what has been erased."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from models.files import explain_failure, scratch_file
from models.schema.decode import Batch
from models.schema.table import ERASES, SCHEMA, TIME_MS, to_frame
from producers.files import table_writer
from producers.survey.app import Report, survey
from producers.survey.erasures import Erasures
from producers.survey.sifting import Sieve, erasure_rows
from stopout.admin.extras import Extras
from stopout.admin.strays import StrayCompletions
from stream.faustfix.records import Record, keys_and_values
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics

# No exported column has such a name.
_PARTITION, _OFFSET, _ARRIVAL = _PLACE = "\0partition", "\0offset", "\0arrival"


def export(broker: Broker, topics: Topics, path: Path, report: Report) -> dict[str, int]:
    """Count the `events` and `erasures` written, and the `erased` and `invalid` records that are left out."""
    counts, extras = Counter(events=0, erased=0, invalid=0), Extras()
    strays = StrayCompletions(_ARRIVAL)
    # Only the topic's end shows who was erased and which columns there are, so the events wait in a file.
    with table_writer(path) as write, scratch_file(path) as file:
        spool = _Spool(file)

        def keep(batch: Batch, values: list[bytes | None], place: pl.DataFrame) -> None:
            events = to_frame(batch).with_columns(*extras.columns(batch, values), *place)
            strays.note(events)
            with explain_failure(path):
                spool.add(events.filter(~ERASES))

        def take(partition: int, records: list[Record]) -> Batch:
            keys, values = keys_and_values(records)
            batch = extras.decode(keys, values)
            if invalid := len(records) - len(batch.keys):
                counts["invalid"] += invalid
                records, values = [records[i] for i in batch.places], [values[i] for i in batch.places]
            if records:
                beside(partial(keep, batch, values, _places(partition, records)))
            return batch

        with _in_background() as beside:
            erasures = broker.run(survey(broker, topics, report, take)).erasures
        schema, sieve = pl.Schema(SCHEMA | extras.schema), Sieve(erasures)
        write(_conformed(erasure_rows(erasures), schema))
        with _in_background() as beside:
            for done, events in enumerate(spool):
                report(f"Writing {path.name}", done / len(spool))
                kept = _not_erased(events, erasures, sieve) if erasures.by_alias else events
                beside(partial(write, _conformed(strays.corrected(kept), schema)))
                counts.update(events=len(kept), erased=len(events) - len(kept))
    return {**counts, "erasures": len(erasures.by_alias)}


@contextmanager
def _in_background() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yield a function that starts a job once the one before has ended. Polars then works beside Python."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(lambda: None)

        def start(job: Callable[[], None]) -> None:
            nonlocal running
            running.result()
            running = thread.submit(job)

        yield start
        running.result()


def _places(partition: int, records: list[Record]) -> pl.DataFrame:
    columns = [partition] * len(records), [r.offset for r in records], [r.timestamp for r in records]
    return pl.DataFrame(columns, dict.fromkeys(_PLACE, pl.Int64), orient="col")


class _Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._sizes = file, list[int]()

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        return (pl.read_ipc(self._file.read(size)) for size in self._sizes)

    def add(self, frame: pl.DataFrame) -> None:
        frame.write_ipc(packed := io.BytesIO(), compression="lz4")
        self._sizes.append(self._file.write(packed.getbuffer()))
        self._file.flush()


def _conformed(events: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    present = events.to_dict()
    return pl.DataFrame(
        present[name].cast(dtype) if name in present else pl.Series(name, dtype=dtype).clear(len(events))
        for name, dtype in schema.items()
    )


def _not_erased(events: pl.DataFrame, erasures: Erasures, sieve: Sieve) -> pl.DataFrame:
    suspects = events.with_row_index("\0row").filter(sieve.erased_at(events["learner_id"]).is_not_null())
    covered = [
        row
        for row, learner, *facts in suspects.select("\0row", "learner_id", TIME_MS, *_PLACE).iter_rows()
        if (erasure := erasures.of(learner.encode())) and erasure.covers(*facts)
    ]
    return events.filter(~pl.int_range(pl.len()).is_in(covered))
