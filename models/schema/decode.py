"""Decodes records into a batch of events, and says why each of the other records is refused."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from models.engine import intake
from models.engine.columns import Bytes, Columns, Ints, end_to_end
from models.jit import compiled
from models.schema.events import MAX_BYTES, MAX_DEPTH, Event, event_type
from models.schema.fields import Field
from models.schema.messages import RefusalCode

_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_SQUARE, _CURLY = b"[{"
_BRACKET = re.compile(rb"[][{}]")


class Refusal(NamedTuple):
    code: RefusalCode
    reason: str


class Batch(NamedTuple):
    """A batch holds the records that are valid events, in their order."""

    places: Sequence[int]  # each event's index among all the records
    keys: Sequence[bytes]
    learners: list[bytes]  # the distinct keys of each source
    columns: Columns
    spans: Ints  # for each field that is a text, where each event's starts in `columns.texts`, and its size
    event_boundaries: list[int]  # where each source's events start, and where the last one's end
    learner_boundaries: list[int]


class _Envelope(msgspec.Struct):
    """Kafka Connect puts a record under `payload`, and Debezium under `after`."""

    payload: msgspec.Raw = msgspec.Raw()
    after: msgspec.Raw = msgspec.Raw()


REGISTRY_PREFIX = "the value starts with a Schema Registry prefix: `stopout bridge` reads such a topic"
ENVELOPE = "the event lies in a Kafka Connect or Debezium envelope: `stopout bridge` reads such a topic"


def decode(
    keys: Sequence[bytes | None],
    values: Sequence[bytes | None],
    boundaries: Sequence[int] = (),
    own_fields: tuple[Field, ...] = (),
    timestamps: Ints | None = None,
    *,
    known_only: bool = False,
) -> tuple[Batch, dict[int, Refusal]]:
    """Return the events, and the refusals by their records' places.

    The records may come from several sources, such as partitions, which lie end to end between `boundaries`.
    A key in two sources is two learners.
    With `known_only` an unknown field is refused, which is the quickest way to learn that there is none.
    """
    # Each event is laid out and freed at once, so that parsing stays in the processor's cache.
    parsed, refusals = _parse_all(values, _decoder(own_fields, known_only), as_cells=True)
    places: Sequence[int] = range(len(parsed))
    event_keys: Sequence[Any] = keys
    events = parsed
    # A batch is taken in a second time, without them, if some of its events break a rule.
    while True:
        if refusals:
            places = [place for place in places if place not in refusals]
            event_keys = [keys[place] for place in places]
            events = [parsed[place] for place in places]
        event_boundaries = [bisect_left(places, place) for place in boundaries or (0, len(parsed))]
        learners, learner_indexes, learner_boundaries = _index_learners(event_keys, event_boundaries)
        columns, spans, verdicts = intake.take_in(event_keys, b"".join(events), learner_indexes, own_fields)
        broken = verdicts.nonzero()[0].tolist()
        if not broken:
            if timestamps is not None:
                columns.arrival[:] = timestamps[places] if refusals else timestamps
            batch = Batch(places, event_keys, learners, columns, spans, event_boundaries, learner_boundaries)
            return batch, dict(sorted(refusals.items()))
        for i in broken:
            code: RefusalCode = "wrong_key" if verdicts[i] == intake.WRONG_KEY else "invalid"
            refusals[places[i]] = Refusal(code, intake.FAULTS[verdicts[i]])


def _index_learners(keys: Sequence[bytes], boundaries: list[int]) -> tuple[list[bytes], Ints, list[int]]:
    """Return the distinct learners of each source, each key's index among them, and their boundaries."""
    learners: list[bytes] = []
    indexes: list[int] = []
    learner_boundaries = [0]
    for start, end in pairwise(boundaries):
        index = dict(zip(dict.fromkeys(keys[start:end]), count(len(learners))))
        learners += index
        indexes += map(index.__getitem__, keys[start:end])
        learner_boundaries.append(len(learners))
    return learners, np.fromiter(indexes, np.int64, len(indexes)), learner_boundaries


def parse(value: bytes | None, own_fields: tuple[Field, ...] = ()) -> Event | Refusal:
    """Check the limits, the JSON and each field's type. `decode` checks the rest."""
    parsed, refusals = _parse_all([value], _decoder(own_fields))
    return refusals[0] if refusals else parsed[0]


@cache
def _decoder(own_fields: tuple[Field, ...], known_only: bool = False) -> Callable[[bytes], Event]:
    event: Any = event_type(own_fields)
    if known_only:
        event = msgspec.defstruct("Event", [], bases=(event,), forbid_unknown_fields=True)
    return msgspec.json.Decoder(event).decode


def _parse_all(
    values: Sequence[Any], from_json: Callable[[bytes], Event], as_cells: bool = False
) -> tuple[list[Any], dict[int, Refusal]]:
    """Return an entry for each value, and the refusals of those that are no event.

    A call of our own for each record would add a third to the time of parsing it, so the loops are in C.
    """
    values = values if all(values) else [value or b"" for value in values]
    suspects = _mark_suspects(*end_to_end(values)).nonzero()[0].tolist()
    refusals = {place: refusal for place in suspects if (refusal := _beyond_limits(values[place]))}
    if refusals:
        values = [b"" if place in refusals else value for place, value in enumerate(values)]
    parsed: list[Any] = []
    events = map(from_json, values)
    # A value that fails interrupts `extend`, and the next round goes on behind it.
    while len(parsed) < len(values):
        try:
            parsed.extend(intake.each_as_cells(events) if as_cells else events)
        except OverflowError:
            parsed.append(intake.clamped_as_cells(from_json(values[len(parsed)])))
        except msgspec.DecodeError as error:
            refusals.setdefault(len(parsed), _refusal(values[len(parsed)], error))
            parsed.append(None)
    return parsed, refusals


@compiled
def _mark_suspects(text: Bytes, ends: Ints) -> NDArray[np.bool_]:
    """Mark the values that are empty, large, not plain ASCII, or have enough brackets to be too deep."""
    suspects = np.empty(len(ends), np.bool_)
    start = 0
    for i, end in enumerate(ends):
        bits, brackets = np.uint8(0), np.int32(0)
        for at in range(start, end):
            byte = text[np.uint64(at)]
            bits = np.uint8(bits | byte)
            brackets = np.int32(brackets + ((byte | 0x20) == _CURLY))  # `[` and `{` differ in that bit
        suspects[i] = not 0 < end - start <= MAX_BYTES or bits > 127 or brackets > MAX_DEPTH
        start = end
    return suspects


def _beyond_limits(value: bytes) -> Refusal | None:
    if not value:
        return Refusal("empty", "the record has no value")
    if len(value) > MAX_BYTES:
        return Refusal("too_large", f"the event has {len(value)} bytes, and the limit is {MAX_BYTES}")
    if _is_too_deep(value):
        return Refusal("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep")
    try:
        value.decode()  # the parser would not look at the bytes of a field that it skips
    except UnicodeDecodeError as error:
        return _refusal(value, error)
    return None


def _refusal(value: bytes, error: Exception) -> Refusal:
    # The prefix is a zero and a schema's id in four bytes, of which the first is zero too in practice.
    if value.startswith(b"\0\0") and len(value) > 5:
        return Refusal("not_json", REGISTRY_PREFIX)
    if isinstance(error, UnicodeDecodeError):
        return Refusal("not_utf8", "the event is not valid UTF-8")
    if not isinstance(error, msgspec.ValidationError):
        return Refusal("not_json", str(error))
    with suppress(msgspec.DecodeError):
        if "missing required" in str(error) and msgspec.json.decode(value, type=_Envelope) != _Envelope():
            return Refusal("invalid", ENVELOPE)
    return Refusal("invalid", str(error)[:300])


def _is_too_deep(value: bytes) -> bool:
    if value.count(_SQUARE) + value.count(_CURLY) <= MAX_DEPTH:
        return False
    brackets = _BRACKET.findall(_STRING.sub(b"", value))
    return any(depth > MAX_DEPTH for depth in accumulate(1 if b in b"[{" else -1 for b in brackets))
