"""Seeded properties of the engine and the policy, over unruly traffic."""

import copy
import random
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest

from models.engine import policy, row
from models.engine.migration import is_readable
from models.engine.policy import Thresholds
from tests.kit.events import MINUTE, START, Offline, answer, end, erase, pick, scoring_state

LEVELS = Thresholds(0.4, 0.6, 0.8)
seeds = pytest.mark.parametrize("seed", range(12))


def unruly(seed, count=500, orderly=False):
    chance, minute, events = random.Random(seed), 0, []
    for number in range(count):
        minute += chance.choice([0, 0.1, 0.5, 1, 3] * 8 + [50, 700])
        when = (
            minute if orderly else chance.choice([minute] * 30 + [minute - 2, minute - 90, None, 4e7, -2e7])
        )
        learner = chance.choice(["ada", "bo", "çem"])
        session = chance.choice(["a", "b", "c", str(number)] + [None] * (when is not None))
        draw = chance.random()
        if draw < 0.005 and not orderly:
            events.append(erase(learner, minute))
        elif draw < 0.05:
            events.append(end(when, chance.choice(["completed", "abandoned"]), session, learner))
        else:
            facts = {"class_level": chance.random(), "completed": draw > 0.93, "phase": chance.randrange(6)}
            facts |= {"difficulty": chance.choice([None, -1e9, 0.5, 1e9])}
            events.append(answer(when, session, learner, chance.random() < 0.6, **facts))
        events[-1]["event_id"] = number
    return events


def batches(events, seed):
    chance, start = random.Random(seed), 0
    while start < len(events):
        size = chance.choice([1, 1, 2, 7, 60])
        yield events[start : start + size]
        start += size


def results(run):
    by_learner = lambda messages: sorted(messages, key=lambda message: message["learner_id"])  # noqa: E731
    return (
        run.scores,
        list(map(repr, run.features)),
        by_learner(run.alerts),
        by_learner(run.outcomes),
        run.rows,
    )


def fed(parts):
    run = Offline(thresholds=LEVELS)
    for part in parts:
        run.feed(*part)
    return run


@seeds
def test_batch_boundaries_change_nothing(seed):
    events = unruly(seed)
    whole = fed([events])
    assert whole.alerts
    assert all(map(is_readable, whole.rows.values()))
    assert results(fed(batches(events, seed))) == results(whole)


@seeds
def test_resends_change_nothing(seed):
    events, chance, noisy = unruly(seed, orderly=True), random.Random(seed), []
    for index, event in enumerate(events):
        recent = [e for e in events[max(index - 20, 0) : index + 1] if "type" not in e]
        noisy += [event, *chance.sample(recent, min(chance.choice([0, 0, 2]), len(recent)))]
    assert results(fed([noisy])) == results(fed([events]))


@seeds
def test_a_crash_anywhere_only_repeats_messages(seed):
    events, chance = unruly(seed), random.Random(seed)
    run, saved, done = Offline(thresholds=LEVELS), (0, {}, 0), 0
    while done < len(events):
        run.feed(*events[done : (done := done + chance.randint(1, 30))])
        if chance.random() < 0.4:
            saved = copy.deepcopy((done, run.rows, run.engine.erasure_counts))
        elif chance.random() < 0.4:
            done, run.rows, run.engine.erasure_counts[:] = copy.deepcopy(saved)
    whole = fed([events])
    assert run.rows == whole.rows
    assert len(run.scores) > len(whole.scores)
    for kind in ("scores", "alerts", "outcomes"):
        expected = {message["id"]: message for message in getattr(whole, kind)}
        assert len(expected) == len(getattr(whole, kind))
        assert all(expected[message["id"]] == message for message in getattr(run, kind))
        assert set(pick(getattr(run, kind), "id")) == expected.keys()


@seeds
def test_later_events_and_other_learners_never_change_a_score(seed):
    events = unruly(seed)
    first = fed([events[:200]])
    changed = fed([events[:200] + unruly(seed + 100)])
    assert repr(changed.features[: len(first.features)]) == repr(first.features)
    alone, together = fed([[e for e in events if e["learner_id"] == "ada"]]), fed([events])
    mine = [
        pair
        for pair in zip(together.scores, together.features, strict=True)
        if pair[0]["learner_id"] == "ada"
    ]
    assert repr(mine) == repr(list(zip(alone.scores, alone.features, strict=True)))


@seeds
def test_features_are_finite_or_missing(seed):
    assert not np.isinf([list(vars(features).values()) for features in fed([unruly(seed)]).features]).any()


@seeds
def test_sweeps_change_no_score_and_every_alert_is_cleared_once(seed):
    events, run = unruly(seed), Offline(thresholds=LEVELS)
    for index, part in enumerate(batches(events, seed)):
        run.feed(*part).sweep(2**61 if index % 3 == 0 else 0)
    undisturbed = fed([events]).sweep(2**61, 2**61)
    run.sweep(2**61, 2**61)
    assert results(run)[:2] == results(undisturbed)[:2]
    assert {k: scoring_state(v) for k, v in run.rows.items()} == {
        k: scoring_state(v) for k, v in undisturbed.rows.items()
    }
    for each in (run, undisturbed):
        sequences = defaultdict(str)
        for alert in each.alerts:
            sequences[alert["id"][:23]] += alert["type"][0]
        assert sequences
        assert all(types.replace("rec", "").replace("rc", "") == "" for types in sequences.values())


@seeds
def test_the_cooldown_and_the_cap_hold_across_a_learners_sessions(seed):
    raised = defaultdict(list)
    for alert in fed([unruly(seed, 1500, orderly=True)]).alerts:
        if alert["type"] == "raised":
            time = round(datetime.fromisoformat(alert["time"]).timestamp() * 1000)
            raised[alert["learner_id"]].append((time, alert["level"]))
    for alerts in raised.values():
        assert len(alerts) > 2 * row.ALERT_CAP
        for (earlier, was), (later, level) in pairwise(alerts):
            assert later - earlier >= policy.COOLDOWN_MS or (was, level) == ("elevated", "high")
        for index, (time, level) in enumerate(alerts):
            before = sum(time - earlier < policy.CAP_WINDOW_MS for earlier, _ in alerts[:index])
            assert before < row.ALERT_CAP - (level != "high")


def raised_in(*sessions):
    events = [answer(minute, str(n), class_level=risk) for n, (minute, risk) in enumerate(sessions)]
    alerts = Offline(thresholds=LEVELS).feed(*events).alerts
    return [int(alert["session_id"]) for alert in alerts if alert["type"] == "raised"]


def test_a_high_alert_overrides_the_cooldown_of_an_elevated_one_but_not_of_a_high_one():
    assert raised_in((0, 0.7), (1, 0.7), (2, 0.9), (3, 0.9)) == [0, 2]


def test_the_days_last_alert_is_kept_for_a_high_one():
    assert raised_in((0, 0.7), (60, 0.7), (120, 0.7), (180, 0.9), (240, 0.9)) == [0, 1, 3]


def risks(*values, **options):
    return Offline(thresholds=LEVELS, **options).feed(
        *(answer(i, class_level=v) for i, v in enumerate(values))
    )


def test_an_alert_escalates_and_recovers_only_well_below_its_threshold():
    run = risks(0.5, 0.65, 0.5, 0.7, 0.9, 0.95, 0.45, 0.3, 0.9)
    assert pick(run.alerts, "position", "type", "level", "cause") == [
        (2, "raised", "elevated", None),
        (5, "escalated", "high", None),
        (8, "cleared", "high", "recovered"),
    ]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (answer(2, completed=True), "completed"),
        (end(2, "abandoned"), "abandoned"),
        (answer(99), "abandoned"),
        (erase(), "erased"),
    ],
)
def test_an_alert_is_cleared_with_its_cause(last, cause):
    assert pick(risks(0.9).feed(last).alerts, "type", "cause") == [("raised", None), ("cleared", cause)]


def test_the_holdout_is_a_stable_share_that_gets_no_alert_but_is_recorded():
    events = [
        answer(minute, str(minute), f"l{n}", class_level=0.9) for minute in (0, 100) for n in range(2000)
    ]
    run = Offline(thresholds=LEVELS, holdout=0.1).feed(*events).sweep(START + 999 * MINUTE)
    held = {outcome["learner_id"] for outcome in run.outcomes if outcome["arm"] == "holdout"}
    assert 160 < len(held) < 240
    assert pick(run.outcomes, "arm").count("holdout") == 2 * len(held)
    assert set(pick(run.alerts, "learner_id")) == set(pick(events, "learner_id")) - held
    assert set(pick(run.outcomes, "alerted", "alerted_at")) == {(True, 1)}


def test_variants_split_the_treated_evenly_and_a_salt_draws_other_controls():
    events = [answer(0, learner=str(n), completed=True) for n in range(3000)]
    first, second = (
        Offline(holdout=0.1, variants=("a", "b"), salt=salt).feed(*events).outcomes for salt in (None, "may")
    )
    held = [{each["learner_id"] for each in trial if each["arm"] == "holdout"} for trial in (first, second)]
    assert len(held[0] & held[1]) < 60 < 250 < len(held[1])
    assert pick(first, "variant").count(None) == len(held[0])
    assert abs(pick(first, "variant").count("a") - pick(first, "variant").count("b")) < 200
    assert set(pick(second, "trial")) == {"may"}
