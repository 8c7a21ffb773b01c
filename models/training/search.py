"""Grid search with 5-fold cross-validation, the folds split by learner."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from models.training.fitting import (
    FOLDS,
    Array,
    Estimator,
    Progress,
    Rows,
    fitted,
    in_parallel,
    learner_folds,
    quiet,
)
from models.training.grids import SIZES, Grid

LEAST_ROWS = 3_000


class Search(BaseEstimator):  # type: ignore[misc]
    """Finds the candidate with the best mean AUC in each of several grids.

    A fit sees an eighth of the rows, but at least LEAST_ROWS and at most `most_rows`. After `fit`, each by
    the grid's name: `best_params_`, `best_estimators_` (not fitted), and `results_`: every candidate with
    its AUC in each fold.
    """

    def __init__(
        self,
        grids: Mapping[str, Grid],
        balance: bool = True,
        most_rows: int = 50_000,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.grids, self.balance, self.most_rows, self.seed, self.jobs = grids, balance, most_rows, seed, jobs

    def fit(
        self,
        X: Array,
        y: Array,
        groups: Array | None = None,
        sample_weight: Array | None = None,
        progress: Progress = quiet,
    ) -> "Search":
        rows = Rows.of(X, y, groups, sample_weight)
        folds = learner_folds(rows.groups, rows.y, self.seed)
        # For each grid and candidate, the AUC by fold and size.
        scores: dict[str, list[list[list[float]]]] = {
            name: [[] for _ in grid.candidates] for name, grid in self.grids.items()
        }
        most = int(np.clip(len(rows.y) // 8, LEAST_ROWS, self.most_rows))
        splits = [
            (
                rows.sample(folds != fold, self.balance, (self.seed, fold), most),
                rows.sample(folds == fold, False, (self.seed, fold), most),
            )
            for fold in range(FOLDS)
        ]
        entries = [
            (name, i, fold)
            for name, grid in self.grids.items()
            if grid.size or len(grid.candidates) > 1
            for i in range(len(grid.candidates))
            for fold in range(FOLDS)
        ]
        tasks = [(self.grids[name], i, *splits[fold], self.seed + fold) for name, i, fold in entries]
        results = in_parallel(_try, tasks, self.jobs, "Searching the grids", progress)
        for (name, i, _), aucs in zip(entries, results, strict=True):
            scores[name][i].append(aucs)

        self.results_ = {name: _results(self.grids[name], scores[name]) for name in self.grids}
        self.best_params_ = {name: _choose(self.grids[name], found) for name, found in self.results_.items()}
        self.best_estimators_ = {
            name: clone(grid.estimator).set_params(**self.best_params_[name])
            for name, grid in self.grids.items()
        }
        return self


def _results(grid: Grid, scores: list[list[list[float]]]) -> list[tuple[dict[str, Any], list[float]]]:
    sizes = [{grid.size: size} for size in SIZES] if grid.size else [{}]
    return [
        (candidate | size, [aucs[at] for aucs in by_fold])
        for candidate, by_fold in zip(grid.candidates, scores, strict=True)
        for at, size in enumerate(sizes)
    ]


def _choose(grid: Grid, results: list[tuple[dict[str, Any], list[float]]]) -> dict[str, Any]:
    """The best, if it beats a cautious grid's first candidate by more than two standard errors.

    On a small log the best of many is mostly the luckiest, and the luckiest is seldom the steadiest.
    """
    firsts = results[: len(results) // len(grid.candidates)]
    best, steady = (max(among, key=lambda each: sum(each[1])) for among in (results, firsts))
    if not grid.cautious:
        return best[0]
    gains = np.subtract(best[1], steady[1])
    return best[0] if gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(FOLDS) else steady[0]


def _try(grid: Grid, candidate: int, training: Rows, check: Rows, seed: int) -> list[float]:
    largest = {grid.size: SIZES[-1]} if grid.size else {}
    estimator = fitted(grid.estimator, training, seed, **grid.candidates[candidate], **largest)
    staged = _staged(estimator, check.X) if grid.size else [estimator.predict_proba(check.X)[:, 1]]
    return [auc(check.y, risks, check.weights) for risks in staged]


def _staged(estimator: Estimator, X: Array) -> list[Array]:
    """The probabilities that the ensemble would give if it had stopped at each of SIZES."""
    if isinstance(estimator, XGBClassifier):
        return [estimator.predict_proba(X, iteration_range=(0, size))[:, 1] for size in SIZES]
    if isinstance(estimator, RandomForestClassifier):
        X = np.ascontiguousarray(X, np.float32)
        votes = [tree.predict_proba(X, check_input=False)[:, 1] for tree in estimator.estimators_]
        return [np.mean(votes[:size], axis=0) for size in SIZES]
    stages = enumerate(estimator.staged_predict_proba(X), 1)
    return [probabilities[:, 1] for size, probabilities in stages if size in SIZES]


def auc(y: Array, risks: Array, weights: Array | None = None) -> float:
    """The weighted AUC, and 0.5 where there is only one class."""
    weights = np.ones(len(y)) if weights is None else weights
    _, rank = np.unique(risks, return_inverse=True)
    dropouts, others = np.bincount(rank, weights * y), np.bincount(rank, weights * (1 - y))
    pairs = dropouts.sum() * others.sum()
    return float(dropouts @ (others.cumsum() - others / 2) / pairs) if pairs else 0.5
