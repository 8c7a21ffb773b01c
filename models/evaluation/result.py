"""This module takes every figure of a backtest, as plain data."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from models.evaluation.alerts import alerts
from models.evaluation.backtest import Backtest
from models.evaluation.calibration import calibration
from models.evaluation.fairness import audit
from models.evaluation.formats import Json
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.importance import importance
from models.evaluation.metrics import METRICS, interval, measure, number, verdict, widened
from models.evaluation.silence import silence
from models.training.fitting import Progress, quiet

_POSITIONS = (*range(1, 11), 11, 16, 21, 31, 41, 61)


def measured(backtest: Backtest, groups: Sequence[str], progress: Progress = quiet) -> Json:
    sections: dict[str, Callable[[], object]] = {
        "baselines": lambda: _baselines(backtest),
        "by_position": lambda: _by_position(backtest),
        "calibration": lambda: calibration(backtest, backtest.predicted.risk, backtest.y),
        "leaving_soon": lambda: calibration(backtest, backtest.predicted.leaving_soon, backtest.leaves_soon),
        "silence": lambda: silence(backtest),
        "features": lambda: importance(backtest),
        "fairness": lambda: [audit(backtest, column) for column in groups],
    }
    progress("Measuring", 0.0)
    result: Json = {
        "alerts": alerts(backtest),
        "auc": number(backtest.draws["auc"][0]),
        **backtest.settings._asdict(),
        "idle_minutes": backtest.tested.idle_ms // 60_000,
        "learners": len(backtest.resample_counts),
        "sessions": len(backtest.firsts),
        "dropouts": int(backtest.abandoned[backtest.firsts].sum()),
        "submissions": len(backtest.y),
        "base_rate": number(backtest.y.mean()),
        "resamples": backtest.resample_counts.shape[1] - 1,
        "thresholds": [number(each) for each in backtest.thresholds],
        "selections": [bundle.summary.selection for bundle in backtest.bundles],
        "metrics": {name: interval(backtest.draws[name]) for name in METRICS},
    }
    for done, (name, section) in enumerate(sections.items(), 1):
        result[name] = section()
        progress("Measuring", done / len(sections))
    return result


def _baselines(backtest: Backtest) -> Json:
    found = {}
    for name, risks in backtest.baselines.items():
        draws = measure(
            backtest.y,
            risks,
            backtest.flagged,
            backtest.learner,
            backtest.resample_counts,
            backtest.baseline_fold,
        )
        factor = backtest.fluke_factor if name == "base_rate" else backtest.widening
        gain = widened(backtest.draws["auc"] - draws["auc"], factor)
        found[name] = {metric: interval(draws[metric]) for metric in ("auc", "pr_auc", "brier")} | {
            "auc_gain": gain,
            "verdict": verdict(gain),
            "trained_on_a_sample": name in backtest.sampled,
        }
    return found


def _by_position(backtest: Backtest) -> list[Json]:
    position = backtest.tested.about["position"].to_numpy()
    # A range starts only where enough learners get that far, so the last takes in the long sessions.
    starts = [1, *(at for at in _POSITIONS[1:] if backtest.learners(position == at) >= 2 * MIN_LEARNERS)]
    found = []
    for start, end in pairwise([*starts, None]):
        rows = (position >= start) & (position < (end or np.inf))
        draws = backtest.measure(rows)
        thin = min(backtest.learners(rows & side) for side in (backtest.y, ~backtest.y)) < MIN_LEARNERS
        found.append(
            {
                "from": start,
                "to": end and end - 1,
                "learners": backtest.learners(rows),
                "submissions": int(rows.sum()),
                **{name: interval(draws[name] * (np.nan if thin else 1)) for name in METRICS},
            }
        )
    return found
