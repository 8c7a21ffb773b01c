"""Writes scores as JSON straight from the engine's arrays.

A Python object for each would cost about as much as the model. The names and their order are those of
`messages.Score`.
"""

from itertools import accumulate

import numpy as np

from models.engine.columns import LABEL, NO_TIME, Bytes, Columns, Ints, as_bytes, numbered
from models.engine.notices import SCORE
from models.engine.step import Steps
from models.engine.text import HEX_DIGITS, QUOTE, copy, write_byte, write_digits, write_escaped, write_integer
from models.jit import in_place, inner
from models.schema.messages import Score
from models.scoring.stamps import MILLION, id_tail, write_moment

_NAMES = Score.__struct_fields__
_FIELD, _COUNT = numbered(_NAMES), len(_NAMES)
_LABEL_OF = np.array([getattr(LABEL, name, -1) for name in _NAMES])
_PIECES = [f'{"," if place else "{"}"{name}":'.encode() for place, name in enumerate(_NAMES)]
_PIECES.append(b"null")
_NULL = _COUNT
_WORDS, _WORD_STARTS = as_bytes(b"".join(_PIECES)), np.array([0, *accumulate(map(len, _PIECES))])
# A score takes at most so many bytes besides its texts.
MOST_BYTES = len(_WORDS) + 34 * _COUNT


@in_place
def write_scores(
    events: Columns, steps: Steps, scored: Ints, numbers: Ints, model: Bytes, out: Bytes, ends: Ints
) -> None:
    """The rows of `numbers` are the risks and `leaving_soon` in millionths or negative, and `quiet_at`."""
    to = 0
    for row in range(len(scored)):
        i = scored[row]
        for field in range(_COUNT):
            to, label = _word(out, to, field), _LABEL_OF[field]
            if label >= 0:
                to = _label(out, to, events, label, i)
            elif field == _FIELD.id:
                to = _id(out, to, steps, i)
            elif field in (_FIELD.time, _FIELD.quiet_at):
                to = _moment(out, to, events.time[i] if field == _FIELD.time else numbers[2, row])
            elif field in (_FIELD.sitting, _FIELD.position):
                to = write_integer(
                    out, to, steps.sitting[i] if field == _FIELD.sitting else steps.position[i]
                )
            elif field in (_FIELD.risk, _FIELD.leaving_soon):
                to = _probability(out, to, numbers[int(field != _FIELD.risk), row])
            elif field == _FIELD.model:
                to = _quoted(out, to, model, 0, len(model))
            elif field == _FIELD.schema_version:
                to = write_integer(out, to, 1)
            else:
                to = _word(out, to, _NULL)
        ends[row] = to = write_byte(out, to, ord("}"))


@inner
def _word(out: Bytes, to: int, word: int) -> int:
    size: int = _WORD_STARTS[word + 1] - _WORD_STARTS[word]
    copy(out, to, _WORDS, _WORD_STARTS[word], size)
    return to + size


@inner
def _label(out: Bytes, to: int, events: Columns, label: int, i: int) -> int:
    start, end = int(events.starts[label, i]), int(events.ends[label, i])
    if start == end:
        return _word(out, to, _NULL)
    if label != LABEL.context:
        return _quoted(out, to, events.texts, start, end)
    copy(out, to, events.texts, start, end - start)
    return to + end - start


@inner
def _quoted(out: Bytes, to: int, text: Bytes, start: int, end: int) -> int:
    return write_byte(out, write_escaped(out, write_byte(out, to, QUOTE), text, start, end), QUOTE)


@inner
def _id(out: Bytes, to: int, steps: Steps, i: int) -> int:
    to = write_byte(out, to, QUOTE)
    for word in (steps.id_seed[i], np.uint64(id_tail(steps.sitting[i], steps.position[i], SCORE))):
        for shift in range(60, -4, -4):
            to = write_byte(out, to, HEX_DIGITS[word >> np.uint64(shift) & np.uint64(15)])
    return write_byte(out, to, QUOTE)


@inner
def _moment(out: Bytes, to: int, time: int) -> int:
    if time == NO_TIME:
        return _word(out, to, _NULL)
    return write_byte(out, write_moment(out, write_byte(out, to, QUOTE), time), QUOTE)


@inner
def _probability(out: Bytes, to: int, millionths: int) -> int:
    if millionths < 0:
        return _word(out, to, _NULL)
    return write_digits(
        out, write_byte(out, write_digits(out, to, millionths // MILLION, 1), ord(".")), millionths, 6
    )
