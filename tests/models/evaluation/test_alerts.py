from dataclasses import replace

import numpy as np
import pytest

from models.engine.features import F
from models.evaluation.alerts import alerts
from models.evaluation.headline import headline
from tests.kit.backtests import backtest_of

SESSIONS, LENGTH = 1000, 6
SESSION, REMAINING = np.arange(SESSIONS).repeat(LENGTH), np.tile(np.arange(LENGTH)[::-1], SESSIONS)
DROPOUT = SESSION % 5 < 2


def measured(risks, streaks=0):
    backtest = backtest_of(DROPOUT, risks, SESSION, remaining=REMAINING)
    backtest.tested.features[:, F.wrong_streak] = streaks
    found = alerts(backtest)
    return found, list(headline({"alerts": found, "sessions": SESSIONS, "dropouts": 400}))


def figures(way):
    return [way[key] for key in ("count", "precision", "in_time", "caught")]


def test_alerts_obey_the_cooldown_and_count_the_submissions_of_warning():
    rows = [
        # session, minute, risk, dropout, remaining
        (0, 0, 0.1, True, 3),
        (0, 1, 0.7, True, 2),
        (0, 2, 0.8, True, 1),
        (1, 4, 0.8, True, 0),  # within the cooldown
        (2, 60, 0.8, False, 1),
        (3, 120, 0.1, False, 1),
    ]
    session, at, risks, y, remaining = map(np.array, zip(*rows, strict=True))
    backtest = backtest_of(y, risks, 0 * session, session=session, clock=at * 60_000, remaining=remaining)
    served = alerts(backtest)["served"]
    assert figures(served) == [2, 0.5, 0.5, 0.5]
    assert (served["alerts_per_100"], served["median_warning"]) == (50, 2)


@pytest.mark.parametrize(("more_answers", "in_time"), [(2, 1), (3, 0)])
def test_an_alert_is_in_time_with_at_most_two_more_answers(more_answers, in_time):
    found, _ = measured(0.7 * (DROPOUT & (more_answers >= REMAINING)))
    assert figures(found["served"]) == [400, 1, in_time, 1]


def test_the_policy_goes_by_the_urgency_and_not_by_the_risk():
    backtest = backtest_of(DROPOUT, 0.7 * DROPOUT, SESSION, remaining=REMAINING)
    urgent = backtest.predicted._replace(urgency=backtest.predicted.risk * (REMAINING == 0))
    assert alerts(backtest)["served"]["in_time"] == 0
    assert alerts(replace(backtest, predicted=urgent))["served"]["in_time"] == 1


def test_random_picking_is_right_at_the_dropout_rate_and_catches_its_budget():
    found, _ = measured(0.7 * (SESSION < 100))
    assert figures(found["baselines"]["random"]) == [100, 0.4, 0.2, 0.1]


def test_the_rule_meets_the_budget_between_two_limits():
    # 50 dropouts reach 6 wrong in a row, on their last answer. 200 finishers reach 5.
    longest = np.select([DROPOUT & (SESSION < 125), SESSION % 5 == 4], [6, 5])
    found, _ = measured(0.7 * (SESSION < 100), np.maximum(longest - REMAINING, 0))
    assert figures(found["baselines"]["wrong_streak"]) == [100, 0.5, 0.5, 50 / 400]


def test_alerts_that_know_nothing_nearly_always_get_a_warning():
    noises = (np.random.default_rng(seed).random((2, len(SESSION))) for seed in range(20))
    verdicts = [
        each for risks, streaks in noises for each in measured(0.51 * risks, streaks * 100 // 1)[1][1:]
    ]
    assert sum(warning for warning, _ in verdicts) >= 36
    assert sum("no better than" in text for _, text in verdicts) >= 34


def test_good_alerts_are_warned_of_only_where_the_rule_does_as_well():
    telling = DROPOUT & (REMAINING == 1) & (SESSION < 250)
    _, said = measured(0.7 * telling, 3 * telling)
    assert [warning for warning, _ in said] == [False, False, True]
    assert "100 of 1,000 sessions" in said[0][1]


def test_alerts_that_are_right_but_far_too_early_get_a_warning():
    _, said = measured(0.7 * DROPOUT)
    assert said[1][0]
    assert "partly worse than random picking: 100% are right against 40%, and 0% are in time" in said[1][1]


def test_a_model_that_alerts_nobody_says_so():
    found, said = measured(np.zeros(len(SESSION)))
    assert figures(found["baselines"]["wrong_streak"]) == [0, None, None, 0]
    assert said == [
        (True, "At its budget the model alerts no session, so it is no better than having no alerts.")
    ]
