"""The stacked ensemble of the ISELDP paper: base learners, and a meta-learner on inputs and probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_limits

from models.training.blend import blend
from models.training.fitting import (
    FOLDS,
    Array,
    Estimator,
    Progress,
    Rows,
    fitted,
    in_parallel,
    learner_folds,
    log_odds,
    part,
    quiet,
)
from models.training.grids import LEARNERS, LINEAR, META, Grid
from models.training.search import Search

# The three boosters make much the same errors, so the blend starts from a third for each family: boosting,
# bagging, and the two smooth models.
VOTES = {"random_forest": 3, "linear": 1.5, "meta": 1.5}


class Stack(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Searches each grid, fits the winners on under-samples, and calibrates.

    `linear` joins the base learners and the meta-learner in a blend. With None, the risk is the
    meta-learner's alone, as in the papers, and is only calibrated.

    After `fit`: `learners_` (by name), `meta_`, `linear_`, `parameters_` (what the search chose), and,
    from models that did not see the row's learner, `risks_` and each member's probabilities as `unseen_`.
    `y_` and `n_groups_` are what else it takes to calibrate a member.
    """

    def __init__(
        self,
        learners: Mapping[str, Grid] = LEARNERS,
        meta: Grid = META,
        linear: Grid | None = LINEAR,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.learners, self.meta, self.linear, self.seed, self.jobs = learners, meta, linear, seed, jobs

    @threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: Array,
        y: Array,
        groups: Array | None = None,
        sample_weight: Array | None = None,
        progress: Progress = quiet,
    ) -> "Stack":
        rows = Rows.of(X, y, groups, sample_weight)
        self.classes_ = np.array([0, 1])
        self.parameters_: dict[str, dict[str, Any]] = {}
        grids = {**self.learners, **({"linear": self.linear} if self.linear else {})}
        self.learners_, unseen = self._level(grids, rows, "base learners", part(progress, 0, 0.75))
        self.linear_ = self.learners_.pop("linear", None)

        base = np.column_stack([unseen[name] for name in self.learners_])
        # AdaBoost's probabilities hardly leave 0.5, so they are scaled like any other input.
        self.centres_, self.scales_ = base.mean(axis=0), base.std(axis=0) + 0.02
        joined = rows._replace(X=self._joined(rows.X, base))
        metas, meta_unseen = self._level({"meta": self.meta}, joined, "meta-learner", part(progress, 0.75, 1))
        self.meta_ = metas["meta"]

        members = [*unseen.values(), meta_unseen["meta"]] if self.linear else [meta_unseen["meta"]]
        odds = log_odds(np.column_stack(members))
        if self.linear:
            # A bundle adds the linear term to the log-odds as it is, without their limit.
            odds[:, -2] = special.logit(unseen["linear"].clip(1e-15, 1 - 1e-15))
        votes = [VOTES.get(name, 1) for name in (*(unseen if self.linear else ()), "meta")]
        self.y_, self.n_groups_ = rows.y, len(np.unique(rows.groups))
        self.weights_, self.bias_ = blend(odds, self.y_, self.n_groups_, votes)
        self.risks_ = special.expit(odds @ self.weights_ + self.bias_)
        self.unseen_ = unseen | meta_unseen
        return self

    def base_probabilities(self, X: Array) -> dict[str, Array]:
        """Each base learner's own probability of dropout. After under-sampling, that is at even odds."""
        return {name: learner.predict_proba(X)[:, 1] for name, learner in self.learners_.items()}

    def predict_proba(self, X: Array) -> Array:
        base = np.column_stack(list(self.base_probabilities(X).values()))
        odds = log_odds(self.meta_.predict_proba(self._joined(X, base))[:, 1:])
        if self.linear_ is not None:
            odds = np.column_stack([log_odds(base), self.linear_.decision_function(X), odds])
        risks = special.expit(odds @ self.weights_ + self.bias_)
        return np.column_stack([1 - risks, risks])

    def predict(self, X: Array) -> Array:
        return (self.predict_proba(X)[:, 1] > 0.5).astype(int)

    def _joined(self, X: Array, base: Array) -> Array:
        return np.hstack([X, (base - self.centres_) / self.scales_], dtype=np.float32)

    def _level(
        self, grids: Mapping[str, Grid], rows: Rows, what: str, progress: Progress
    ) -> tuple[dict[str, Estimator], dict[str, Array]]:
        """For each grid, its winner fitted on all learners, and the winner's out-of-fold probabilities."""
        search = Search(grids, seed=self.seed, jobs=self.jobs).fit(*rows, part(progress, 0, 0.5))
        self.parameters_ |= search.best_params_
        folds = learner_folds(rows.groups, rows.y, self.seed)
        # No row is in the fold FOLDS, so that fit is on them all. Each fit draws an under-sample of its own.
        entries = [(name, fold) for name in grids for fold in range(FOLDS, -1, -1)]
        tasks = [
            (
                grids[name]._replace(estimator=search.best_estimators_[name]),
                rows,
                folds == fold,
                (self.seed, i),
            )
            for i, (name, fold) in enumerate(entries)
        ]
        results = in_parallel(_fit, tasks, self.jobs, f"Fitting the {what}", part(progress, 0.5, 1))
        estimators, unseen = {}, {name: np.empty(len(rows.y)) for name in grids}
        for (name, fold), result in zip(entries, results, strict=True):
            if fold == FOLDS:
                estimators[name] = result
            else:
                unseen[name][folds == fold] = result
        return estimators, unseen


def _fit(grid: Grid, rows: Rows, held: Array, seed: tuple[int, int]) -> Estimator:
    """The probabilities for the held rows, or, if none are held, the estimator."""
    estimator = fitted(grid.estimator, rows.sample(~held, True, seed, grid.most_rows), sum(seed))
    return estimator.predict_proba(rows.X[held])[:, 1] if held.any() else estimator
