"""The papers' MLP, stopped early on held-out learners. scikit-learn's own would hold out random rows."""

import copy

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neural_network import MLPClassifier

from models.training.fitting import Array, Rows, learner_folds

HELD_OUT = 6  # one learner in so many
# A pass over a large log is cut into steps of this many rows, so that stopping can come between them.
STEP_ROWS = 25_000


class Network(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden: tuple[int, ...] = (35, 28, 17, 9),
        alpha: float = 1e-4,
        max_iter: int = 100,
        patience: int = 10,
        learning_rate: float = 0.001,
        random_state: int = 0,
    ) -> None:
        self.hidden, self.alpha, self.max_iter = hidden, alpha, max_iter
        self.patience, self.learning_rate, self.random_state = patience, learning_rate, random_state

    def fit(
        self, X: Array, y: Array, groups: Array | None = None, sample_weight: Array | None = None
    ) -> Network:
        rows = Rows.of(X.astype(np.float32), y, groups, sample_weight)
        rows = rows._replace(weights=rows.weights.astype(np.float32))
        held = learner_folds(rows.groups, rows.y, self.random_state, HELD_OUT) == 0
        check, rng = rows.take(np.flatnonzero(held)), np.random.default_rng(self.random_state)
        training = np.flatnonzero(~held)
        steps = -(-len(training) // STEP_ROWS)
        # On few rows a pass would be only a handful of updates, and patience would run out before learning.
        batch = int(np.clip(len(training) // 16, min(16, len(training)), 512))
        mlp = MLPClassifier(
            self.hidden,
            alpha=self.alpha,
            batch_size=batch,
            learning_rate_init=self.learning_rate,
            shuffle=False,
            random_state=self.random_state,
        )
        self.classes_ = np.array([0, 1])
        averaged = None
        least, waited = np.inf, 0  # the lowest loss so far, and the steps since it last fell clearly
        with config_context(assume_finite=True, skip_parameter_validation=True):
            passes = (np.array_split(rng.permutation(training), steps) for _ in range(self.max_iter))
            for step in (rows.take(step) for each in passes for step in each):
                mlp.partial_fit(step.X, step.y, sample_weight=step.weights, classes=self.classes_)
                averaged = _averaged(averaged or mlp, mlp)
                right = averaged.predict_proba(check.X)[np.arange(len(check.y)), check.y]
                loss = -np.average(np.log(right + 1e-7), weights=check.weights)
                waited = 0 if loss < least - 1e-4 else waited + 1
                if loss < least:
                    least, self.mlp_ = loss, averaged
                if waited >= self.patience * steps**0.5:
                    break
        return self

    def predict_proba(self, X: Array) -> Array:
        return self.mlp_.predict_proba(X)  # type: ignore[no-any-return]


def _averaged(earlier: MLPClassifier, latest: MLPClassifier) -> MLPClassifier:
    """Average the weights, which takes out the jitter of the last few updates."""
    averaged = copy.copy(latest)
    for name in ("coefs_", "intercepts_"):
        pairs = zip(getattr(earlier, name), getattr(latest, name), strict=True)
        setattr(averaged, name, [(a + b) / 2 for a, b in pairs])
    return averaged
