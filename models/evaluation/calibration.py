"""This module checks whether a risk of 0.3 comes true three times in ten."""

import numpy as np

from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.metrics import interval, number, ratio
from models.training.fitting import Array

BINS = 10
_SIMULATIONS = 200


def bins_of(risks: Array) -> Array:
    return np.minimum((risks * BINS).astype(np.int64), BINS - 1)


def error(y: Array, risks: Array, bins: Array) -> float:
    """Return the distance between risk and outcome in each bin, weighted by its share of the rows."""
    return float(abs(np.bincount(bins, y - risks.astype(np.float64))).sum() / len(y))


def chance_error(risks: Array, session: Array, seed: int) -> float:
    """Return the error that a perfectly calibrated model stays under 19 times in 20, on so many sessions.

    A session has one outcome, so its submissions share one draw.
    """
    rng, bins = np.random.default_rng(seed), bins_of(risks)
    expected, sessions = np.bincount(bins, risks, BINS), int(session.max()) + 1
    draws = (rng.random(sessions, np.float32)[session] < risks for _ in range(_SIMULATIONS))
    errors = [abs(np.bincount(bins[y], minlength=BINS) - expected).sum() / len(risks) for y in draws]
    return float(np.quantile(errors, 0.95))


def calibration(backtest: Backtest, chances: Array, y: Array) -> Json | None:
    """Describe how often `y` came true at each of the model's `chances`, if it gives any."""
    if np.isnan(chances).any():
        return None
    bins, shown = bins_of(chances), []
    for index in range(BINS):
        rows = np.flatnonzero(bins == index)
        if (learners := backtest.learners(rows)) < MIN_LEARNERS:
            continue
        shown.append(
            {
                "from": index / BINS,
                "to": (index + 1) / BINS,
                "learners": learners,
                "submissions": len(rows),
                "risk": number(chances[rows].mean(dtype=np.float64)),
                "observed": interval(ratio(*backtest.totals(rows, y[rows], np.ones(len(rows))))),
            }
        )
    return {
        "error": number(error(y, chances, bins)),
        "chance_error": number(chance_error(chances, backtest.session, backtest.settings.seed)),
        "bins": shown,
    }
