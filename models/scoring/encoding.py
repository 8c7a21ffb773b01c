"""From features to the model's inputs, for training and serving alike. No NaN gets past it."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from models.bundle.parts import INPUT_LIMIT, Form, Input
from models.engine.catalog import PHASE_CODES, PHASE_COUNTS, Catalog, catalog
from models.engine.columns import Floats, Ints
from models.engine.features import F
from models.engine.features.setting import MAX_PHASES
from models.jit import in_place, inner

_FORMS = get_args(Form)
PLAIN, LOG, MISSING, IS, RATE, COUNT, PROGRESS = range(7)
# It brings the logarithm of any likely number of right answers below 1, as a rate must be.
PROGRESS_SCALE = 1 / 32
_SUCCESSES = F.successes


def checked(features: Floats, width: int) -> Floats:
    if features.ndim != 2 or features.shape[1] != width:
        raise ValueError(f"Features must have {width} columns, not the shape {features.shape}.")
    # Any other kind of array would be compiled for anew.
    plain = features.dtype == np.float32 and features.flags.carray
    return features if plain else np.array(features, np.float32, order="C")


class Encoding:
    def __init__(self, inputs: Sequence[Input], known: Catalog | None = None) -> None:
        known = known or catalog()
        self._width = known.width
        ends = np.cumsum([len(each.codes) for each in inputs])
        self._plan = np.array(
            [
                (_FORMS.index(each.form), known.columns[each.feature], end - len(each.codes), end)
                for each, end in zip(inputs, ends, strict=True)
            ],
            np.int64,
        ).reshape(-1, 4)
        self._scales = np.array([(each.centre, 1 / each.scale) for each in inputs], np.float32).reshape(-1, 2)
        self._codes = np.array([code for each in inputs for code in each.codes], np.float32)
        self._rates = np.array([r for each in inputs for r in each.rates or each.codes], np.float32)

    def __call__(self, features: Floats, *, scaled: bool = True) -> Floats:
        """Return the inputs. Before they are `scaled`, missing ones are still NaN."""
        out = np.empty((len(features), len(self._plan)), np.float32)
        _encode(
            checked(features, self._width), self._plan, self._scales, self._codes, self._rates, scaled, out
        )
        return out


@in_place
def _encode(
    features: Floats, plan: Ints, scales: Floats, codes: Floats, rates: Floats, scaled: bool, out: Floats
) -> None:
    limit = np.float32(INPUT_LIMIT)
    # Blocks keep the rows in the cache while one input, and so one branch, is done for them all.
    for first in range(0, len(out), 64):
        for i in range(len(plan)):
            form, column, start, end = plan[i, 0], np.uint64(plan[i, 1]), plan[i, 2], plan[i, 3]
            centre, factor = scales[i, 0], scales[i, 1]
            for at in range(first, min(first + 64, len(out))):
                row = np.uint64(at)
                value = features[row, column]
                missing = math.isnan(value)
                if form == LOG:
                    value = _signed_log(value)
                elif form == MISSING:
                    value, missing = np.float32(missing), False
                elif form == IS:
                    value = np.float32(value == codes[start])
                elif form in (RATE, PROGRESS):
                    value = _look_up(value, codes, rates, start, end)
                    if form == PROGRESS:
                        value = _signed_log(features[row, _SUCCESSES]) * np.float32(PROGRESS_SCALE) - value
                    missing = math.isnan(value)
                elif form == COUNT:
                    value = np.float32(0)
                    for slot in range(MAX_PHASES):
                        if features[row, PHASE_CODES + slot] == codes[start]:
                            value = _signed_log(features[row, PHASE_COUNTS + slot])
                if scaled:
                    value = min(max((value - centre) * factor, -limit), limit)
                out[row, i] = np.float32(0 if scaled else math.nan) if missing else value


@inner
def _signed_log(value: np.float32) -> np.float32:
    """Return about log2(1 + |value|), signed. Read off the bits, it is quick and the same on any machine."""
    bits = np.float32(np.float32(1) + abs(value)).view(np.int32)
    size = np.float32(bits - 0x3F800000) * np.float32(2**-23)
    return -size if value < 0 else size


@inner
def _look_up(code: np.float32, codes: Floats, rates: Floats, start: int, end: int) -> np.float32:
    while end - start > 1:
        middle = (start + end) >> 1
        start, end = (middle, end) if codes[middle] <= code else (start, middle)
    return np.float32(rates[start] if start < end and codes[start] == code else math.nan)
