"""Opens a stored row of any released format. The compiled code checks no bounds, so this checks them all."""

import struct
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.engine import row
from models.engine.columns import NO_TIME
from models.engine.notices import ABANDONED, BY_END
from models.engine.policy import ALERT_LIFE_MS, HIGH
from models.schema.fields import MAX_OWN_FIELDS


def _layout(fields: str) -> np.dtype[Any]:
    return np.dtype([tuple(field.split(":")) for field in fields.split()]).newbyteorder("<")


# In format 1, the history was part of the learner's record, and a session's only text was its id.
_LEARNER_1 = _layout(
    "version:u1 slots:i1 ids:i1 next_id:i1 id_seed:u8 seen:u4 sittings:i4 submissions:i4 mistakes:i4 "
    "last_time:i8 visit_seconds:f4 visit_sessions:i4 gaps:i4 log_gap_sum:f4 closed:i4 unfinished:i4 "
    "unfinished_run:i4 recent_unfinished:f4 finished_length_sum:f4 unfinished_length_sum:f4 seconds_sum:f4 "
    "longest:i4 breaks:6u4 raised:3i8"
)
_SESSION_1 = _layout(
    "key:u8 sitting:i4 position:i4 revision:i4 published:i4 touched:i4 due:u4 last_time:i8 behind:? ended:i1 "
    "previous_break:? holdout:? level:i1 muted:? alerted_at:i4 scored:i4 risk:f4 peak_risk:f4 risk_sum:f4 "
    "mistakes:i4 streak:i4 recent_errors:f4 first_solutions:f4 distracted:f4 retries:f4 rated:i4 "
    "difficulty_sum:f4 excess_errors:f4 pause:f4 gaps:i4 seconds:f4 log_gap_sum:f4 log_gap_squares:f4 "
    "recent_log_gap:f4 longest_gap:f4 shortest_gap:f4 first_gap:f4 rapid_answers:i4 item:f4 item_run:i4 "
    "phases:8f4 name_size:u2"
)
_SIZES = struct.Struct(f"<B{len(row.TEXTS)}H")


class NewerRow(ValueError):
    """A later release wrote the row."""


def opened(stored: bytes) -> bytes:
    """Return the row in today's format. Raise ValueError if it is damaged, and NewerRow if it is newer."""
    if stored[:1] > bytes([row.VERSION]):
        raise NewerRow
    try:
        version, slots, ids, next_id = stored[:4]
        if not version or slots > row.MAX_SESSIONS or ids > row.RESEND_WINDOW or next_id >= row.RESEND_WINDOW:
            raise ValueError("the row is damaged")
        start = (
            sum(_stored_as(scope, version).itemsize for scope in _head_scopes(version)) + row.ID_BYTES * ids
        )
        bounds = [start]
        for _ in range(slots):
            bounds.append(bounds[-1] + _session_size(stored, bounds[-1], version))
    except struct.error:
        raise ValueError("the row is cut short") from None
    if bounds[-1] != len(stored):
        raise ValueError("the row does not add up")
    return stored if version == row.VERSION else _migrated(stored, version, bounds)


def is_readable(stored: bytes) -> bool:
    """Return whether a row is whole, and of today's format."""
    try:
        return opened(stored) is stored
    except ValueError:
        return False


def _head_scopes(version: int) -> tuple[str, ...]:
    return ("learner",) if version == 1 else ("learner", "history")


@cache
def _stored_as(scope: str, version: int) -> np.dtype[Any]:
    if version == 1:
        return _SESSION_1 if scope == "session" else _LEARNER_1
    return row.blank_record(scope, version).dtype


def _session_size(stored: bytes, at: int, version: int) -> int:
    size = _stored_as("session", version).itemsize
    own, *texts = (
        (0, *struct.unpack_from("<H", stored, at + size - 2))
        if version == 1
        else _SIZES.unpack_from(stored, at)
    )
    if own > MAX_OWN_FIELDS or max(texts) > row.TEXT_BYTES:
        raise ValueError("a session is damaged")
    return int(size + row.OWN_BYTES * own + sum(texts))


def _migrated(stored: bytes, version: int, bounds: list[int]) -> bytes:
    learner = _carried_over(stored, 0, "learner", version)
    history = _carried_over(
        stored, 0 if version == 1 else _stored_as("learner", version).itemsize, "history", version
    )
    learner["version"] = row.VERSION
    if version == 1:
        learner["raised_level"] = HIGH  # its level is not known, so its cooldown holds
    parts = [learner.tobytes(), history.tobytes(), stored[bounds[0] - row.ID_BYTES * stored[2] : bounds[0]]]
    for start, end in pairwise(bounds):
        session = _carried_over(stored, start, "session", version)
        if version == 1:
            _complete(session[0], np.frombuffer(stored, _SESSION_1, 1, start)[0], int(learner["seen"][0]))
        parts += session.tobytes(), stored[start + _stored_as("session", version).itemsize : end]
    return b"".join(parts)


def _carried_over(stored: bytes, at: int, scope: str, version: int) -> NDArray[Any]:
    """Return today's record, with the fields that the older one has under the same names."""
    blank, to, source = _moves(scope, version)
    record = blank.copy()
    record[to] = np.frombuffer(stored, np.uint8, offset=at)[source]
    return record.view(_stored_as(scope, row.VERSION))


@cache
def _moves(scope: str, version: int) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]:
    old: Any = _stored_as(scope, version).fields
    new: Any = _stored_as(scope, row.VERSION).fields
    pairs = [(new[n][1] + i, old[n][1] + i) for n in new if n in old for i in range(new[n][0].itemsize)]
    to, source = np.array(pairs).T
    return row.blank_record(scope).view(np.uint8), to, source


def _complete(session: Any, old: Any, seen: int) -> None:
    """Work out what format 1 did not store."""
    time = int(old["last_time"])
    session["text_sizes"][row.TEXT.session_id] = old["name_size"]
    session["started_at"] = time if time == NO_TIME else time - round(float(old["seconds"]) * 1000)
    session["live"] = time == NO_TIME or 1000 * seen - time <= ALERT_LIFE_MS
    if old["ended"]:
        session["closed_by"] = BY_END
        session["ended_at"] = time
        session["abandoned"] = old["ended"] == ABANDONED
