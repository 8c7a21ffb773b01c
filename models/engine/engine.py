"""The engine as Python sees it. It serves the worker, `score`, `evaluate` and training alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.engine import kernels, notices, row
from models.engine.catalog import WIDTH
from models.engine.columns import LEARNER, Bytes, Columns, Floats, Ints, as_bytes, hash_texts
from models.engine.policy import Thresholds
from models.engine.step import SCORED, Rules, Steps

NO_ALERTS = Thresholds(math.inf, math.inf, math.inf)
_ALL = slice(None)


class Said(NamedTuple):
    """Alerts and outcomes (see `notices.NOTICE`) in the order of their learners, with what they point to."""

    records: NDArray[Any]
    names: Bytes
    learners: Sequence[bytes]

    @property
    def alerts(self) -> NDArray[Any]:
        """Those to send, which a holdout's are not."""
        return self.records.compress((self.records["kind"] != notices.OUTCOME) & ~self.records["holdout"])

    @property
    def outcomes(self) -> NDArray[Any]:
        return self.records.compress(self.records["kind"] == notices.OUTCOME)

    @property
    def first_outcomes(self) -> NDArray[Any]:
        return self.records.compress((self.records["kind"] == notices.OUTCOME) & ~self.records["revised"])


class Result(NamedTuple):
    stored: list[bytes]  # a row for each of the batch's learners; empty for one who has none any more
    steps: Steps
    scored: Ints  # which events were scored
    features: Floats  # of those
    risks: Floats
    said: Said

    def rows(self, learners: slice = _ALL) -> dict[bytes, bytes]:
        return dict(zip(self.said.learners[learners], self.stored[learners], strict=True))


class Share(NamedTuple):
    """A run of a batch's events, and the run of its learners that they are about, who share one table."""

    table: Mapping[bytes, bytes]
    lives: NDArray[np.uint32]
    events: slice
    learners: slice


class Swept(NamedTuple):
    rows: dict[bytes, bytes]  # only those that changed
    said: Said
    still_open: int


class Engine:
    """Serves one table of rows, which it only reads. `process` and `sweep` return the changed ones."""

    def __init__(self) -> None:
        # How many learners were erased or expired, by bucket of their ids' hashes. It goes into the
        # message ids of a new row, so that they differ from an earlier life's, yet it names nobody.
        self.lives = np.zeros(kernels.LIFE_BUCKETS, np.uint32)

    def share(self, table: Mapping[bytes, bytes], events: slice = _ALL, learners: slice = _ALL) -> Share:
        return Share(table, self.lives, events, learners)

    def sweep(
        self,
        table: Mapping[bytes, bytes],
        learners: Sequence[bytes],
        idle_before: int,
        now: int = 0,
        unseen_since: int = 0,
    ) -> Swept:
        """Give up on sessions whose last event is before `idle_before`, or that are overdue at `now`.

        Learners last seen before `unseen_since` lose their rows.
        """
        stored, ends = _joined([table[learner] for learner in learners])
        packed, verdicts = np.empty_like(stored), np.empty(len(ends), np.uint8)
        out = notices.room(2 * len(stored) // row.SESSION_BYTES, 2 * len(stored))
        still_open = kernels.sweep(
            stored, ends, idle_before, now, unseen_since, row.blank(), out, packed, verdicts
        )
        rows = {}
        for index in verdicts.nonzero()[0].tolist():
            learner, end = learners[index], ends[index]
            if verdicts[index] == kernels.EXPIRED:
                rows[learner] = b""
                self.lives[kernels.life_bucket(hash_texts(*_joined([learner]))[0])] += 1
            else:
                rows[learner] = packed[end - len(table[learner]) : end].tobytes()
        return Swept(rows, _said(out, learners), still_open)


def process(
    shares: Sequence[Share],
    learners: Sequence[bytes],
    events: Columns,
    rules: Rules,
    risk_of: Callable[[Floats], Floats] | None = None,
    *,
    now: int = 0,
    features: bool = True,
) -> Result:
    """Apply events in order. `now` only stamps rows for the sweep: no score depends on it."""
    count, who, before = len(events.kind), events.hashes[LEARNER], list[bytes]()
    steps = Steps(
        np.empty(count, np.uint8),
        np.empty(count, np.uint32),
        np.full(count, np.nan, np.float32),
        np.empty(count, np.uint64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty((count if features else 0, WIDTH), np.float32),
    )
    for share in shares:
        before += map(share.table.get, learners[share.learners], repeat(b""))
        kernels.count_lives(
            who[share.events], events.kind[share.events], share.lives, steps.life[share.events]
        )
    stored, ends = _joined(before)
    order = events.learner.argsort(kind="stable")
    # An event adds at most a learner, an id and a session. It causes at most an alert, its clearing
    # and an outcome; a stored session, at most the last two. Unused room is never touched.
    names = len(events.names)
    growth = len(ends) * row.LEARNER_BYTES + count * (row.ID_BYTES + row.SESSION_BYTES) + names
    packed, packed_ends = np.empty(len(stored) + growth, np.uint8), np.empty_like(ends)
    out = notices.room(3 * count + 2 * len(stored) // row.SESSION_BYTES, 3 * names + 2 * len(stored))
    arguments = stored, ends, events, order, rules, now, row.blank(), steps, out, packed, packed_ends

    kernels.run(*arguments)
    scored = (steps.status == SCORED).nonzero()[0]
    made = steps.features[: len(scored)] if len(scored) == count or not features else steps.features[scored]
    risks = steps.risk[:0]
    if risk_of is not None and len(scored):
        # The model is fastest on a whole batch, and the policy needs its answers event by event.
        # So the first run only made the features, and this one starts again from the stored rows.
        steps.risk[scored] = risks = risk_of(made)
        out.cursor[:] = 0
        kernels.run(*arguments)

    bounds = [0, *packed_ends.tolist()]
    data = packed[: bounds[-1]].tobytes()
    after = [data[start:end] for start, end in pairwise(bounds)]
    return Result(after, steps, scored, made, risks, _said(out, learners))


def store(table: dict[bytes, bytes], rows: dict[bytes, bytes]) -> None:
    table.update(rows)
    if not all(rows.values()):
        for learner in [learner for learner, stored in rows.items() if not stored]:
            del table[learner]


def _joined(parts: Sequence[bytes]) -> tuple[Bytes, Ints]:
    return as_bytes(b"".join(parts)), np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()


def _said(out: notices.Notices, learners: Sequence[bytes]) -> Said:
    return Said(out.records[: out.cursor[0]], out.names, learners)
