"""The rules of a session: which sitting an event belongs to, and when a sitting closes.

Events can come slightly out of order, so a closed sitting stays in the row for a while. A late event can then
join it, change its outcome or open it again. Only when it leaves the row does the stored history count it.
"""

import numpy as np

from models.engine.columns import NO_TIME, Entry
from models.engine.features import compute
from models.engine.features.declare import Known
from models.engine.notices import BY_END, BY_IDLENESS, RECOVERED, Outbox, publish, withdraw_alert
from models.engine.row import (
    MAX_CLOSED,
    MAX_OPEN,
    MAX_SESSIONS,
    Row,
    add_slot,
    drop_slot,
    reset_whole_history,
)
from models.jit import inner, seldom
from models.schema.events import DISORDER_MS


def completion_time(time: int, arrival: int, last_time: int, idle: int) -> int:
    """Return a completing answer's time, or its arrival if it is dated far ahead in a punctual sitting.

    Any other stray time is taken back by the sitting's next event, but this one has none.
    """
    is_stray = time - arrival > idle and -DISORDER_MS <= arrival - last_time <= idle
    return max(arrival, last_time) if is_stray else time


@inner
def find_open(row: Row, key: np.uint64) -> int:
    for slot in range(row.learner[0].slots):
        if row.sessions[slot].key == key and not row.sessions[slot].closed_by:
            return slot
    return -1


@inner
def find(out: Outbox, row: Row, key: np.uint64, time: int, idle: int) -> int:
    """Return the slot of the sitting, open or closed, that an event belongs to, or -1."""
    found = -1
    for slot in range(row.learner[0].slots if time != NO_TIME else 0):
        session = row.sessions[slot]
        fits = (
            session.key == key
            and session.closed_by
            and _began_by(session, time, idle)
            and time <= session.ended_at
        )
        if fits and (found < 0 or session.ended_at < row.sessions[found].ended_at):
            found = slot
    if found < 0:
        return find_open(row, key)
    return _reopen(out, row, found, time, idle) if row.sessions[found].closed_by == BY_IDLENESS else found


@seldom
def add(out: Outbox, row: Row, key: np.uint64) -> int:
    """Make an open session with no answer yet, and return its slot."""
    count, stalest = 0, -1
    for slot in range(row.learner[0].slots):
        if not row.sessions[slot].closed_by:
            count += 1
            if stalest < 0 or row.sessions[slot].touched < row.sessions[stalest].touched:
                stalest = slot
    if count == MAX_OPEN:
        close(out, row, stalest, BY_END, True, NO_TIME)
    return add_slot_for(row, key)


@seldom
def add_slot_for(row: Row, key: np.uint64) -> int:
    """Return a new slot for this session id. In a full row, the sitting that closed first makes way."""
    while row.learner[0].slots >= MAX_SESSIONS:
        _retire(row, _next_closed(row, -1))
    slot = add_slot(row)
    row.sessions[slot].key = key
    return slot


@seldom
def close(out: Outbox, row: Row, slot: int, by: int, abandoned: bool, time: int) -> None:
    """Close a sitting, or give a closed one another outcome."""
    session = row.sessions[slot]
    if not session.closed_by:
        row.learner[0].closings += 1
        session.closing = row.learner[0].closings
        # If the closing event is far behind the sitting's clock, that clock was set by a stray.
        session.ended_at = time if session.behind and time != NO_TIME else max(time, session.last_time)
    session.closed_by, session.abandoned = by, abandoned
    publish(out, row, slot)


@inner
def close_idle(out: Outbox, row: Row, time: int, idle: int) -> None:
    """Close the sittings that the learner's own new event shows to be over, the stalest first."""
    while True:
        found = -1
        for slot in range(row.learner[0].slots):
            session = row.sessions[slot]
            over = not session.closed_by and session.last_time != NO_TIME and time - session.last_time > idle
            if over and (found < 0 or session.touched < row.sessions[found].touched):
                found = slot
        if found < 0:
            return
        close(out, row, found, BY_IDLENESS, True, row.sessions[found].last_time + idle)


@inner
def retire_settled(row: Row, clock: int, idle: int) -> None:
    """Move the closed sittings that no late event can reach to the history, in the order of closing."""
    closed = 0
    for slot in range(row.learner[0].slots):
        closed += row.sessions[slot].closed_by != 0
    for left in range(closed, 0, -1):
        slot = _next_closed(row, -1)
        session = row.sessions[slot]
        # The platform's latest closing is held for the whole idle limit.
        wait = idle if left == 1 and session.closed_by != BY_IDLENESS else DISORDER_MS
        if left <= MAX_CLOSED and session.ended_at != NO_TIME and clock - session.ended_at <= wait:
            return
        _retire(row, slot)


@inner
def gather_history(row: Row) -> None:
    """Make `whole_history` of the stored one and the closed sittings in the row."""
    reset_whole_history(row)
    slot = _next_closed(row, 0)
    while slot >= 0:
        _remember(row, slot, row.whole_history[0])
        slot = _next_closed(row, row.sessions[slot].closing)


@inner
def advance_learner(learner: Entry, time: int, idle: int) -> tuple[float, bool]:
    """Move the learner's clock. Return the seconds since their last answer, and whether a visit begins."""
    if time == NO_TIME:
        return np.nan, False
    step: int = time - learner.last_time
    known = learner.last_time != NO_TIME and step >= 0
    if step > 0 or step < -idle:
        learner.last_time = time
    return step / 1000 if known else np.nan, abs(step) > idle


@inner
def advance(session: Entry, time: int, idle: int) -> float:
    """Move the session's clock, and return the seconds since its previous submission, or NaN."""
    if time == NO_TIME:
        return np.nan
    step: int = time - session.last_time
    known = session.last_time != NO_TIME and step >= 0
    far_behind = step < -idle
    # One event far in the past is a stray. Two in a row show that the session's clock was the stray.
    if step >= 0 or (far_behind and session.behind):
        session.last_time = time
    session.behind = far_behind and not session.behind
    if session.started_at == NO_TIME or (time < session.started_at and not session.behind):
        session.started_at = time
    return step / 1000 if known else np.nan


@inner
def _began_by(session: Entry, time: int, idle: int) -> bool:
    """Return whether a time is late enough to lie in a closed sitting."""
    start = session.started_at if session.sitting else session.ended_at
    return bool(min(start, session.ended_at) - idle <= time)


@seldom
def _reopen(out: Outbox, row: Row, slot: int, time: int, idle: int) -> int:
    """Take back that a sitting went idle, since an event has come from before it did.

    The sitting that replaced it is merged into it if the late event bridges the pause between them, or if it
    is a single answer, whose time was then a stray. Return the slot that the event belongs to.
    """
    session = row.sessions[slot]
    later = -1
    for other in range(row.learner[0].slots):
        if row.sessions[other].key == session.key and row.sessions[other].sitting > session.sitting:
            later = other
    if later < 0:
        session.closed_by = 0
        return slot
    successor = row.sessions[later]
    bridged = successor.started_at - time <= idle
    if not bridged and successor.position > 1:
        return slot
    if successor.closed_by:
        # Its outcome is out and cannot be withdrawn, but it is this sitting's outcome too.
        session.abandoned = successor.abandoned
        return slot
    withdraw_alert(out, row, later, RECOVERED)
    session.closed_by = 0
    session.position += successor.position
    session.mistakes += successor.mistakes
    session.revision += successor.revision
    session.last_time = successor.last_time if bridged else session.last_time
    drop_slot(row, later)
    return later if slot == row.learner[0].slots else slot


@inner
def _next_closed(row: Row, after: int) -> int:
    """Return the slot of the sitting that closed next after this ordinal, or -1."""
    found = -1
    for slot in range(row.learner[0].slots):
        session = row.sessions[slot]
        if (
            session.closed_by
            and session.closing > after
            and (found < 0 or session.closing < row.sessions[found].closing)
        ):
            found = slot
    return found


@seldom
def _retire(row: Row, slot: int) -> None:
    _remember(row, slot, row.history[0])
    drop_slot(row, slot)


@inner
def _remember(row: Row, slot: int, history: Entry) -> None:
    session = row.sessions[slot]
    if session.closing and session.sitting:
        compute.remember(Known(row.answer[0], session, row.learner[0], history))
