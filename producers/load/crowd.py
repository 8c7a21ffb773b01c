"""This module multiplies a small log into many learners, who take turns."""

import secrets

import numpy as np
import polars as pl

from models.errors import StopoutError
from models.schema.fields import Field
from models.schema.table import ERASES, context_columns
from producers.simulate import INVENTED

_START_MS = 1_600_000_000_000
_TURN_MS = 20_000


class Crowd:
    """Each seat acts out one of the log's learners, and then begins again as a new one.

    All keep one clock, as live learners do. Event ids count up from 0 after `prefix`.
    """

    def __init__(self, log: pl.DataFrame, seats: int, own_fields: tuple[Field, ...] = ()) -> None:
        self._log = anonymous(log).sort("learner_id", maintain_order=True)
        self._lengths = self._log["learner_id"].rle().struct.field("len").to_numpy().astype(np.int64)
        self._starts = self._lengths.cumsum() - self._lengths
        self._seats, self.own_fields = seats, own_fields
        self.made = 0
        self.prefix = f"{INVENTED}{secrets.randbelow(10**8)}-"

    def next(self, count: int) -> pl.DataFrame:
        numbers = np.arange(self.made, self.made + count)
        self.made += count
        turn, seat = np.divmod(numbers, self._seats)
        role = seat % len(self._lengths)
        repetition, step = np.divmod(turn, self._lengths[role])
        rows = self._starts[role] + step
        events: pl.DataFrame = self._log[rows]
        # The prime scatters the events within their turn, so that pauses differ.
        times = _START_MS + turn * _TURN_MS + rows * 7919 % _TURN_MS
        return events.with_columns(
            learner_id=self.prefix + pl.Series(repetition * self._seats + seat).cast(pl.String),
            event_id=self.prefix + pl.Series(numbers).cast(pl.String),
            time=pl.Series(times).cast(pl.Datetime("ms", "UTC")),
        )


def anonymous(log: pl.DataFrame) -> pl.DataFrame:
    """Return a log for others to act out. Its ids and its contexts may name real learners, so they go."""
    if "type" in log:
        log = log.filter(~ERASES)
    if "correct" not in log or not log["correct"].count():
        raise StopoutError("the log has no submissions to send")
    renamed = (
        pl.col(name).rank("dense").cast(pl.String) for name in ("learner_id", "session_id") if name in log
    )
    return log.drop(context_columns(log.columns)).with_columns(renamed)


def will_be_scored(events: pl.DataFrame) -> pl.Series:
    scored = events["correct"].is_not_null()
    if "type" in events:
        scored &= events["type"].ne_missing("session_end")
    return scored & events["completed"].ne_missing(True) if "completed" in events else scored
