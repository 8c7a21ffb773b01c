"""Gives an export the times that the worker went by, where only a record's arrival could show them wrong."""

import polars as pl

from models.engine.sessions import completion_time
from models.schema.events import IDLE_MS
from models.schema.table import SCHEMA, TIME_MS


class StrayCompletions:
    """Every frame is shown to `note`, and then in the same order to `corrected`."""

    def __init__(self, arrival: str) -> None:
        self._arrival, self._last_times = pl.col(arrival), dict[tuple[str, str | None], int]()
        self._learners = set[str]()

    def note(self, events: pl.DataFrame) -> None:
        self._learners.update(events.filter("completed", TIME_MS - self._arrival > IDLE_MS)["learner_id"])

    def corrected(self, events: pl.DataFrame) -> pl.DataFrame:
        if not self._learners:
            return events
        rows = events.select(
            pl.int_range(pl.len()).alias("row"),
            "learner_id",
            "session_id",
            TIME_MS,
            self._arrival,
            "completed",
            pl.col("type") == "session_end",
        ).filter(pl.col("learner_id").is_in(self._learners))
        times = events["time"].dt.epoch("ms")
        for row, learner, session, time, arrival, completed, ends in rows.iter_rows():
            last = self._last_times.pop((learner, session), None)
            if completed and time and last:
                credible = completion_time(time, arrival, last, IDLE_MS)
                if credible != time:
                    times[row] = credible
            elif not (completed or ends) and (latest := time or last):
                self._last_times[learner, session] = latest
        return events.with_columns(times.cast(SCHEMA["time"]))
