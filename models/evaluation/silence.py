"""This module measures what it means when a learner is still silent at a score's `quiet_at`."""

import numpy as np

from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.metrics import interval, number, ratio


def silence(backtest: Backtest) -> Json | None:
    """Describe the silences that outlast `quiet_at`. Without times, or with an old model, there are none."""
    about, quiet_after = backtest.tested.about, backtest.predicted.quiet_after
    timed = np.isfinite(quiet_after) & about["time"].is_not_null().to_numpy()
    if not timed.any():
        return None
    last = (about["remaining"] == 0).to_numpy()
    # Where the platform reports a session's end, nobody is left waiting for a timer.
    gone = last & (about["closed_by"] == "idle").to_numpy()
    passed = np.flatnonzero(timed & (gone | (about["wait"].to_numpy() > quiet_after)))
    never, times = backtest.totals(passed, gone[passed], np.ones(len(passed)))
    enough = backtest.learners(passed) >= MIN_LEARNERS
    return {
        "passed": len(passed),
        "passed_per_100_sessions": number(100 * len(passed) / len(backtest.firsts)),
        "median_seconds": number(np.median(quiet_after[timed])),
        "never_answered": interval(ratio(never, times) * (1 if enough else np.nan)),
    }
