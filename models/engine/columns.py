"""A batch of events as arrays, which is how the compiled engine reads them."""

import io
import math
from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.jit import compiled, inner
from models.schema.fields import EVENT_FIELDS, names_of

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Hashes = NDArray[np.uint64]
Marks = NDArray[np.bool_]
# One entry of an array with named fields. Compiled code reads those as attributes.
Entry = Any

NO_TIME = -(2**62)
SUBMISSION, END_COMPLETED, END_ABANDONED, ERASE = range(4)
KINDS = {
    ("submission", None): SUBMISSION,
    ("session_end", "completed"): END_COMPLETED,
    ("session_end", "abandoned"): END_ABANDONED,
    ("erase", None): ERASE,
}


def numbered(names: Sequence[str]) -> Any:
    """Return each name's place as an attribute, which compiled code takes as a constant."""
    return namedtuple("Places", names)(*range(len(names)))


VALUES = names_of("flag", "number")
LABELS = tuple(f.name for f in EVENT_FIELDS if f.kind in ("label", "context") and not f.audit_only)
VALUE, LABEL = numbered(VALUES), numbered(LABELS)
# A label's code is the top 24 bits of its hash, which a float32 holds exactly.
CODE_SHIFT = np.uint64(40)


class Columns(NamedTuple):
    """Every array but `texts` and `own_codes` has one entry for each event along its last axis."""

    learner: Ints  # an index into the batch's list of distinct learners
    kind: Bytes
    time: Ints  # epoch milliseconds, or NO_TIME
    arrival: Ints  # the record's timestamp, or NO_TIME in a log
    values: Floats  # one row for each of VALUES; NaN where missing
    hashes: Hashes  # one row for each of LABELS; 0 where missing
    texts: Bytes  # the labels in UTF-8, and the contexts as JSON
    starts: Ints  # in `texts`, with one row for each of LABELS
    ends: Ints
    own: Floats  # one row for each of the platform's own fields; a label is there as its code
    own_codes: Floats  # for each of those fields, a code of its name and kind

    def text(self, label: int, event: int) -> str | None:
        return str(self.texts.data[self.starts[label, event] : self.ends[label, event]], "utf-8") or None


@inner
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. Stored rows and bundles hold these hashes, so it can never change."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inner
def hash_text(text: Bytes, start: int, end: int) -> np.uint64:
    """FNV-1a, mixed. The empty text, and only it, gives 0."""
    value = np.uint64(0xCBF29CE484222325)
    for at in range(start, end):
        value = (value ^ np.uint64(text[np.uint64(at)])) * np.uint64(0x100000001B3)
    return mix(value) | np.uint64(1) if end > start else np.uint64(0)


@inner
def code_of(hashed: np.uint64) -> float:
    return float(hashed >> CODE_SHIFT) if hashed else math.nan


@compiled
def hash_texts(text: Bytes, ends: Ints) -> Hashes:
    """Hash several texts that lie end to end."""
    hashes = np.empty(len(ends), np.uint64)
    for i in range(len(ends)):
        hashes[i] = hash_text(text, ends[i - 1] if i else 0, ends[i])
    return hashes


def as_bytes(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


def end_to_end(parts: Sequence[bytes]) -> tuple[Bytes, Ints]:
    """Join the parts, and return where each ends."""
    return as_bytes(b"".join(parts)), np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()


def cut_apart(joined: Bytes, ends: Ints) -> list[bytes]:
    """Undo `end_to_end`."""
    sizes = ends.copy()
    sizes[1:] -= ends[:-1]
    data = io.BytesIO(joined[: sizes.sum()].tobytes())
    return list(map(data.read, sizes.tolist()))
