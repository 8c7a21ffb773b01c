"""AdaBoost (SAMME, Zhu et al. 2009) on stumps that are found on histograms, with no sorting in any round."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin

from models.training.binning import BINS, levels, midpoints
from models.training.fitting import Array


class HistAdaBoost(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The same model as scikit-learn's AdaBoostClassifier wherever a column has at most BINS values."""

    def __init__(self, n_estimators: int = 150, learning_rate: float = 1.0) -> None:
        self.n_estimators, self.learning_rate = n_estimators, learning_rate

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> "HistAdaBoost":
        self.classes_, y = np.array([0, 1]), np.asarray(y, bool)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight.astype(np.float64)
        edges = [midpoints(levels(column)) for column in X.T]
        bins = np.array(
            [each.searchsorted(column) for each, column in zip(edges, X.T, strict=True)], np.int32
        )
        histogram = _histogram(bins, y)
        stumps = []
        for _ in range(self.n_estimators):
            weights /= weights.sum()
            left = (histogram @ weights).reshape(2, len(bins), BINS).cumsum(axis=2)
            right = left[:, :, -1:] - left
            gini = sum(side[0] * side[1] / (side[0] + side[1] + 1e-300) for side in (left, right))
            column, cut = divmod(int(np.argmin(gini)), BINS)
            votes = np.array([side[1, column, cut] > side[0, column, cut] for side in (left, right)])
            wrong = np.where(bins[column] > cut, votes[1], votes[0]) != y
            error = float(np.clip(weights @ wrong, 1e-10, 0.5 - 1e-10))
            say = self.learning_rate * np.log((1 - error) / error)
            # A cut past the last edge splits nothing, and both sides vote as the left one.
            splits = cut < len(edges[column])
            signs = np.where(votes if splits else votes[[0, 0]], say, -say)
            stumps.append((column, edges[column][cut] if splits else 0.0, signs))
            weights *= 1 + np.expm1(say) * wrong
        self.columns_, self.thresholds_, self.votes_ = map(np.array, zip(*stumps, strict=True))
        return self

    def staged_predict_proba(self, X: Array) -> Iterator[Array]:
        for margin, norm in self._margins(X):
            yield _probabilities(margin, norm)

    def predict_proba(self, X: Array) -> Array:
        *_, (margin, norm) = self._margins(X)
        return _probabilities(margin, norm)

    def _margins(self, X: Array) -> Iterator[tuple[Array, float]]:
        margin, norm, columns = np.zeros(len(X)), 0.0, np.ascontiguousarray(X.T)
        for column, threshold, (left, right) in zip(
            self.columns_, self.thresholds_, self.votes_, strict=True
        ):
            margin += left + (right - left) * (columns[column] > threshold)
            norm += abs(left)
            yield margin, norm


def _probabilities(margin: Array, norm: float) -> Array:
    dropout = special.expit(2 * margin / norm)
    return np.column_stack([1 - dropout, dropout])


def _histogram(bins: Array, y: Array) -> sparse.csc_array:
    """The matrix that turns the rows' weights into the weight of each class in each bin of each column."""
    columns, rows = bins.shape
    places = (
        bins.T + np.arange(columns, dtype=np.int32) * BINS + y.astype(np.int32)[:, None] * (columns * BINS)
    )
    starts = np.arange(rows + 1, dtype=np.int32) * columns
    return sparse.csc_array((np.ones(places.size), places.ravel(), starts), (2 * columns * BINS, rows))
