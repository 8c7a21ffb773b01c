"""How messages spell their ids, times and probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.engine.columns import NO_TIME, Bytes, Floats, Hashes, Ints
from models.engine.text import write_byte, write_digits
from models.jit import compiled, inner

MILLION = 1_000_000
# A message's id is hexadecimal. So many of its digits hold the learner's seed and the sitting.
SITTING_DIGITS = 23
_DAY_MS = 86_400_000
_YEAR_1_MS = -62_135_596_800_000
_MOMENT_BYTES = len("2020-03-01T10:15:00.000Z")


def _id_tail(sitting: Any, position: Any, kind: Any) -> Any:
    return sitting << 36 | position << 4 | kind


id_tail = inner(_id_tail)


def message_ids(id_seed: Hashes, sitting: Ints, position: Ints, kind: Any) -> list[str]:
    words = np.empty((len(id_seed), 2), ">u8")
    words[:, 0], words[:, 1] = id_seed, _id_tail(sitting.astype(np.int64), position.astype(np.int64), kind)
    return words.tobytes().hex(" ", 16).split()


def millionths(probabilities: Floats) -> NDArray[np.float64]:
    return np.rint(probabilities.astype(np.float64) * MILLION)


def rounded(probabilities: Floats) -> list[Any]:
    """Return them to six places, with None for NaN."""
    return [None if each != each else each for each in (millionths(probabilities) / MILLION).tolist()]


def quiet_times(times: Ints, quiet_after: Floats) -> Ints:
    known = (times != NO_TIME) & ~np.isnan(quiet_after)
    return np.where(known, times + np.where(known, 1000 * quiet_after, 0).astype(np.int64), NO_TIME)


def moments(times: Ints) -> list[str | None]:
    text = _spelled(np.array(times, np.int64)).tobytes().decode()
    return [
        None if time == NO_TIME else stamp for time, stamp in zip(times.tolist(), text.split(), strict=True)
    ]


@compiled
def _spelled(times: Ints) -> Bytes:
    out, to = np.empty(len(times) * (_MOMENT_BYTES + 1), np.uint8), 0
    for time in times:
        to = write_byte(out, write_moment(out, to, time), ord(" "))
    return out


@inner
def write_moment(out: Bytes, to: int, time: int) -> int:
    """Write epoch milliseconds as RFC 3339 in UTC, and return where that ends."""
    days, ms = divmod(max(time, _YEAR_1_MS), _DAY_MS)
    # The calendar repeats every 400 years. With years that start in March, the leap day comes last.
    era, day = divmod(days + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    for number, digits, mark in (
        (400 * era + year + (month > 9), 4, ord("-")),
        ((month + 2) % 12 + 1, 2, ord("-")),
        (day - (153 * month + 2) // 5 + 1, 2, ord("T")),
        (ms // 3_600_000, 2, ord(":")),
        (ms // 60_000 % 60, 2, ord(":")),
        (ms // 1000 % 60, 2, ord(".")),
        (ms, 3, ord("Z")),
    ):
        to = write_byte(out, write_digits(out, to, number, digits), mark)
    return to
