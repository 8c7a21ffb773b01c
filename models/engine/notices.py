"""What the engine has to say besides scores: alerts and outcomes, as plain records."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.engine.columns import Bytes, Ints
from models.engine.policy import CALM, CLEARED
from models.engine.row import SESSION, SESSION_BYTES, TEXT_BYTES, TEXT_LABELS, Row, session_at
from models.engine.text import copy
from models.jit import seldom

# With the policy's RAISED, ESCALATED and CLEARED, these are the kinds of message.
SCORE, OUTCOME = 0, 4
CAUSES = (None, "completed", "abandoned", "recovered", "erased")
OPEN, COMPLETED, ABANDONED, RECOVERED, ERASED = range(5)
# What closed a session.
CLOSINGS = ("completed", "session_end", "idle")
BY_ANSWER, BY_END, BY_IDLENESS = range(1, 4)

# A notice is the session's record as it then stood, and these fields.
NOTICE = np.dtype(
    [
        *SESSION.descr,
        ("kind", "u1"),
        ("cause", "u1"),
        ("event", "i8"),  # the submission that caused it, or -1
        ("learner", "i8"),
        ("id_seed", "u8"),
        ("texts_at", "i8"),  # where the session's texts lie end to end
    ]
)
_NOTICE_BYTES = NOTICE.itemsize
# An outbox's cursor holds how many notices and bytes of text were needed, and which learner is in hand.
NOTICES_USED, TEXT_USED, LEARNER_IN_HAND = range(3)


class Outbox(NamedTuple):
    """An outbox is room for notices. What does not fit is only counted, so the caller can make more."""

    records: NDArray[Any]
    space: Bytes  # the records' bytes
    texts: Bytes
    cursor: Ints


def outbox(notices: int, text_bytes: int) -> Outbox:
    records = np.empty(notices, NOTICE)
    return Outbox(records, records.view(np.uint8), np.empty(text_bytes, np.uint8), np.zeros(3, np.int64))


@seldom
def note(out: Outbox, row: Row, slot: int, kind: int, cause: int, event: int) -> None:
    """Add a notice about a session as it now stands."""
    session = row.sessions[slot]
    index, texts_at = out.cursor[NOTICES_USED], out.cursor[TEXT_USED]
    out.cursor[NOTICES_USED] += 1
    for text in range(len(TEXT_LABELS)):
        size = session.text_sizes[text]
        if out.cursor[TEXT_USED] + size <= len(out.texts):
            copy(out.texts, out.cursor[TEXT_USED], session.texts, text * TEXT_BYTES, size)
        out.cursor[TEXT_USED] += size
    if index < len(out.records):
        copy(out.space, index * _NOTICE_BYTES, row.space, session_at(slot), SESSION_BYTES)
        notice = out.records[index]
        notice.kind, notice.cause, notice.event = kind, cause, event
        notice.texts_at = texts_at
        notice.learner, notice.id_seed = out.cursor[LEARNER_IN_HAND], row.learner[0].id_seed


@seldom
def withdraw_alert(out: Outbox, row: Row, slot: int, cause: int) -> None:
    # The level stays, so that what the policy does next does not depend on when a sweep ran.
    if row.sessions[slot].level != CALM and not row.sessions[slot].muted:
        note(out, row, slot, CLEARED, cause, -1)
        row.sessions[slot].muted = True


@seldom
def publish(out: Outbox, row: Row, slot: int) -> None:
    """Clear the session's alert and give its outcome, unless that is out. An open one is abandoned."""
    session = row.sessions[slot]
    cause = COMPLETED if session.closed_by and not session.abandoned else ABANDONED
    withdraw_alert(out, row, slot, cause)
    if session.sitting and session.published != session.revision:
        note(out, row, slot, OUTCOME, cause, -1)
        session.published = session.revision
