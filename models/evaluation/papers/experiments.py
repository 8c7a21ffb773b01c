"""A step of the reproduction fits the papers' models on one training side, and tests them."""

import pickle
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from models.bundle.parts import features_behind
from models.errors import StopoutError
from models.evaluation.formats import Json
from models.evaluation.metrics import count_distinct, number, point
from models.evaluation.papers.protocols import (
    BALANCED,
    BY_LEARNER,
    IMBALANCED,
    SELECTED,
    Sides,
    Step,
    Table,
    sides,
)
from models.training.fitting import Array, Estimator, Rows, fitted, on_one_thread
from models.training.grids import PAPERS_LEARNERS, PAPERS_META, Grid
from models.training.search import exhaustive

MEASURES = ("accuracy", "f1", "precision", "recall", "mcc", "auc")
# The papers name these models, but no parameters for them.
_TREE = Grid(DecisionTreeClassifier(), tuple({"max_depth": depth} for depth in (5, 10, None)))
_LINEAR = Grid(LogisticRegression(max_iter=1000))
METAS = {"meta_logistic": _LINEAR, "meta_tree": _TREE, "meta_bayes": Grid(GaussianNB())}
BENCHMARKS = {
    "tree": _TREE,
    "knn": Grid(KNeighborsClassifier(), ({"n_neighbors": 5}, {"n_neighbors": 15})),
    "logistic": _LINEAR,
}
_TIMED_ROWS = 15


class _Clocks(NamedTuple):
    wall: float
    cpu: float

    @classmethod
    def since(cls, start: tuple[float, float] = (0.0, 0.0)) -> _Clocks:
        return cls(time.perf_counter() - start[0], time.process_time() - start[1])


@on_one_thread
def run(table: Table, step: Step, seed: int) -> Json:
    try:
        rows = sides(table, step, seed)
    except StopoutError as error:
        return {"skipped": str(error), "models": {}, "costs": {}}
    training, test = rows.training, rows.test
    start = _Clocks.since()
    # Training's own stack would also stop its search early, and learn from out-of-fold probabilities.
    learners = _tuned(PAPERS_LEARNERS, training, seed)
    joined = training._replace(X=_augmented(learners, training.X))
    meta = _tuned({"mlp": PAPERS_META}, joined, seed)["mlp"]
    took = _Clocks.since(start)
    metas = {step.scenario: meta}
    if step.scenario == SELECTED:
        metas |= _tuned(METAS, joined, seed)
    risks = _risks(metas, _augmented(learners, test.X))

    costs = {}
    if step.scenario == BALANCED:
        start = _Clocks.since()
        mlp = _tuned({"mlp": PAPERS_META}, training, seed)["mlp"]
        costs["mlp"] = _costs(_Clocks.since(start), mlp, mlp.predict_proba, test.X)
        costs["stack"] = _costs(
            took, (learners, meta), lambda X: meta.predict_proba(_augmented(learners, X)), test.X
        )
        risks |= _risks(_tuned(BENCHMARKS, training, seed) | {"mlp": mlp}, test.X)
    models = {name: _measured(test.y, each) for name, each in risks.items()}
    if step.scenario == IMBALANCED:
        models["imbalanced_finishers"] = _measured(1 - test.y, 1 - risks[IMBALANCED])
    left = count_distinct(test.groups[test.y == 1]) if step.protocol == BY_LEARNER else None
    described = _described(rows) | {"test_learners_who_left": left}
    return {"skipped": None, "models": models, "costs": costs, **described}


def _augmented(learners: Mapping[str, Estimator], X: Array) -> Array:
    """This is equation 1 of the ISELDP paper."""
    return np.column_stack([X, *_risks(learners, X).values()]).astype(np.float32)


def _tuned(grids: Mapping[str, Grid], rows: Rows, seed: int) -> dict[str, Estimator]:
    most_rows = int(np.clip(len(rows.y) // 8, 3_000, 10_000))
    return {
        name: fitted(grid.estimator, rows, seed, **exhaustive(grid, rows, seed, most_rows))
        for name, grid in grids.items()
    }


def _risks(estimators: Mapping[str, Estimator], X: Array) -> dict[str, Array]:
    return {name: estimator.predict_proba(X)[:, 1] for name, estimator in estimators.items()}


def _measured(y: Array, risks: Array) -> Json:
    found = point(y, risks)
    # As in scikit-learn, and so in the papers, a model that never says "dropout" has no precision and no MCC.
    return {name: number(found[name]) or 0.0 for name in MEASURES}


def _described(rows: Sides) -> Json:
    return {
        "training_rows": len(rows.training.y),
        "test_rows": len(rows.test.y),
        "test_dropout_rate": number(rows.test.y.mean()),
        "features": features_behind(rows.inputs),
    }


def _costs(took: _Clocks, model: object, predict: Callable[[Array], Array], X: Array) -> Json:
    latencies = []
    for row in X[:_TIMED_ROWS]:
        start = time.perf_counter()
        predict(row[None])
        latencies.append(time.perf_counter() - start)
    return {
        "seconds": took.wall,
        "cpu_share": took.cpu / took.wall,
        "latency_ms": 1000 * float(np.median(latencies)),
        "megabytes": len(pickle.dumps(model)) / 1e6,
    }
