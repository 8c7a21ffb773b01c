"""This module measures the gaps between groups of learners, and whether chance could have made them."""

from itertools import combinations

import numpy as np

from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.groups import MIN_LEARNERS, pooled_groups
from models.evaluation.metrics import interval, number
from models.schema.fields import names_of
from models.training.fitting import Array

GAPS = {
    "precision": "Precision",
    "recall": "Recall",
    "false_positive_rate": "False-positive rate",
    "auc": "AUC",
}
FLAGS = {"large": 0.05, "notable": 0.02}
MOST_GROUPS = 20


def audit(backtest: Backtest, column: str) -> Json:
    shown, draws, counts = [], [], []
    values = backtest.tested.about[f"log.{column}"]
    values = values.str.strip_suffix(".0") if column in names_of("number") else values
    for label, rows in pooled_groups(values, backtest.learner, MOST_GROUPS):
        y, flagged = backtest.y[rows], backtest.flagged[rows]
        dropouts, others, alerted = (backtest.learners(rows[side]) for side in (y, ~y, flagged))
        behind = dict(zip(GAPS, (alerted, dropouts, others, min(dropouts, others)), strict=True))
        found = backtest.measure(rows)
        draws.append({name: found[name] * (1 if behind[name] >= MIN_LEARNERS else np.nan) for name in GAPS})
        counts.append(behind)
        sizes = {"learners": backtest.learners(rows), "submissions": len(rows)}
        sizes["sessions"] = backtest.tested.about["session"].gather(rows).n_unique()
        shown.append(label | sizes | {name: interval(draws[-1][name]) for name in GAPS})
    gaps = {name: gap([each[name] for each in draws], [each[name] for each in counts]) for name in GAPS}
    return {"column": column, "groups": shown, "gaps": gaps}


def gap(draws: list[Array], learners: list[int]) -> Json | None:
    """Return the widest gap between groups, with a 95% interval that allows for comparing every pair."""
    known = [(each, count) for each, count in zip(draws, learners, strict=True) if np.isfinite(each[0])]
    if len(known) < 2:
        return None
    pairs = list(combinations(known, 2))
    differences = np.array([a - b for (a, _), (b, _) in pairs])
    sizes, noise = abs(differences[:, 0]), np.nan_to_num(differences[:, 1:] - differences[:, :1])
    # Resampling a small group in which every case went the same way would show no noise at all.
    floors = np.array([1 / min(m, n) for (_, m), (_, n) in pairs])
    errors = np.hypot(noise.std(axis=1), floors)
    reach = max(np.quantile((abs(noise) / errors[:, None]).max(axis=0), 0.95), 1.96) * errors
    widest, low = float(sizes.max()), max(float((sizes - reach).max()), 0.0)
    return {
        "value": number(widest),
        "low": number(low),
        "high": number(min((sizes + reach).max(), 1.0)),
        "flag": next((flag for flag, limit in FLAGS.items() if round(widest, 5) > limit), None),
        "beyond_chance": low > 0,
    }
