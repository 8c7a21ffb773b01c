"""The stacked ensemble of the ISELDP paper: base learners, and a meta-learner on inputs and probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

from models.training.blend import blend
from models.training.fitting import (
    LARGE_LOG,
    Array,
    Estimator,
    Progress,
    Rows,
    in_parallel,
    log_odds,
    part,
    quiet,
)
from models.training.grids import LEARNERS, LINEAR, META, Grid
from models.training.search import tuned

# The three boosters make much the same errors, so the blend starts from a third for each family: boosting,
# bagging, and the two smooth models.
VOTES = {"adaboost": 1, "random_forest": 3, "gradient_boosting": 1, "xgboost": 1, "linear": 1.5, "meta": 1.5}
# On a large log these three are far ahead, and further than the folds' smaller fits can show.
LARGE_VOTES = {"gradient_boosting": 3, "xgboost": 2, "meta": 2}


class Stack(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The stack searches each grid, fits the winners on under-samples, and calibrates.

    `linear` joins the base learners and the meta-learner in a blend. With None, the risk is the
    meta-learner's alone, as in the papers, and is only calibrated.

    After `fit` it has `learners_` (by name), `meta_`, `linear_`, `parameters_` (what the search chose), and,
    from models that did not see the row's learner, `risks_` and each member's probabilities as `unseen_`.
    With the outcomes `y_`, these suffice to calibrate a member.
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

    def fit(
        self,
        X: Array,
        y: Array,
        groups: Array | None = None,
        sample_weight: Array | None = None,
        progress: Progress = quiet,
    ) -> Stack:
        rows = Rows.of(X, y, groups, sample_weight)
        self.classes_ = np.array([0, 1])
        self.parameters_: dict[str, dict[str, Any]] = {}
        grids = {**self.learners, **({"linear": self.linear} if self.linear else {})}
        self.learners_, unseen = self._level(
            grids, rows, "Fitting the base learners", part(progress, 0, 0.75)
        )
        self.linear_ = self.learners_.pop("linear", None)

        base = np.column_stack([unseen[name] for name in self.learners_])
        # AdaBoost's probabilities hardly leave 0.5, so they are scaled like any other input.
        self.centres_, self.scales_ = base.mean(axis=0), base.std(axis=0) + 0.02
        joined = rows._replace(X=self._joined(rows.X, base))
        step = "Fitting the meta-learner"
        metas, meta_unseen = self._level({"meta": self.meta}, joined, step, part(progress, 0.75, 1))
        self.meta_ = metas["meta"]

        members = [*unseen.values(), meta_unseen["meta"]] if self.linear else [meta_unseen["meta"]]
        odds = log_odds(np.column_stack(members))
        if self.linear:
            # A bundle adds the linear term to the log-odds as it is, without their limit.
            odds[:, -2] = special.logit(unseen["linear"].clip(1e-15, 1 - 1e-15))
        shares = VOTES if len(rows.y) < LARGE_LOG else LARGE_VOTES
        votes = [shares.get(name, 0) for name in (*(unseen if self.linear else ()), "meta")]
        self.y_ = rows.y
        self.weights_, self.bias_ = blend(odds, self.y_, votes)
        self.risks_ = special.expit(odds @ self.weights_ + self.bias_)
        self.unseen_ = unseen | meta_unseen
        return self

    def predict_proba(self, X: Array) -> Array:
        base = np.column_stack([learner.predict_proba(X)[:, 1] for learner in self.learners_.values()])
        odds = log_odds(self.meta_.predict_proba(self._joined(X, base))[:, 1:])
        if self.linear_ is not None:
            odds = np.column_stack([log_odds(base), self.linear_.decision_function(X), odds])
        risks = special.expit(odds @ self.weights_ + self.bias_)
        return np.column_stack([1 - risks, risks])

    def _joined(self, X: Array, base: Array) -> Array:
        return np.hstack([X, (base - self.centres_) / self.scales_], dtype=np.float32)

    def _level(
        self, grids: Mapping[str, Grid], rows: Rows, step: str, progress: Progress
    ) -> tuple[dict[str, Estimator], dict[str, Array]]:
        """Return each grid's winner, fitted on all learners, and the winner's out-of-fold probabilities."""
        # Each learner draws under-samples of its own.
        tasks = [(grid, rows, self.seed, i) for i, grid in enumerate(grids.values())]
        # The boosters come last and take longest, so the cores finish together if they start first.
        results = [*in_parallel(tuned, tasks[::-1], self.jobs, step, progress, threads=True)][::-1]
        estimators, unseen = {}, {}
        for name, (estimator, found) in zip(grids, results, strict=True):
            estimators[name] = estimator
            self.parameters_[name], unseen[name] = found
        return estimators, unseen
