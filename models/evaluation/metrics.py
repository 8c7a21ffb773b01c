"""Each metric is computed here for the learners as they are, and for many resamples of them at once."""

import numpy as np

from models.evaluation.formats import Json
from models.jit import compiled
from models.training.fitting import Array

METRICS = {
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mcc": "MCC",
}


def resamples(learners: int, count: int, seed: int) -> Array:
    """Return how often each learner (a row) is in each resample (a column). Column 0 has everyone once."""
    rng = np.random.default_rng(seed)
    counts = np.ones((count + 1, learners), np.uint8)
    for resample in counts[1:]:
        resample[:] = np.bincount(rng.integers(learners, size=learners), minlength=learners)
    return np.ascontiguousarray(counts.T)


def measure(
    y: Array, risks: Array, flagged: Array, learner: Array, counts: Array, fold: Array | None = None
) -> dict[str, Array]:
    """Return each metric for each column of `counts`, and NaN where it is not defined.

    Only risks of one fold are ranked against each other. Folds' models differ in their offsets, and pooling
    them would put even the base rate below an AUC of 0.5.
    """
    fold = np.zeros(len(y), np.int64) if fold is None else fold.astype(np.int64)
    order = np.lexsort((-risks, fold))
    cells = (2 * y.astype(np.uint8) + flagged.astype(np.uint8))[order]
    sums = _sums(cells, risks[order].astype(np.float64), fold[order], learner[order].astype(np.int64), counts)
    tn, fp, fn, tp, squares, ordered, pairs, precisions = sums
    rows = tn + fp + fn + tp
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "auc": ordered / pairs,
            "pr_auc": precisions / (tp + fn),
            "brier": squares / rows,
            "accuracy": (tp + tn) / rows,
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
            "false_positive_rate": fp / (fp + tn),
        }


def point(y: Array, risks: Array) -> dict[str, float]:
    """Return the metrics with no resampling. A risk above one half counts as flagged."""
    found = measure(y, risks, risks > 0.5, np.zeros(len(y), np.int64), np.ones((1, 1), np.uint8))
    return {name: float(values[0]) for name, values in found.items()}


def number(value: float) -> float | None:
    return round(float(value), 5) + 0.0 if np.isfinite(value) else None


def interval(values: Array) -> Json:
    """Return a metric with its 95% interval. There is none if one resample in twenty leaves it undefined."""
    drawn = values[1:][np.isfinite(values[1:])]
    known = len(drawn) > 0.95 * (len(values) - 1)
    low, high = np.quantile(drawn, (0.025, 0.975)) if known else (np.nan, np.nan)
    return {"value": number(values[0]), "low": number(low), "high": number(high)}


def widened(draws: Array, factor: float) -> Json:
    """Return a metric with an interval that is wider by a factor."""
    return interval(draws[0] + factor * (draws - draws[0]))


def verdict(gain: Json) -> str:
    if (gain["low"] or 0) > 0:
        return "better"
    return "worse" if (gain["high"] or 0) < 0 else "no better"


def ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole, whole, np.nan)


def count_distinct(numbers: Array) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))


@compiled
def _sums(cells: Array, risks: Array, fold: Array, learner: Array, counts: Array) -> Array:
    """Make one pass over rows sorted by fold and falling risk. The loops over resamples vectorise."""
    width = counts.shape[1]
    sums = np.zeros((8, width))
    # The weight of others and of dropouts: at the current risk, and above it in this fold.
    tied, above = np.zeros((2, width)), np.zeros((2, width))
    for i in range(len(cells)):
        cell, who = cells[i], learner[i]
        side = cell >> 1
        square = (risks[i] - side) ** 2
        for b in range(width):
            sums[cell, b] += counts[who, b]
        for b in range(width):
            sums[4, b] += square * counts[who, b]
        for b in range(width):
            tied[side, b] += counts[who, b]
        fold_ends = i + 1 == len(cells) or fold[i + 1] != fold[i]
        if fold_ends or risks[i + 1] != risks[i]:
            for b in range(width):
                others, dropouts = tied[0, b], tied[1, b]
                sums[5, b] += others * (above[1, b] + dropouts / 2)
                above[0, b] += others
                above[1, b] += dropouts
                sums[7, b] += dropouts * above[1, b] / max(above[0, b] + above[1, b], 1.0)
                tied[0, b] = tied[1, b] = 0.0
        if fold_ends:
            for b in range(width):
                sums[6, b] += above[0, b] * above[1, b]
                above[0, b] = above[1, b] = 0.0
    return sums
