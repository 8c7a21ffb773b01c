import math

import pytest

from models.engine.catalog import BY_NAME, NAMES
from tests.kit.events import Offline, answer, end

FIELDS_NEEDED = {feature.needs for feature in BY_NAME.values()} - {None}
EVERYTHING = {
    **{"topic": "commas", "assignment_kind": "homework", "phase": "test", "item_id": "7", "difficulty": 1},
    **{"first_solution": True, "distracted": False, "retries": 1, "steps_left": -3, "class_level": 6},
    **{"years_registered": 1, "pending_tasks": 2, "is_student": True, "school_hours": True},
    "previous_break": False,
}


def last(*events):
    return vars(Offline().feed(*events).features[-1])


def holds(features, **expected):
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_a_sessions_answers_add_up_to_its_counts_and_rates():
    features = last(
        answer(0, correct=True, difficulty=0, first_solution=True, item_id="a"),
        answer(1, difficulty=0, retries=1, item_id="b"),
        answer(2, difficulty=math.log(3), retries=2, distracted=True, item_id="b"),
    )
    holds(features, position=3, successes=1, mistakes=2, first_solutions=1, retries=3, distracted=1)
    holds(features, difficulty=math.log(3) / 3, excess_errors=-0.5 + 0.5 + 0.25, item_run=2)
    holds(features, error_rate=2 / 3, recent_errors=2 / 3, wrong_streak=2, right_streak=0)


def test_pace_is_averaged_as_logarithms():
    features = last(*(answer(second / 60) for second in (0, 15, 18, 81)))
    holds(features, first_gap=15, shortest_gap=3, last_gap=63, longest_gap=63, session_seconds=81)
    holds(features, typical_gap=15, pace_change=4, rapid_share=1 / 3, gap_spread=4 ** math.sqrt(2 / 3))


def history(last_minutes=(8, 9, 10), **more):
    finished = [answer(0, "a", **more), answer(1, "a", correct=True, completed=True, **more)]
    left = [*(answer(minute, "b", **more) for minute in (2, 3, 4, 5)), end(5, "abandoned", "b")]
    return [*finished, *left, answer(6, "c", **more), *(answer(m, "d", **more) for m in last_minutes)]


def test_history_holds_the_sessions_before():
    features = last(*history())
    holds(features, earlier_sessions=2, earlier_unfinished=1, unfinished_rate=0.5, unfinished_run=1)
    holds(features, open_sessions=1, left_rate=2 / 3, visit_sessions=4, visit_seconds=600, pause=120)
    holds(features, usual_length=3, usual_finished_length=2, usual_unfinished_length=4, longest_length=4)
    holds(features, length_against_usual=1, length_against_longest=0.75, usual_seconds=120, usual_gap=60)
    holds(features, usual_error_rate=6 / 7, errors_against_usual=1 / 7, pace_against_usual=1)


@pytest.mark.parametrize("field", sorted(FIELDS_NEEDED - {"session_id", "previous_break"}))
def test_exactly_the_features_that_rest_on_a_field_are_missing_without_it(field):
    features = last(*(event | {field: None} for event in history((8, 9, 10, 11), **EVERYTHING)))
    assert {name for name in NAMES if math.isnan(features[name])} == {
        name for name in NAMES if BY_NAME[name].needs == field
    }
