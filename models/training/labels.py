"""What a label, such as an item or a topic, says about the answers that carry it."""

import numpy as np

from models.training.fitting import Array

MAX_RATES = 50_000
# A label that fewer learners met teaches nothing general, and its text could be somebody's own.
MIN_LEARNERS = 5
# A label's rate is drawn towards the overall one, as if so many more learners had met it.
PRIOR_LEARNERS = 10
# One learner among so many hardly moves a rate, so it need not be computed without them.
CROWD = 300


class Labels:
    """One column of labels, indexed once for all the rates that are taken of it."""

    def __init__(self, column: Array, groups: Array) -> None:
        self._known = ~np.isnan(column)
        learner = groups[self._known].astype(np.int64)
        pairs, self._pair = np.unique(
            column[self._known].astype(np.int64) << 32 | learner, return_inverse=True
        )
        self._codes, self._label, self._learners = np.unique(
            pairs >> 32, return_inverse=True, return_counts=True
        )
        order = np.argsort(-self._learners, kind="stable")
        self._common = order[self._learners[order] >= MIN_LEARNERS][:MAX_RATES]

    @property
    def commonest(self) -> list[int]:
        return self._codes[self._common].tolist()  # type: ignore[no-any-return]

    def rates(self, shares: Array) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """Return the common codes in order, with the mean of `shares` for each. A share can be NaN."""
        kept = np.sort(self._common)
        return tuple(self._codes[kept].tolist()), tuple(self._means(shares)[kept].round(5).tolist())

    def unseen_rates(self, shares: Array, folds: Array) -> Array:
        """Return each row's rate from the other folds, lest its own outcome leak into it, or else NaN."""
        means = np.array([self._means(np.where(folds == f, np.nan, shares)) for f in range(folds.max() + 1)])
        means = np.where(self._learners >= CROWD, self._means(shares), means)
        means[:, np.setdiff1d(np.arange(len(self._codes)), self._common)] = np.nan
        rates = np.full(len(shares), np.nan)
        rates[self._known] = means[folds[self._known], self._label[self._pair]].round(5)
        return rates

    def _means(self, shares: Array) -> Array:
        """Each learner has one vote on a label, however often they met it."""
        shares = shares[self._known]
        given = ~np.isnan(shares)
        counts = np.bincount(self._pair, given)
        votes = np.bincount(self._pair, np.where(given, shares, 0)) / np.maximum(counts, 1)
        totals, voters = np.bincount(self._label, votes), np.bincount(self._label, counts > 0)
        overall = totals.sum() / max(voters.sum(), 1)
        return (totals + PRIOR_LEARNERS * overall) / (voters + PRIOR_LEARNERS)
