"""The learners, and the candidates that the search tries for each."""

from typing import Any, NamedTuple

from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from models.training.binning import BINS, HistGradientBoosting
from models.training.fitting import Estimator
from models.training.network import Network
from models.training.stumps import HistAdaBoost

SIZES = (50, 100, 150)
DEPTHS = (3, 5, 7)


class Grid(NamedTuple):
    """An estimator with candidate parameters. A bare `Grid(estimator)` is used as it is.

    An ensemble names its `size` parameter. It is fitted once for a candidate, and scored at each of SIZES.
    """

    estimator: Estimator
    candidates: tuple[dict[str, Any], ...] = ({},)
    size: str | None = None
    most_rows: int = 400_000  # for one fit
    cautious: bool = False  # the first candidate is the most regularised, and another must clearly beat it

    def plus(self, *candidates: dict[str, Any]) -> "Grid":
        return self._replace(candidates=candidates + self.candidates, cautious=True)


# The papers print only the largest learning rates, and a depth for the forest.
PAPERS_LEARNERS = {
    "adaboost": Grid(HistAdaBoost(), ({"learning_rate": 1.0},), "n_estimators"),
    "random_forest": Grid(RandomForestClassifier(), ({"max_depth": 10},), "n_estimators", 80_000),
    "gradient_boosting": Grid(
        HistGradientBoosting(max_bins=BINS, max_leaf_nodes=None, early_stopping=False),
        tuple({"max_depth": depth, "learning_rate": 0.2} for depth in DEPTHS),
        "max_iter",
    ),
    "xgboost": Grid(
        XGBClassifier(n_jobs=1, max_bin=BINS),
        tuple({"max_depth": depth, "learning_rate": 0.3} for depth in DEPTHS),
        "n_estimators",
    ),
}
PAPERS_META = Grid(Network(), ({"alpha": 0.01}, {"alpha": 0.0001}))

_SLOW_BOOSTING = {"l2_regularization": 30.0, "max_features": 0.3, "min_samples_leaf": 40}
_SLOW_XGBOOST = {"reg_lambda": 30.0, "colsample_bynode": 0.3, "subsample": 0.6, "min_child_weight": 10}
_ADDED: dict[str, tuple[dict[str, Any], ...]] = {
    "adaboost": ({"learning_rate": 0.3},),
    "random_forest": ({"max_depth": 8, "min_samples_leaf": 0.005, "max_samples": 0.4},),
    "gradient_boosting": ({"max_depth": 2, "learning_rate": 0.04, **_SLOW_BOOSTING},),
    "xgboost": (
        {"max_depth": 3, "learning_rate": 0.03, **_SLOW_XGBOOST},
        {"max_depth": 6, "learning_rate": 0.06, **_SLOW_XGBOOST},
    ),
}
LEARNERS = {name: grid.plus(*_ADDED[name]) for name, grid in PAPERS_LEARNERS.items()}
META = PAPERS_META.plus({"alpha": 3.0})._replace(estimator=Network(patience=5))
LINEAR = Grid(LogisticRegression(max_iter=300), ({"C": 0.001}, {"C": 0.01}, {"C": 0.1}))

# The papers' largest stack, from the stock estimators that they used.
LARGEST = {
    "adaboost": Grid(AdaBoostClassifier(n_estimators=150, learning_rate=1.0)),
    "random_forest": Grid(RandomForestClassifier(150, max_depth=10)),
    "gradient_boosting": Grid(GradientBoostingClassifier(n_estimators=150, max_depth=7, learning_rate=0.2)),
    "xgboost": Grid(XGBClassifier(n_estimators=150, max_depth=7, learning_rate=0.3, n_jobs=1)),
}
