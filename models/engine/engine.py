"""The engine as Python sees it. It serves the worker, `score`, `evaluate` and training alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.engine import kernels, row
from models.engine.catalog import WIDTH
from models.engine.columns import LABEL, Bytes, Columns, Floats, Ints, cut_apart, end_to_end, hash_texts
from models.engine.erasure import erasure_key
from models.engine.features import own
from models.engine.notices import NOTICES_USED, OUTCOME, TEXT_USED, Outbox, outbox
from models.engine.policy import Thresholds
from models.engine.step import SCORED, Prediction, Rules, Steps

NO_ALERTS = Thresholds(math.inf, math.inf, math.inf)
_ALL = slice(None)
_UNPREDICTED = Prediction(*np.empty((4, 0), np.float32))


class Notices(NamedTuple):
    """These are alerts and outcomes (see `notices.NOTICE`), by learner, with what they point to."""

    records: NDArray[Any]
    texts: Bytes
    learners: Sequence[bytes]

    @property
    def alerts(self) -> NDArray[Any]:
        """These are the alerts to send, so those of the holdout are left out."""
        return self.records.compress((self.records["kind"] != OUTCOME) & ~self.records["holdout"])

    @property
    def outcomes(self) -> NDArray[Any]:
        return self.records.compress(self.records["kind"] == OUTCOME)

    @property
    def first_outcomes(self) -> NDArray[Any]:
        return self.records.compress((self.records["kind"] == OUTCOME) & (self.records["published"] == 0))


class Result(NamedTuple):
    stored: list[bytes]  # for each of the batch's learners, their row or what an erasure left
    fates: Bytes
    steps: Steps
    scored: Ints  # which events were scored
    features: Floats  # of those
    predicted: Prediction
    notices: Notices

    @property
    def risks(self) -> Floats:
        return self.predicted.risk

    def rows(self, learners: slice = _ALL) -> dict[bytes, bytes]:
        """Return the changes to the table. An empty row is a deletion, which a stranger does not get."""
        keys, fates = self.notices.learners[learners], self.fates[learners]
        rows = dict(zip(keys, self.stored[learners], strict=True))
        for index in fates.nonzero()[0].tolist():
            learner, fate = keys[index], fates[index]
            if fate == kernels.RETURNED:
                rows[erasure_key(learner)] = b""  # the new row holds the erasure's time
            elif left := rows.pop(learner):
                rows[erasure_key(learner)] = left
            if fate == kernels.ROW_ERASED:
                rows[learner] = b""
        return rows


class Segment(NamedTuple):
    """A segment is the part of a batch whose learners share one table, as those of a partition do."""

    table: Mapping[bytes, bytes]
    erasure_counts: NDArray[np.uint32]
    events: slice
    learners: slice


class Swept(NamedTuple):
    rows: dict[bytes, bytes]  # only those that changed
    notices: Notices
    still_open: int


class Engine:
    """An engine serves one table, which it only reads. `process` and `sweep` return the changed rows."""

    def __init__(self) -> None:
        # How many learners were erased or expired, by bucket of their ids' hashes. It goes into the
        # message ids of a new row, so that they differ from an earlier row's, yet it names nobody.
        self.erasure_counts = np.zeros(kernels.ERASURE_BUCKETS, np.uint32)

    def segment(self, table: Mapping[bytes, bytes], events: slice = _ALL, learners: slice = _ALL) -> Segment:
        return Segment(table, self.erasure_counts, events, learners)

    def sweep(
        self,
        table: Mapping[bytes, bytes],
        learners: Sequence[bytes],
        idle_before: int,
        now: int = 0,
        unseen_since: int = 0,
    ) -> Swept:
        """Give up on sessions that are overdue at `now`, and on replayed ones dated before `idle_before`.

        Learners last seen before `unseen_since` lose their rows, and erasures that old are forgotten.
        """
        stored, ends = end_to_end([table[learner] for learner in learners])
        packed = np.empty_like(stored)
        verdicts = np.empty(len(ends), np.uint8)
        out = outbox(2 * len(stored) // row.SESSION_BYTES, 2 * len(stored))
        still_open = kernels.sweep(
            stored, ends, idle_before, now, unseen_since, row.room(), out, packed, verdicts
        )
        rows = {}
        for index in verdicts.nonzero()[0].tolist():
            learner, end = learners[index], ends[index]
            if verdicts[index] == kernels.EXPIRED:
                rows[learner] = b""
                self.erasure_counts[kernels.erasure_bucket(hash_texts(*end_to_end([learner]))[0])] += 1
            else:
                rows[learner] = packed[end - len(table[learner]) : end].tobytes()
        return Swept(rows, _notices(out, learners), still_open)


def process(
    segments: Sequence[Segment],
    learners: Sequence[bytes],
    events: Columns,
    rules: Rules,
    predict: Callable[[Floats], Prediction] | None = None,
    *,
    now: int = 0,
    features: bool = True,
) -> Result:
    """Apply events in order. `now` only stamps rows for the sweep: no score depends on it."""
    count = len(events.kind)
    learner_hashes = events.hashes[LABEL.learner_id]
    steps = _blank_steps(count, len(events.own), features)
    before: list[bytes] = []
    for segment in segments:
        get = segment.table.get
        before += [get(learner) or get(erasure_key(learner), b"") for learner in learners[segment.learners]]
        kernels.count_erasures(
            learner_hashes[segment.events],
            events.kind[segment.events],
            segment.erasure_counts,
            steps.erasure_count[segment.events],
        )
    stored, ends = end_to_end(before)
    order = events.learner.argsort(kind="stable")
    fates = np.empty(len(ends), np.uint8)
    room = row.room()
    # An event adds at most a learner, an id and a session with its texts. Unused room is never touched.
    event_bytes = row.ID_BYTES + row.SESSION_BYTES + row.OWN_BYTES * len(events.own)
    growth = len(ends) * row.HEAD_BYTES + count * event_bytes + len(events.texts)
    packed = np.empty(len(stored) + growth, np.uint8)
    packed_ends = np.empty_like(ends)

    def run(steps: Steps, out: Outbox) -> Outbox:
        kernels.run(stored, ends, events, order, rules, now, room, steps, out, packed, packed_ends, fates)
        return out

    out = run(steps, outbox(count + 16, len(events.texts) + len(stored)))
    scored = (steps.status == SCORED).nonzero()[0]
    made = steps.features if len(scored) == count or not features else steps.features[scored]
    predicted = _UNPREDICTED
    again = steps._replace(features=steps.features[:0])
    if predict is not None and len(scored):
        # The model is fastest on a whole batch, and the policy needs its answers event by event.
        # So the first run only made the features, and this one starts again from the stored rows.
        predicted = predict(made)
        by_event = np.empty((len(_UNPREDICTED), count), np.float32)
        by_event[:, scored] = predicted
        again = again._replace(predicted=Prediction(*by_event))
        out.cursor[:] = 0
        run(again, out)
    if out.cursor[NOTICES_USED] > len(out.records) or out.cursor[TEXT_USED] > len(out.texts):
        out = run(again, outbox(out.cursor[NOTICES_USED], out.cursor[TEXT_USED]))

    after = cut_apart(packed, packed_ends)
    return Result(after, fates, steps, scored, made, predicted, _notices(out, learners))


def store(table: dict[bytes, bytes], rows: dict[bytes, bytes]) -> None:
    """Apply changed rows to a table. An empty row is a deletion."""
    table.update(rows)
    if not all(rows.values()):
        for learner in [learner for learner, stored in rows.items() if not stored]:
            del table[learner]


def _blank_steps(count: int, own_fields: int, features: bool) -> Steps:
    return Steps(
        np.empty(count, np.uint8),
        np.empty(count, np.uint32),
        _UNPREDICTED,
        np.empty(count, np.uint64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.bool_),
        np.empty(count, np.uint8),
        np.empty((count if features else 0, WIDTH + own.COLUMNS * own_fields), np.float32),
    )


def _notices(out: Outbox, learners: Sequence[bytes]) -> Notices:
    return Notices(out.records[: out.cursor[NOTICES_USED]], out.texts, learners)
