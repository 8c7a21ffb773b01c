"""What a feature is declared with."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from models.engine.columns import LABELS, VALUES, Entry
from models.jit import inner

NAN = math.nan
# The weight of the newest value in every "recent" average.
RECENT = 0.3

# The event's fields by name, with a label as its code and NaN for what is missing, and then what follows from
# its place among the learner's events.
ANSWER = np.dtype(
    [
        *((name, "f4") for name in (*VALUES, *LABELS)),
        ("wrong", "i8"),
        ("timed", "?"),
        ("gap", "f8"),  # seconds since the session's previous answer, or NaN
        ("log_gap", "f8"),
        ("pause", "f8"),  # seconds since the learner's previous answer, or NaN
        ("new_visit", "?"),  # that was over the idle limit ago
        ("others_open", "i8"),  # the learner's other open sessions
    ]
)


class Known(NamedTuple):
    """All that a feature may read. Nothing in it lies in the future."""

    answer: Entry
    session: Entry
    learner: Entry
    history: Entry


class Total(NamedTuple):
    """A number that the row keeps.

    A session's and a learner's totals are updated by each answer, and the history's by each session that
    closes. `update` returns the new value, or changes an array in place.
    """

    scope: Literal["session", "learner", "history"]
    name: str
    dtype: str
    update: Callable[[Known], Any]
    start: float = 0
    since: int = 1  # the row format that added it; older rows get `start`


class Feature(NamedTuple):
    """One input for the model. Its name is also the stable code of an alert's reason.

    In its sentences `{}` stands for the value, and `{s}` for a plural's s. Where it has none, because a
    teacher could do nothing with it, it is never given as a reason.
    """

    name: str
    sentence: str | None  # for a value above that of others, a flag that is set, or a label
    value: Callable[[Known], Any]  # NaN where the platform has not sent what it needs
    keeps: tuple[Total, ...] = ()
    needs: str | None = None  # the optional event field that it rests on
    group: str | None = None  # features that say much the same; reasons name only the strongest
    kind: Literal["number", "flag", "label"] = "number"
    unit: Literal["count", "seconds", "share", "ratio"] | None = None  # how a sentence shows the value
    if_low: str | None = None  # the sentence for a value below that of others, or a flag that is not set
    at_zero: str | None = None  # and a better one for the value 0
    in_papers: bool = False
    from_history: bool = False  # it moves by itself until learners' histories have filled

    @property
    def label_of(self) -> str | None:
        """This is the event field whose label's code the feature holds, if it holds one."""
        return self.needs if self.kind == "label" else None


@inner
def mean(total: float, count: int) -> float:
    return total / count if count else NAN


@inner
def plus(total: float, value: float) -> float:
    """Add what may be missing. The sum is missing only while all its parts are."""
    if math.isnan(value):
        return total
    return value if math.isnan(total) else total + value


@inner
def recent(average: float, value: float, count: int) -> float:
    """Move a recent average towards its `count`-th value, unless that is missing."""
    return average if math.isnan(value) else average + (value - average) * max(RECENT, 1 / count)
