"""The compiled loops over many learners. Rows come in and go out end to end, with their ends."""

import numpy as np
from numpy.typing import NDArray

from models.engine import columns as c
from models.engine import step
from models.engine.columns import NO_TIME, Bytes, Columns, Ints
from models.engine.notices import ABANDONED, Notices, publish
from models.engine.row import Row, pack, unpack
from models.engine.step import Rules, Steps
from models.jit import compiled

LIFE_BUCKETS = 4096
KEPT, CHANGED, EXPIRED = range(3)


@compiled
def life_bucket(learner: np.uint64) -> np.uint64:
    return (learner >> np.uint64(1)) % np.uint64(LIFE_BUCKETS)


@compiled
def count_lives(
    learners: NDArray[np.uint64], kinds: Bytes, lives: NDArray[np.uint32], life: NDArray[np.uint32]
) -> None:
    for i in range(len(life)):
        bucket = life_bucket(learners[i])
        lives[bucket] += kinds[i] == c.ERASE
        life[i] = lives[bucket]


@compiled
def run(
    stored: Bytes,
    ends: Ints,
    events: Columns,
    order: Ints,
    rules: Rules,
    now: int,
    row: Row,
    steps: Steps,
    out: Notices,
    packed: Bytes,
    packed_ends: Ints,
) -> None:
    """Apply events learner by learner, as `order` groups them. No row, before or after, is an empty one."""
    start = written = done = 0
    for index in range(len(ends)):
        row.learner[0].version = row.learner[0].slots = 0
        if ends[index] > start:
            unpack(stored, start, row)
        out.cursor[2] = index
        while done < len(order) and events.learner[order[done]] == index:
            step.apply(out, steps, row, events, order[done], rules, now)
            done += 1
        if row.learner[0].version:
            written = pack(packed, written, row)
        start, packed_ends[index] = ends[index], written


@compiled
def sweep(
    stored: Bytes,
    ends: Ints,
    idle_before: int,
    now: int,
    unseen_since: int,
    row: Row,
    out: Notices,
    packed: Bytes,
    verdicts: Bytes,
) -> int:
    """Publish the outcomes of idle sessions, and count the others. Rows keep their size and scoring state."""
    start = still_open = 0
    for index in range(len(ends)):
        unpack(stored, start, row)
        out.cursor[2] = index
        expired = row.learner[0].seen * 1000 < unseen_since
        before = out.cursor[0]
        for slot in range(row.learner[0].slots):
            session = row.sessions[slot]
            idle = NO_TIME < session.last_time < idle_before or session.due * 1000 <= now
            if not session.ended and (idle or expired):
                publish(out, row, session, ABANDONED)
            still_open += session.published != session.revision
        verdicts[index] = EXPIRED if expired else CHANGED if out.cursor[0] > before else KEPT
        if verdicts[index] == CHANGED:
            pack(packed, start, row)
        start = ends[index]
    return still_open
