"""This module compares one treated arm with the holdout on one measure.

Learners are randomised and sessions are not, so every variance comes from leaving out whole learners. Each
arm gets an interval of its own, Wilson's for a share, and Newcombe's rule joins the two. Both hold up where
an outcome is rare.
"""

import math
from typing import NamedTuple

import polars as pl
from scipy.special import ndtri, stdtrit

from models.evaluation.formats import Json

FALSE_ALARMS, POWER = 0.05, 0.8
# Each arm needs so many learners, and for a share it must expect so many cases of either outcome.
MIN_ARM_LEARNERS, MIN_EXPECTED = 30, 10
# A trial is never sized for less than this share of the holdout's figure, which could take for ever.
SMALLEST_EFFECT = 0.1


class Measure(NamedTuple):
    """A measure averages a column of the sessions, and leaves out those where it is null."""

    column: str
    total: str  # the names of the column's sum and mean in the result
    mean: str
    verdicts: tuple[str, str]  # for a difference below and above zero

    @property
    def is_share(self) -> bool:
        return self.mean == "rate"


def compare(
    treated: pl.DataFrame, held: pl.DataFrame, measure: Measure, comparisons: int, obstacle: str | None
) -> Json:
    """Compare two arms' sessions. The interval allows for that many `comparisons`, by Bonferroni's rule."""
    arms = [_by_learner(sessions, measure) for sessions in (treated, held)]
    treatment, holdout = (_described(arm, measure) for arm in arms)
    confidence = 1 - FALSE_ALARMS / comparisons
    found: Json = {"treatment": treatment, "holdout": holdout, "confidence": confidence}
    found |= {"difference": None, "interval": None, "growth_needed": None, "effect_sought": None}
    if obstacle:
        return found | {"verdict": obstacle}
    if (shortfall := _shortfall(treatment, holdout, measure)) > 1:
        return found | {"verdict": "too_little_data", "growth_needed": shortfall}

    (treated_down, treated_up), (held_down, held_up) = (_margins(arm, measure, confidence) for arm in arms)
    difference = treatment[measure.mean] - holdout[measure.mean]
    low, high = difference - math.hypot(treated_down, held_up), difference + math.hypot(treated_up, held_down)
    found |= {"difference": difference, "interval": (low, high)}
    if high < 0 or low > 0:
        return found | {"verdict": measure.verdicts[low > 0]}

    z = float(ndtri((1 + confidence) / 2))
    sought = max(abs(difference), SMALLEST_EFFECT * holdout[measure.mean])
    detectable = (high - low) / (2 * z) * (z + float(ndtri(POWER)))
    growth = (detectable / sought) ** 2
    return found | {"verdict": "no_clear_difference", "growth_needed": growth, "effect_sought": sought}


def _by_learner(sessions: pl.DataFrame, measure: Measure) -> pl.DataFrame:
    value = pl.col(measure.column)
    known = sessions.select("learner_id", value.cast(pl.Int64)).drop_nulls()
    return known.group_by("learner_id", maintain_order=True).agg(
        sessions=pl.len().cast(pl.Int64), total=value.sum()
    )


def _described(arm: pl.DataFrame, measure: Measure) -> Json:
    sessions, total = int(arm["sessions"].sum()), int(arm["total"].sum())
    mean = total / sessions if sessions else None
    return {"learners": len(arm), "sessions": sessions, measure.total: total, measure.mean: mean}


def _shortfall(treatment: Json, holdout: Json, measure: Measure) -> float:
    """Return the factor by which the trial must grow before its arms can be compared at all."""
    learners, sessions = (min(treatment[key], holdout[key]) for key in ("learners", "sessions"))
    if not learners:
        return math.inf
    pooled = sum(arm[measure.total] for arm in (treatment, holdout))
    pooled /= treatment["sessions"] + holdout["sessions"]
    expected = sessions * (min(pooled, 1 - pooled) if measure.is_share else pooled)
    return float(max(MIN_ARM_LEARNERS / learners, MIN_EXPECTED / expected if expected else math.inf))


def _margins(arm: pl.DataFrame, measure: Measure, confidence: float) -> tuple[float, float]:
    """Return how far an arm's interval reaches below and above its mean."""
    sessions, totals = arm["sessions"].to_numpy(), arm["total"].to_numpy()
    n, learners = int(sessions.sum()), len(arm)
    mean = int(totals.sum()) / n
    # This is the jackknife. The usual sandwich is too sure of itself when one learner has many sessions.
    variance = (learners - 1) * float(((totals.sum() - totals) / (n - sessions)).var())
    t = float(stdtrit(learners - 1, (1 + confidence) / 2))
    if not measure.is_share:
        # Counts have a long upper tail, so their interval is symmetric on the log scale.
        factor = math.exp(t * math.sqrt(variance) / mean) if mean else 1.0
        return mean - mean / factor, mean * factor - mean
    effective_n = min(mean * (1 - mean) / variance, n) if variance else learners
    centre = (mean * effective_n + t**2 / 2) / (effective_n + t**2)
    reach = t * math.sqrt(mean * (1 - mean) * effective_n + t**2 / 4) / (effective_n + t**2)
    return mean - (centre - reach), centre + reach - mean
