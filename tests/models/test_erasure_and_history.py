"""Nothing from before an erasure counts again, and nothing that a backfill has counted."""

import pytest

from models.engine.erasure import alias, erasure_key
from models.engine.history import erasure_in, merged
from models.engine.policy import Thresholds
from models.schema.table import to_frame
from models.scoring.offline import history_rows
from tests.kit.events import MINUTE, START, Offline, answer, batch_of, erase, pick

LATER = START + 10_000 * MINUTE


def test_an_erasure_leaves_only_a_time_and_hashes_under_a_hashed_key():
    run = Offline().feed(answer(0, "secret", topic="secret", context={"label": "secret"}), erase(minute=5))
    ((key, left),) = run.rows.items()
    assert key == erasure_key(b"ada") and b"ada" not in key and b"secret" not in left
    assert erasure_in(key, left) == (alias(b"ada"), START + 5 * MINUTE)
    assert run.sweep(0, unseen_since=1).rows == {}


@pytest.mark.parametrize("old", [answer(1), answer(None, event_id="a"), answer(600, event_id="a")])
def test_an_old_event_does_not_bring_an_erased_learner_back(old):
    run = Offline().feed(answer(0, event_id="a")).feed(erase(), now=START + 5 * MINUTE).feed(old)
    assert len(run.scores) == 1 and b"ada" not in run.rows


def test_an_erasure_holds_against_history_that_comes_only_after_it():
    assert not Offline().feed(erase(minute=5)).feed(answer(0), answer(1)).scores


def test_a_learner_who_returns_starts_afresh_and_neither_old_events_nor_the_resent_erasure_count():
    run = (
        Offline().feed(answer(0), erase(minute=5)).feed(answer(6)).feed(answer(1), erase(minute=5), answer(7))
    )
    assert pick(run.scores, "sitting", "position") == [(1, 1), (1, 1), (1, 2)]
    assert len(set(pick(run.scores, "id"))) == 3 and list(run.rows) == [b"ada"]


def test_an_erasure_dated_in_the_future_bars_nobody_beyond_its_arrival():
    assert Offline().feed(erase(minute=10**6), now=START).feed(answer(1)).scores


def backfilled(*events):
    return history_rows([to_frame(batch_of(events))], LATER)


@pytest.mark.parametrize("with_ids", [False, True])
def test_after_a_backfill_an_overlap_is_dropped_and_the_rest_scores_as_in_one_run(with_ids):
    events = [answer(7 * n, str(n // 5), event_id=n if with_ids else None) for n in range(120)]
    run = Offline()
    run.rows = backfilled(*events[:100])
    assert not run.sweep(2**61, 2**61).outcomes
    assert run.feed(*events[10:]).scores == Offline().feed(*events).scores[100:]
    assert {outcome["session_id"] for outcome in run.outcomes} <= {"20", "21", "22", "23"}


def test_a_held_out_learner_gets_no_alert_in_a_session_that_a_backfill_left_open():
    run = Offline(thresholds=Thresholds(0.1, 0.5, 0.8), holdout=1.0)
    run.rows = backfilled(answer(0))
    run.feed(answer(1, class_level=0.9), answer(2, completed=True))
    assert (run.alerts, pick(run.outcomes, "arm", "alerted", "live")) == ([], [("holdout", True, False)])


def test_history_replaces_only_a_row_that_it_has_all_of():
    live = Offline().feed(answer(5), answer(6)).rows
    assert merged(live, backfilled(*map(answer, range(5)))) == {}
    assert merged(live, whole := backfilled(*map(answer, range(7)))) == whole
    assert merged(whole, whole) == {}


def test_history_honours_an_erasure_in_the_table_and_brings_its_own():
    erased, live = Offline().feed(erase(minute=5)).rows, Offline().feed(answer(0)).rows
    assert merged(erased, backfilled(answer(0), answer(9))) == {}
    assert list(merged(erased, backfilled(answer(0), erase(minute=5), answer(9)))) == [b"ada"]
    assert merged(live, offered := backfilled(erase(alias(b"ada"), 5))) == offered | {b"ada": b""}
