"""Finds when a log ends, which decides the sessions that are still open."""

import numpy as np
import polars as pl

from models.engine.columns import ERASE, LABEL, NO_TIME, Columns

_MOST_STRAYS_IN_A_ROW = 100
_time = pl.col("time")


class LogEnd:
    """A future time, or one that its learner's next event takes back, must end nobody's session."""

    def __init__(self, now_ms: int, idle_ms: int) -> None:
        self.time = self._certain = NO_TIME
        self._now, self._idle = now_ms, idle_ms
        self._doubted = pl.DataFrame()  # later events, whose learners' next ones are yet to come

    def add(self, events: Columns) -> None:
        credible = (events.time <= self._now) & (events.kind != ERASE)
        added = pl.DataFrame(
            {"learner": events.hashes[LABEL.learner_id], "time": events.time, "credible": credible}
        )
        rows = pl.concat([self._doubted, added], rechunk=True)
        if (np.diff(rows["time"].to_numpy()) < -self._idle).any():
            following = _time.replace(NO_TIME, None).shift(-1).over("learner")
            rows = rows.with_columns(pl.col("credible") & (following >= _time - self._idle).fill_null(True))
            last = rows["learner"].is_last_distinct().to_numpy()
        else:  # time never falls, so only the last rows can be strays
            last = np.arange(len(rows)) >= len(rows) - _MOST_STRAYS_IN_A_ROW
        times, credible = rows["time"].to_numpy(), rows["credible"].to_numpy()
        self._certain = int(times.max(initial=self._certain, where=credible & ~last))
        self.time = int(times.max(initial=self._certain, where=credible))
        self._doubted = rows.filter(credible & last & (times > self._certain))
