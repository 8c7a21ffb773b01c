"""The learners, and the candidates that the search tries for each."""

from typing import Any, NamedTuple

from sklearn.linear_model import LogisticRegression

from models.training.ensembles import AdaBoost, GradientBoosting, RandomForest
from models.training.fitting import LARGE_LOG, Estimator
from models.training.network import Network
from models.training.xgb import XGBoost


class Grid(NamedTuple):
    """An estimator with its candidate parameters, from the most regularised to the least."""

    estimator: Estimator
    candidates: tuple[dict[str, Any], ...] = ({},)
    most_rows: int = 600_000  # for one fit
    # For each of these numbers of rows that a log exceeds, the search starts one candidate further on.
    outgrown: tuple[int, ...] = ()


_DEPTHS = (3, 5, 7)
# The papers print only the largest learning rates, and a depth for the forest.
PAPERS_LEARNERS = {
    "adaboost": Grid(AdaBoost(), ({"learning_rate": 1.0},), 30_000),
    "random_forest": Grid(RandomForest(), ({"max_depth": 10},), 30_000),
    "gradient_boosting": Grid(
        GradientBoosting(), tuple({"max_depth": d, "learning_rate": 0.2} for d in _DEPTHS)
    ),
    "xgboost": Grid(XGBoost(), tuple({"max_depth": d, "learning_rate": 0.3} for d in _DEPTHS)),
}
PAPERS_META = Grid(Network(), ({"alpha": 0.01}, {"alpha": 0.0001}))

_SIZES = (LARGE_LOG, 100_000)
_SLOW_XGBOOST = {"lambda": 30.0, "colsample_bynode": 0.3, "min_child_weight": 10}
LEARNERS = {
    "adaboost": Grid(AdaBoost(90), ({"learning_rate": 0.5},), 20_000),
    "random_forest": Grid(
        RandomForest(96, max_depth=8, row_share=0.4),
        ({"leaf_share": 0.005}, {"leaf_share": 0.001}),
        40_000,
        _SIZES[:1],
    ),
    "gradient_boosting": Grid(
        GradientBoosting(least_weight=10, shrinkage=50),
        (
            {
                "max_depth": 2,
                "learning_rate": 0.05,
                "row_share": 0.7,
                "column_share": 0.3,
                "n_estimators": 144,
            },
            {
                "max_depth": 5,
                "learning_rate": 0.06,
                "row_share": 0.5,
                "column_share": 0.2,
                "n_estimators": 192,
            },
            {
                "max_depth": 8,
                "learning_rate": 0.08,
                "row_share": 0.35,
                "column_share": 0.2,
                "n_estimators": 192,
            },
        ),
        outgrown=_SIZES,
    ),
    "xgboost": Grid(
        XGBoost(72),
        (
            {"max_depth": 3, "learning_rate": 0.06, "settings": _SLOW_XGBOOST | {"subsample": 0.6}},
            {"max_depth": 5, "learning_rate": 0.12, "settings": _SLOW_XGBOOST},
            {"max_depth": 7, "learning_rate": 0.15, "settings": _SLOW_XGBOOST},
        ),
        outgrown=_SIZES,
    ),
}
META = Grid(
    Network(patience=2, learning_rate=0.003), ({"alpha": 3.0}, {"alpha": 0.1}), 200_000, outgrown=_SIZES[:1]
)
LINEAR = Grid(LogisticRegression(tol=1e-3), ({"alpha": 300}, {"alpha": 30}), 50_000, outgrown=_SIZES[:1])
# These are small, since a worker runs two of them beside the stack for every answer.
TIMING = Grid(
    GradientBoosting(row_share=0.5, column_share=0.25, least_weight=10, shrinkage=50),
    (
        {"max_depth": 2, "learning_rate": 0.12, "n_estimators": 48},
        {"max_depth": 5, "learning_rate": 0.25, "n_estimators": 72},
    ),
    120_000,
    _SIZES[:1],
)
