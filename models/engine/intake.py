"""Turns parsed events into columns, and checks what an event must meet beyond the types of its fields."""

import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache

import numpy as np
from msgspec.structs import astuple

from models.engine import columns as c
from models.engine.cells import NOTHING, REAL, TEXT, WHOLE, as_real, lay_out, read, write_label
from models.engine.columns import LABEL, LABELS, NO_TIME, VALUES, Bytes, Columns, Floats, Ints
from models.engine.text import MOST_ESCAPED, QUOTE, write_byte, write_escaped, write_integer
from models.jit import in_place, inner
from models.schema.events import MAX_CONTEXT_BYTES, MAX_EPOCH_MS, MIN_EPOCH_MS, Event
from models.schema.fields import EVENT_FIELDS, REQUIRED, Field

FINE, IN_SECONDS, TOO_LATE, LARGE_CONTEXT, WRONG_KEY, _LACKING = range(6)
FAULTS = (
    "",
    "`time` looks like seconds: send epoch milliseconds or RFC 3339",
    "`time` is after the year 9000: send epoch milliseconds or RFC 3339",
    f"`context` has over {MAX_CONTEXT_BYTES} bytes as JSON",
    "the record's key must be its `learner_id`, as plain UTF-8 text",
    *(field.requirement for field in REQUIRED),
)

# The roles from _CONTEXT on have a text, and those from _LABEL on have it copied as it stands.
_VALUE, _OWN_VALUE, _TIME, _CONTEXT, _LABEL, _OWN_LABEL, _TYPE, _OUTCOME, _UNREAD = range(9)
_BITS = {field.name: 1 << place for place, field in enumerate(EVENT_FIELDS)}
# For each kind of event and each required field, the bits of the fields that would do. -1 takes any.
_NEEDED = np.array(
    [
        [_BITS[f.name] | _BITS.get(f.unless or "", 0) if type_ in f.required_on else -1 for f in REQUIRED]
        for type_, _ in c.KINDS
    ]
)
_SESSION_END, _ERASE, _COMPLETED = map(c.as_bytes, (b"session_end", b"erase", b"completed"))
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def take_in(
    keys: Sequence[bytes | None], cells: bytes, learner: Ints, own_fields: tuple[Field, ...]
) -> tuple[Columns, Ints, Bytes]:
    """Return the columns, the spans of `Batch`, and a verdict for each event.

    The engine may be given the columns only if all verdicts are FINE.
    """
    count = len(keys)
    columns = Columns(
        learner,
        np.empty(count, np.uint8),
        np.empty(count, np.int64),
        np.full(count, NO_TIME),
        np.empty((len(VALUES), count), np.float32),
        np.empty((len(LABELS), count), np.uint64),
        np.empty(MOST_ESCAPED * len(cells), np.uint8),
        np.empty((len(LABELS), count), np.int64),
        np.empty((len(LABELS), count), np.int64),
        np.empty((len(own_fields), count), np.float32),
        own_codes(own_fields),
    )
    plan = _plan(own_fields)
    spans, verdicts = np.empty((len(plan), 2, count), np.int64), np.empty(count, np.uint8)
    used = _fill(c.as_bytes(lay_out(keys)), c.as_bytes(cells), plan, columns, spans, verdicts)
    return columns._replace(texts=columns.texts[:used]), spans, verdicts


@cache
def own_codes(own_fields: tuple[Field, ...]) -> Floats:
    """Rows know an own field by this code, so its totals outlast a swap to another model that reads it."""
    return np.array([zlib.crc32(f"{f.kind} {f.name}".encode()) >> 8 for f in own_fields], np.float32)


@cache
def _plan(own_fields: tuple[Field, ...]) -> Ints:
    """Return what to do with each field of an event, and in which row of its array."""
    roles = {name: (_VALUE, row) for row, name in enumerate(VALUES)}
    roles |= {name: (_LABEL, row) for row, name in enumerate(LABELS)}
    roles |= {
        "context": (_CONTEXT, LABEL.context),
        "type": (_TYPE, 0),
        "outcome": (_OUTCOME, 0),
        "time": (_TIME, 0),
    }
    own = [(_OWN_LABEL if f.kind == "label" else _OWN_VALUE, row) for row, f in enumerate(own_fields)]
    return np.array([roles.get(field.name, (_UNREAD, 0)) for field in EVENT_FIELDS] + own, np.int64)


def each_as_cells(events: Iterator[Event]) -> Iterator[bytes]:
    """It raises OverflowError for an event whose time's offset takes it out of the years 1 to 9999."""
    return map(lay_out, map(astuple, events))


def clamped_as_cells(event: Event) -> bytes:
    """Lay out an event that overflowed, with the nearest time that does not."""
    event.time = min(max(event.time, _EARLIEST), _LATEST)
    return lay_out(astuple(event))


@in_place
def _fill(keys: Bytes, cells: Bytes, plan: Ints, out: Columns, spans: Ints, verdicts: Bytes) -> int:
    """Return how much of `out.texts` was used."""
    at = key_end = written = 0
    for i in range(len(verdicts)):
        ends = erases = completed = in_seconds = False
        present = 0
        for field in range(len(plan)):
            role, row, start = plan[field, 0], plan[field, 1], written
            kind, number, at = read(cells, at)
            present |= (kind != NOTHING and (kind != TEXT or number > 0)) << field
            if role >= _LABEL:
                written = write_label(out.texts, start, cells, kind, number, at)
            if role == _VALUE:
                out.values[row, i] = as_real(kind, number)
            elif role == _CONTEXT:
                written, at = _write_context(out.texts, start, cells, number, at)
            elif role == _OWN_VALUE:
                out.own[row, i] = as_real(kind, number)
            elif role == _OWN_LABEL:
                out.own[row, i] = c.code_of(c.hash_text(out.texts, start, written))
            elif role == _TYPE:
                ends, erases = _is(cells, at, number, _SESSION_END), _is(cells, at, number, _ERASE)
            elif role == _OUTCOME:
                completed = _is(cells, at, number, _COMPLETED)
            elif role == _TIME:
                time = min(as_real(kind, number), 2.0 * MAX_EPOCH_MS)
                in_seconds = kind == REAL and time < MIN_EPOCH_MS
                out.time[i] = NO_TIME if kind == NOTHING or in_seconds else int(time)
            if role >= _CONTEXT:
                spans[field, 0, i], spans[field, 1, i] = start, written - start
            if role in (_LABEL, _CONTEXT):
                out.starts[row, i], out.ends[row, i] = start, written
                out.hashes[row, i] = c.hash_text(out.texts, start, written)
        ending = c.END_COMPLETED if completed else c.END_ABANDONED
        out.kind[i] = c.ERASE if erases else ending if ends else c.SUBMISSION
        _, key_size, key_end = read(keys, key_end)
        verdicts[i] = (
            IN_SECONDS if in_seconds else _verdict(out, i, present, keys[key_end - key_size : key_end])
        )
    return written


@inner
def _write_context(out: Bytes, start: int, cells: Bytes, pairs: int, at: int) -> tuple[int, int]:
    """Write the pairs that have a value as a JSON object. Return where it ends, and where the cells do."""
    to = start
    for _ in range(pairs):
        _, size, name_end = read(cells, at)
        kind, number, at = read(cells, name_end)
        if kind == WHOLE or number:
            to = write_byte(out, write_byte(out, to, ord("{") if to == start else ord(",")), QUOTE)
            to = write_byte(out, write_escaped(out, to, cells, name_end - size, name_end), QUOTE)
            to = write_byte(out, write_byte(out, to, ord(":")), QUOTE)
            to = (
                write_integer(out, to, number)
                if kind == WHOLE
                else write_escaped(out, to, cells, at - number, at)
            )
            to = write_byte(out, to, QUOTE)
    return write_byte(out, to, ord("}")) if to > start else to, at


@inner
def _verdict(events: Columns, i: int, present: int, key: Bytes) -> int:
    for rule in range(_NEEDED.shape[1]):
        if not present & _NEEDED[events.kind[i], rule] and _NEEDED[events.kind[i], rule] != -1:
            return _LACKING + rule
    if events.time[i] > MAX_EPOCH_MS:
        return TOO_LATE
    if events.ends[LABEL.context, i] - events.starts[LABEL.context, i] > MAX_CONTEXT_BYTES:
        return LARGE_CONTEXT
    end = events.ends[LABEL.learner_id, i]
    return FINE if _is(events.texts, end, end - events.starts[LABEL.learner_id, i], key) else WRONG_KEY


@inner
def _is(text: Bytes, end: int, size: int, word: Bytes) -> bool:
    """Return whether the `size` bytes before `end` are this word."""
    same = size == len(word)
    for i in range(size if same else 0):
        same &= text[np.uint64(end - size + i)] == word[i]
    return same
