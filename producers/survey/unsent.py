"""This module finds the part of a log that a replay should send, and each event's partition."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

from models.engine.erasure import ALIAS_PREFIX
from models.schema.table import ERASES
from producers.pacing import PARTITION, placed
from producers.survey.app import Report, survey
from producers.survey.repeats import Repeats
from producers.survey.sifting import Sieve
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics

_NAMES_NOBODY = ERASES & pl.col("learner_id").str.starts_with(ALIAS_PREFIX)


class Unsent:
    """Making one looks at the app, and may refuse the log. Iterating over it yields the batches."""

    def __init__(
        self, broker: Broker, topics: Topics, batches: Callable[[], Iterable[pl.DataFrame]], report: Report
    ) -> None:
        repeats = Repeats(learner for batch in batches() for learner in batch["learner_id"].unique())
        self._found = broker.run(survey(broker, topics, report, repeats.add_records))
        self._batches, self._sieve = batches, Sieve(self._found.erasures)
        self._is_repeat = repeats.among(Sieve(self._found.erasures).sifted(batches()), self._found)
        self.count = 0  # It rises as the batches are taken.
        self.repeats = 0 if self._is_repeat is None else int(self._is_repeat.sum())

    @property
    def erased(self) -> int:
        return self._sieve.erased

    def __iter__(self) -> Iterator[pl.DataFrame]:
        homes, done = self._found.homes, 0
        choose = partial(homes.of, partitioner=homes.likeliest())
        for batch in self._sieve.sifted(self._batches()):
            events = batch
            if self._is_repeat is not None:
                events = batch.filter(~self._is_repeat.slice(done, len(batch)))
            done += len(batch)
            self.count += len(events)
            events = events.with_columns(placed(events["learner_id"], choose))
            yield self._spread(events) if events.select(_NAMES_NOBODY.any()).item() else events

    def _spread(self, events: pl.DataFrame) -> pl.DataFrame:
        """Send an exported erasure to every partition, and by its learner's id if the app knows that."""
        names = events.filter(_NAMES_NOBODY)["learner_id"]
        ids = {name: self._found.ids_by_alias.get(name, name.encode()).decode() for name in names}
        everywhere = pl.int_ranges(0, self._found.homes.partitions)
        return events.with_columns(
            pl.when(_NAMES_NOBODY).then(everywhere).otherwise(pl.concat_list(PARTITION)).alias(PARTITION),
            pl.col("learner_id").replace(ids),
        ).explode(PARTITION)
