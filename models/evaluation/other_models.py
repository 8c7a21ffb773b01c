"""This module compares the tested model with another, on the same learners and the same resamples."""

from models.evaluation.alerts import Picks, against, raised, resampled
from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.metrics import interval, verdict


def compared(first: Backtest, other: Backtest) -> Json:
    """Describe the other model, and the first one's gain over it. Both alert at the first one's budget."""
    (bundle,) = first.bundles
    budget = first.settings.alert_rate or bundle.budgets.default
    served = resampled(first, Picks.certain(raised(first, budget)))
    gain = interval(first.draws["auc"] - other.draws["auc"])
    return {
        **{metric: interval(other.draws[metric]) for metric in ("auc", "pr_auc", "brier")},
        "auc_gain": gain,
        "verdict": verdict(gain),
        "alerts": against(first, served, Picks.certain(raised(other, budget))),
    }
