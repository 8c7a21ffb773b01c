"""This module finds the topics and items after which more learners give up than could be expected.

Late items and those that weak learners meet would look bad in a plain count. So each answer gets a chance of
being a dropout's last, from the position and the learner's history alone, and each place is held to that.
"""

import numpy as np
from scipy import special
from xgboost import XGBClassifier

from models.engine.features import F
from models.evaluation.formats import Json
from models.evaluation.groups import pooled_groups
from models.evaluation.metrics import number
from models.training.examples import Examples
from models.training.fitting import Array

PLACES = {"topic": "Topic", "item_id": "Item"}
MOST_PLACES = 1000

_POSITION_AND_HISTORY = [
    F.position,
    F.earlier_sessions,
    F.visit_sessions,
    F.unfinished_rate,
    F.recent_unfinished,
    F.usual_length,
    F.usual_error_rate,
]
_MOST_ROWS = 100_000


def giving_up(found: Examples, seed: int) -> list[Json]:
    """Describe each field of PLACES that the log has. Its groups are sorted by their excess of dropouts."""
    fields = [field for field in PLACES if field in found.fields]
    if not fields:
        return []
    left, learner = found.targets(1), found.learner
    expected = _chances(found, left, seed)
    described = []
    for field in fields:
        groups = pooled_groups(found.about[f"log.{field}"], learner, MOST_PLACES)
        places = [
            label | _place(left[rows], expected[rows], learner[rows], len(groups)) for label, rows in groups
        ]
        places.sort(key=lambda place: place["expected"] - place["gave_up"])
        described.append({"column": field, "groups": places})
    return described


def _chances(found: Examples, left: Array, seed: int) -> Array:
    features, rows = found.features[:, _POSITION_AND_HISTORY], found.some_learners(_MOST_ROWS, seed)
    # The trees are few and shallow, so that they cannot learn the rows that they then judge.
    model = XGBClassifier(n_estimators=40, max_depth=3, learning_rate=0.2, min_child_weight=10, n_jobs=1)
    chances = model.fit(features[rows], left[rows]).predict_proba(features)[:, 1].astype(np.float64)
    return np.asarray(chances * left.sum() / chances.sum())


def _place(left: Array, chances: Array, learner: Array, places: int) -> Json:
    """The interval of the ratio is Wilson's for a count, clustered by learner and widened for all places."""
    _, who = np.unique(learner, return_inverse=True)
    gave_up, expected = int(left.sum()), float(chances.sum())
    surprises = np.bincount(who, left - chances * gave_up / expected)
    independent = 1 - chances @ chances / expected
    dispersion = max(independent, surprises @ surprises / max(gave_up, 1))
    spread = dispersion * special.ndtri(1 - 0.025 / places) ** 2
    # A count near 0 has a skewed distribution, so each end leaves room for one case more.
    low, high = (
        count + spread / 2 + side * np.sqrt(count * spread + spread**2 / 4)
        for side, count in ((-1, max(gave_up - 1, 0)), (1, gave_up + 1))
    )
    return {
        "learners": len(surprises),
        "submissions": len(left),
        "gave_up": gave_up,
        "expected": number(expected),
        "ratio": {
            "value": number(gave_up / expected),
            "low": number(low / expected),
            "high": number(high / expected),
        },
        "verdict": "more" if low > expected else "fewer" if high < expected else "as expected",
    }
