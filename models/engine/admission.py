"""Whether an event counts at all: not if it was resent, backfilled, or dated before an erasure."""

import numpy as np

from models.engine.columns import LABEL, NO_TIME, SUBMISSION, Columns, mix
from models.engine.notices import ERASED, Outbox, withdraw_alert
from models.engine.row import RESEND_WINDOW, Row, reset
from models.jit import inner, seldom


@inner
def admit(row: Row, events: Columns, i: int, erasure_count: np.uint32) -> bool:
    """Return whether the event is new. A learner's first one that can matter starts their row."""
    learner = row.learner[0]
    time, event_id = events.time[i], events.hashes[LABEL.event_id, i]
    if learner.version:
        # At the very moment where the history ends, only an id can show that an event is a further one.
        backfilled = time < learner.history_until or (time == learner.history_until and not event_id)
        if (time != NO_TIME and (backfilled or time <= learner.erased_at)) or _was_seen(row, event_id):
            return False
        # A shadow app knows of an erasure before it reads what came earlier, with no time or a wrong one.
        if NO_TIME < events.arrival[i] < learner.erased_at:
            return False
    if not learner.version or learner.erased:
        if events.kind[i] != SUBMISSION and time == NO_TIME:
            return True
        _start(row, events, i, erasure_count)
    if event_id:
        newest = row.ids[learner.next_id]
        newest.high, newest.low = event_id >> np.uint64(32), event_id >> np.uint64(16)
        learner.next_id = (learner.next_id + 1) % RESEND_WINDOW
        learner.ids = min(learner.ids + 1, RESEND_WINDOW)
    return True


@seldom
def erase(out: Outbox, row: Row, events: Columns, i: int, now: int) -> None:
    """Forget all but what keeps old events out: the erasure's time and the latest event ids' hashes."""
    learner = row.learner[0]
    time, arrival = events.time[i], events.arrival[i]
    if not learner.version:
        reset(row)
    if time == NO_TIME or NO_TIME < arrival < time:
        time = learner.last_time if arrival == NO_TIME else arrival
    if NO_TIME < time <= learner.erased_at:
        return  # it was resent, and the learner may have come back since
    for slot in range(learner.slots):
        withdraw_alert(out, row, slot, ERASED)
    _reset_but_for_ids(row, max(time, learner.erased_at))
    learner.erased, learner.seen = True, now // 1000


@seldom
def _start(row: Row, events: Columns, i: int, erasure_count: np.uint32) -> None:
    learner = row.learner[0]
    if learner.version:
        _reset_but_for_ids(row, learner.erased_at)
    else:
        reset(row)
    id_seed = mix(events.hashes[LABEL.learner_id, i] ^ np.uint64(erasure_count))
    id_seed = mix(mix(id_seed ^ events.hashes[LABEL.session_id, i]) ^ events.hashes[LABEL.event_id, i])
    learner.id_seed = mix(id_seed ^ np.uint64(events.time[i]))


@seldom
def _reset_but_for_ids(row: Row, erased_at: int) -> None:
    learner = row.learner[0]
    ids, next_id = learner.ids, learner.next_id
    reset(row)
    learner.ids, learner.next_id, learner.erased_at = ids, next_id, erased_at


@inner
def _was_seen(row: Row, event_id: np.uint64) -> bool:
    high, low = np.uint32(event_id >> np.uint64(32)), np.uint16(event_id >> np.uint64(16))
    for kept in range(row.learner[0].ids if event_id else 0):
        if row.ids[kept].high == high and row.ids[kept].low == low:
            return True
    return False
