"""This module takes erased learners out of a log before an app is given it."""

from collections.abc import Iterable, Iterator

import polars as pl

from models.engine.columns import NO_TIME
from models.schema.table import ERASES, SCHEMA, TIME_MS
from producers.survey.erasures import Erasures


def with_fields(events: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Add those of these fields that a log leaves out, as nulls."""
    return events.with_columns(pl.lit(None, SCHEMA[name]).alias(name) for name in names if name not in events)


def erasure_rows(erasures: Erasures) -> pl.DataFrame:
    """Return the erasures as rows of a log, which name nobody."""
    rows = [(name, "erase", erasure.time) for name, erasure in erasures.by_alias.items()]
    frame = pl.DataFrame(
        rows, {"learner_id": pl.String, "type": SCHEMA["type"], "time": pl.Int64}, orient="row"
    )
    return frame.cast({"time": SCHEMA["time"]}).sort("time", "learner_id")


class Sieve:
    def __init__(self, erasures: Erasures) -> None:
        self.erased = 0
        self._erasures = erasures
        self._erased_at: dict[str, int | None] = {}

    def sifted(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield the rows that no erasure of the app covers, and count the others in `erased`."""
        for batch in batches:
            events = with_fields(batch, "type", "time")
            if self._erasures.by_alias:
                # A row without a time cannot be shown to be later than the erasure.
                time = TIME_MS.fill_null(NO_TIME)
                covered = (time <= self.erased_at(events["learner_id"])).fill_null(False)
                self.erased += events.select((covered & ~ERASES).sum()).item()
                events = events.filter(~covered)
            yield events

    def erased_at(self, learners: pl.Series) -> pl.Series:
        """Return the time of each learner's latest erasure, which is null for most."""
        distinct = learners.unique().to_list()
        for learner in set(distinct).difference(self._erased_at):
            erasure = self._erasures.of(learner.encode())
            self._erased_at[learner] = erasure.time if erasure else None
        times = {learner: self._erased_at[learner] for learner in distinct if self._erased_at[learner]}
        return learners.replace_strict(times, default=None, return_dtype=pl.Int64)
