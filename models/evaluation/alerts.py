"""This module measures what the alerts would have done, beside two ways to alert that need no model."""

from typing import NamedTuple

import numpy as np

from models.engine.features import F
from models.engine.policy import first_alerts
from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.metrics import interval, number, ratio, verdict, widened
from models.training.fitting import Array

BUDGETS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)
# Alerts are judged by these. At one budget, the dropouts that they catch follow from the first.
JUDGED = ("precision", "in_time")


class Picks(NamedTuple):
    """These are the submissions that raise a session's first alert, each with the chance that it does."""

    rows: Array
    chances: Array

    @classmethod
    def certain(cls, rows: Array) -> Picks:
        return cls(rows, np.ones(len(rows)))


def alerts(backtest: Backtest) -> Json:
    rows = raised(backtest, backtest.settings.alert_rate)
    served = resampled(backtest, Picks.certain(rows))
    curve = {len(each): each for each in (raised(backtest, budget) for budget in BUDGETS)}
    return {
        "served": _summary(served) | _warnings(backtest, rows),
        "baselines": {
            name: against(backtest, served, pick(backtest, len(rows))) for name, pick in _SIMPLE_WAYS.items()
        },
        "curve": [
            _point(backtest, each)
            for _, each in sorted(curve.items())
            if backtest.learners(each) >= MIN_LEARNERS
        ],
    }


def raised(backtest: Backtest, budget: float | None) -> Array:
    """Return the rows at which the real policy raises a session's first alert."""
    clock, found = backtest.tested.about["clock"].to_numpy(), []
    for index, bundle in enumerate(backtest.bundles):
        rows = np.flatnonzero(backtest.fold == index)
        columns = (
            backtest.learner[rows],
            backtest.session[rows],
            clock[rows],
            backtest.predicted.urgency[rows],
        )
        found.append(rows[first_alerts(*columns, bundle.thresholds(budget))])
    return np.concatenate(found)


def at_random(backtest: Backtest, count: int) -> Picks:
    """Pick so many sessions at random, and in each a submission at random."""
    lengths = np.bincount(backtest.session)
    return Picks(np.arange(len(backtest.session)), count / len(lengths) / lengths[backtest.session])


def by_wrong_streak(backtest: Backtest, count: int) -> Picks:
    """Alert a session once it has so many wrong answers in a row that `count` sessions get there.

    A whole number seldom meets the budget, so a random share of the sessions gets a limit lower by one.
    """
    streak, session = backtest.tested.features[:, F.wrong_streak], backtest.session
    peaks = np.zeros(len(backtest.firsts), streak.dtype)
    np.maximum.at(peaks, session, streak)

    def reaching(limit: float) -> Array:
        rows = np.flatnonzero(streak >= limit)
        return rows[np.unique(session[rows], return_index=True)[1]]

    limit = np.sort(peaks)[-max(count, 1)]
    strict, lenient = reaching(limit + 1), reaching(limit)
    share = (count - len(strict)) / (len(lenient) - len(strict))
    chances = np.repeat([1 - share, share], [len(strict), len(lenient)])
    return Picks(np.concatenate([strict, lenient]), chances)


_SIMPLE_WAYS = {"random": at_random, "wrong_streak": by_wrong_streak}


def resampled(backtest: Backtest, picks: Picks, resamples: int | None = None) -> dict[str, Array]:
    """Return what the alerts do, in the first so many resamples of the learners, or in all."""
    rows, chances = picks
    outcomes = (chances * each[rows] for each in (backtest.y, backtest.leaves_soon, backtest.abandoned))
    count, right, in_time, caught = backtest.totals(rows, chances, *outcomes, resamples=resamples)
    sessions, dropouts = backtest.session_totals[:, :resamples]
    return {
        "count": count,
        "alerts_per_100": 100 * count / sessions,
        "precision": ratio(right, count),
        "in_time": ratio(in_time, count),
        "caught": ratio(caught, dropouts),
    }


def against(backtest: Backtest, served: dict[str, Array], picks: Picks) -> Json:
    """Describe another way to alert, and what the served alerts gain over it on the same resamples."""
    other = resampled(backtest, picks)
    gains = {name: widened(served[name] - other[name], backtest.widening) for name in (*JUDGED, "caught")}
    return _summary(other) | {"gains": gains, "verdicts": {name: verdict(gains[name]) for name in JUDGED}}


def _point(backtest: Backtest, rows: Array) -> Json:
    """Describe the alerts at another budget, with the simple ways at the same. These get no intervals."""

    def described(picks: Picks) -> Json:
        return _values(resampled(backtest, picks, 1))

    simple = {name: described(pick(backtest, len(rows))) for name, pick in _SIMPLE_WAYS.items()}
    return described(Picks.certain(rows)) | _warnings(backtest, rows) | {"baselines": simple}


def _values(draws: dict[str, Array]) -> Json:
    return {name: number(each[0]) for name, each in draws.items()} | {"count": round(draws["count"][0])}


def _summary(draws: dict[str, Array]) -> Json:
    intervals = {name: interval(each) for name, each in draws.items() if name != "count"}
    return _values(draws) | {"intervals": intervals}


def _warnings(backtest: Backtest, rows: Array) -> Json:
    """A warning is the number of submissions that a dropout still made after the alert."""
    warnings = backtest.tested.about["remaining"].to_numpy()[rows[backtest.abandoned[rows]]]
    return {
        "median_warning": number(np.median(warnings)) if len(warnings) else None,
        "mean_warning": number(warnings.mean()) if len(warnings) else None,
    }
