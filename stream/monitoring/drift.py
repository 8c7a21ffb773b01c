"""Which of the live traffic is compared with training, and how large an index is more than chance."""

import time

import numpy as np

from models.engine.engine import Result
from models.scoring import Drift
from stream.serving import Model

_STRIDE = 4  # one score in so many is counted
# Traffic is forgotten by the hour and not by the row. Else a busy platform would compare a few minutes,
# with their few classes, against months of training. A quiet one keeps at least so many rows.
_HALF_LIFE_S, _FADE_EVERY_S, _ROWS_KEPT = 6 * 3600, 600, 20_000
# A learner is left out once they have this many rows, and also this share of all.
_MOST_ROWS, _MOST_SHARE = 100, 0.002
_LEAST_LEARNERS = 200
_BUCKETS = 2**14
# The index that is commonly read as a real shift, and the 99.9th centile of chi-squared for ten bins.
_REAL_SHIFT, _CHANCE = 0.25, 27.9


class DriftWindow:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.drift = Drift(model.scorer.bundle.histograms, model.scorer.bundle.catalog)
        self._heard = np.zeros(_BUCKETS)  # rows offered, by a hash of the learner
        self._skip, self._faded_at = 0, time.monotonic()

    def add(self, result: Result) -> None:
        first = self._skip
        self._skip = (first - len(result.scored)) % _STRIDE
        if first >= len(result.scored):
            return
        buckets = result.steps.id_seed[result.scored[first::_STRIDE]].view(np.int64) % _BUCKETS
        np.add.at(self._heard, buckets, 1.0)
        rows = first + _STRIDE * (self._heard[buckets] <= self._most_rows()).nonzero()[0]
        drift = self.drift
        drift.add(result.features[rows], result.risks[rows])
        if (age := time.monotonic() - self._faded_at) > _FADE_EVERY_S:
            keep = min(max(0.5 ** (age / _HALF_LIFE_S), _ROWS_KEPT / (drift.rows or 1)), 1)
            drift.fade(keep)
            self._heard *= keep
            self._faded_at += age

    def effective_learners(self) -> float:
        """Return how many equally busy learners the window is worth."""
        weights = np.minimum(self._heard, self._most_rows())
        return float(weights.sum() ** 2 / ((weights**2).sum() or 1))

    def limit(self) -> float | None:
        """Return the index above which a feature has shifted, or None while too few learners were heard."""
        if (live := self.effective_learners()) < _LEAST_LEARNERS:
            return None
        # Learners differ in how busy they are, so those of training are worth about half their number.
        trained = max(self.model.scorer.bundle.provenance.learners / 2, 1)
        return max(_REAL_SHIFT, _CHANCE * (1 / live + 1 / trained))

    def _most_rows(self) -> float:
        return max(_MOST_ROWS, _MOST_SHARE * self.drift.rows)
