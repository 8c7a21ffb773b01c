"""The compiled loops over many learners. Rows come in and go out end to end, with their ends."""

import numpy as np
from numpy.typing import NDArray

from models.engine import columns as c
from models.engine import step
from models.engine.columns import NO_TIME, Bytes, Columns, Ints
from models.engine.notices import LEARNER_IN_HAND, NOTICES_USED, Outbox, publish
from models.engine.row import Row, pack, unpack
from models.engine.step import Rules, Steps
from models.jit import compiled, in_place

ERASURE_BUCKETS = 4096
KEPT, CHANGED, EXPIRED = range(3)
# What a batch leaves of a learner: a row; none, as before; none, since it was erased; or a row after an
# erasure.
HAS_ROW, NO_ROW, ROW_ERASED, RETURNED = range(4)


@compiled
def erasure_bucket(learner: np.uint64) -> np.uint64:
    return (learner >> np.uint64(1)) % np.uint64(ERASURE_BUCKETS)


@compiled
def count_erasures(
    learners: NDArray[np.uint64],
    kinds: Bytes,
    erasure_counts: NDArray[np.uint32],
    by_event: NDArray[np.uint32],
) -> None:
    """Count the erasures, and give each event the count that its learner's bucket then has."""
    for i in range(len(by_event)):
        bucket = erasure_bucket(learners[i])
        erasure_counts[bucket] += kinds[i] == c.ERASE
        by_event[i] = erasure_counts[bucket]


@in_place
def run(
    stored: Bytes,
    ends: Ints,
    events: Columns,
    order: Ints,
    rules: Rules,
    now: int,
    row: Row,
    steps: Steps,
    out: Outbox,
    packed: Bytes,
    packed_ends: Ints,
    fates: Bytes,
) -> None:
    """Apply events learner by learner, as `order` groups them. An empty row stands for none."""
    learner = row.learner[0]
    start = written = done = 0
    for index in range(len(ends)):
        learner.version = 0  # this stands for no row
        if ends[index] > start:
            unpack(stored, start, row)
        out.cursor[LEARNER_IN_HAND] = index
        was_erased = learner.version > 0 and learner.erased
        had_row = False
        while done < len(order) and events.learner[order[done]] == index:
            had_row |= learner.version > 0 and not learner.erased
            step.apply(out, steps, row, events, order[done], rules, now)
            done += 1
        if learner.version:
            written = pack(packed, written, row)
        if learner.version and not learner.erased:
            fates[index] = RETURNED if was_erased else HAS_ROW
        else:
            fates[index] = ROW_ERASED if had_row else NO_ROW
        packed_ends[index] = written
        start = ends[index]


@in_place
def sweep(
    stored: Bytes,
    ends: Ints,
    idle_before: int,
    now: int,
    unseen_since: int,
    row: Row,
    out: Outbox,
    packed: Bytes,
    verdicts: Bytes,
) -> int:
    """Publish the outcomes of idle sessions, and count the others. Rows keep their size and scoring state."""
    start = still_open = 0
    for index in range(len(ends)):
        unpack(stored, start, row)
        out.cursor[LEARNER_IN_HAND] = index
        expired = row.learner[0].seen * 1000 < unseen_since
        before = out.cursor[NOTICES_USED]
        for slot in range(row.learner[0].slots):
            session = row.sessions[slot]
            idle_in_replay = session.replayed and NO_TIME < session.last_time < idle_before
            idle = idle_in_replay or session.due * 1000 <= now
            if not session.closed_by:
                if idle or expired:
                    publish(out, row, slot)
                still_open += session.published != session.revision
        verdicts[index] = EXPIRED if expired else CHANGED if out.cursor[NOTICES_USED] > before else KEPT
        if verdicts[index] == CHANGED:
            pack(packed, start, row)
        start = ends[index]
    return still_open
