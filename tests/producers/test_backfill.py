"""`backfill` on Apache Kafka: from a log, from another app, and into more partitions."""

import polars as pl
import pytest

from models.errors import StopoutError
from models.schema.fields import Field
from models.training.bundling import fit_bundle
from models.training.examples import examples
from producers.files import read_log
from tests.kit.events import answer, as_events, erase, pick
from tests.kit.kafka import App, eventually
from tests.kit.training import LATER, planted_log, quick_model
from tests.kit.verbs import call, run, saved

COMPARED = ("id", "learner_id", "sitting", "position", "risk")


@pytest.fixture
def other(app):
    made = App(app.broker, app.model, app.folder)
    yield made
    made.close()


@pytest.fixture(scope="module")
def log(simulated):
    return pl.concat(read_log(simulated).batches())


def offline(app, log, first):
    """Return what `stopout score` gives for the whole log, for its events from `first` on."""
    log.write_parquet(whole := app.folder / "whole.parquet")
    run("score", whole, "--model", app.model, "-o", app.folder / "scores.parquet")
    scores = pl.read_parquet(app.folder / "scores.parquet")
    return sorted(
        scores.filter(pl.col("event_id").is_in(log["event_id"][first:].implode())).select(COMPARED).rows()
    )


def live(*apps):
    return sorted(row for app in apps for row in pick(app.read("scores"), *COMPARED))


def work(app, *flags):
    worker = app.worker(*flags).ready()
    app.drain()
    assert worker.stop() == 0


@pytest.mark.parametrize("partitioner", ["murmur2", "consistent"])
def test_scores_after_a_backfill_and_a_growth_are_those_of_the_whole_log(app, log, partitioner):
    first, second, events = len(log) // 2, 3 * len(log) // 4, as_events(log)
    history = saved(app, events[:first])
    assert (
        call(app, "backfill", history, "--partitions", 2)["installed"] == log["learner_id"][:first].n_unique()
    )
    offered = len(app.records("history"))
    assert call(app, "backfill", history)["installed"] == 0
    assert len(app.records("history")) == offered

    app.send(events[first - 1000 : second], partitioner=partitioner)
    grow = "backfill", "--from-app", app.name, "--partitions", 4
    with pytest.raises(StopoutError, match="are unread"):
        call(app, *grow)
    worker = app.worker().ready()
    app.drain()
    assert worker.metric("stopout_duplicates_total") == 1000
    with pytest.raises(StopoutError, match="Stop them first"):
        call(app, *grow)
    worker.stop()
    assert call(app, *grow) == call(app, *grow)
    assert {app.partitions(kind) for kind in ("events", "changelog", "history", "risk")} == {4}

    app.send(events[second:], partitioner=partitioner)
    work(app)
    assert live(app) == offline(app, log, first)
    sessions = set(log[first:].select("learner_id", "session_id").rows())
    assert set(pick(app.read("outcomes") + app.read("risk"), "learner_id", "session_id")) <= sessions
    assert call(app, "backfill", history)["installed"] == 0


def test_scores_after_a_backfill_with_own_fields_are_those_of_the_whole_log(app):
    def planted(learners, seed):
        # Learners on a phone leave, and only their session's mean `lag` shows well who they are.
        log = planted_log(learners, seed, hint=1, device=3)
        lag = pl.col("lag") + 15 * (pl.col("device") == "phone")
        return log.with_columns(lag, event_id=pl.int_range(pl.len()).cast(pl.String))

    own_fields = Field("hint", "flag"), Field("lag", "number"), Field("colour", "label")
    bundle = fit_bundle(quick_model(), examples([planted(500, 0)], LATER, own_fields=own_fields))
    app.model = app.folder / "own.stopout"
    bundle.save(app.model)
    log = planted(100, 1)
    # The cut falls inside the learners' second sessions, whose totals of the own fields must carry over.
    first, events = 3 * len(log) // 4, as_events(log)
    call(app, "backfill", saved(app, events[:first]), "--model", app.model, "--partitions", 2)
    app.send(events[first:])
    work(app)
    assert live(app) == offline(app, log, first)


def test_no_feature_is_labelled_as_ageing_once_the_app_has_history(app):
    def labels(worker):
        return {sample.labels["ageing"] for sample in worker.samples("stopout_drift_psi")}

    def hear_a_crowd(worker, minute):
        app.send([answer(minute, learner=n) for n in range(1500)])
        app.drain()
        return worker

    worker = hear_a_crowd(app.worker().ready(), 0)
    assert labels(worker) == {"true", "false"}
    assert call(app, "backfill", saved(app, [answer(0, learner="veteran")]))["confirmed"]
    assert labels(worker) == {"false"}
    worker.stop()
    assert labels(hear_a_crowd(app.worker().ready(), 1)) == {"false"}


def test_running_workers_take_history_but_keep_newer_rows_and_erasures(app):
    worker = app.worker(sabotage={"quiet_s": 0}).ready()
    app.send([answer(500, "new", learner) for learner in ("newer", "gone")])
    call(app, "erase", "gone")
    history = [
        answer(n, "old", learner) for n in range(3) for learner in ("newer", "gone", "veteran", "left")
    ]
    done = call(app, "backfill", saved(app, [*history, erase("left", 10)]))
    assert done.items() >= {"learners": 2, "installed": 1, "erased": 3, "confirmed": True}.items()
    assert {key for key in app.rows() if key.isascii()} == {b"newer", b"veteran"}
    assert not any(record.key() in (b"gone", b"left") for record in app.records("history"))

    app.send([answer(1, "old", "left"), answer(501, "new", "newer"), answer(501, "new", "veteran")])
    app.drain()
    assert sorted(pick(app.read("scores"), "learner_id", "sitting", "position")) == [
        ("gone", 1, 1),
        ("newer", 1, 1),
        ("newer", 1, 2),
        ("veteran", 2, 1),
    ]
    assert "old" not in pick(app.read("outcomes"), "session_id")
    assert worker.alive


def test_a_shadow_and_a_successor_go_on_where_the_app_was(app, other, log):
    first, events = len(log) // 2, as_events(log)
    app.create("events", 2)
    app.send([*events[:first], answer(0, learner="gone")])
    worker = app.worker().ready()
    call(app, "erase", "gone")
    assert call(other, "backfill", "--from-app", app.name)["input_topic"] == app.topic("events")
    worker.stop()
    with pytest.raises(StopoutError, match="scored events of its own"):
        call(app, "backfill", "--from-app", other.name)

    successor = App(app.broker, app.model, app.folder)
    assert call(successor, "backfill", "--from-app", app.name, "--partitions", 5)["partitions"] == 5
    try:
        for each in (app, successor):
            each.send([*events[first:], answer(0, learner="gone")])
        shadow = other.worker("--input-topic", app.topic("events")).ready()
        work(successor)
        eventually(lambda: shadow.metric("stopout_events_total") > len(log) - first)
        shadow.stop()
    finally:
        successor.close()
    assert live(other) == live(successor) == offline(app, log, first)


def test_a_partitioner_that_nothing_shows_must_be_named_to_grow(app):
    history = saved(app, [answer(0, learner=n) for n in range(50)])
    call(app, "backfill", history, "--partitions", 1)
    grow = "backfill", "--from-app", app.name, "--partitions", 3
    with pytest.raises(StopoutError, match="--partitioner"):
        call(app, *grow)
    assert app.partitions("events") == 1
    assert call(app, *grow, "--partitioner", "fnv1a")["rows"] == 50
    app.send([answer(1, learner=n) for n in range(50)], partitioner="fnv1a")
    stored = {(r.key(), r.partition()): r.value() for r in app.records("changelog") if r.key()}
    assert set(filter(stored.get, stored)) == {(r.key(), r.partition()) for r in app.records("events")}
    with pytest.raises(StopoutError, match="cannot take any away"):
        call(app, "backfill", "--from-app", app.name, "--partitions", 2)
    with pytest.raises(StopoutError, match="no rows to copy"):
        call(app, "backfill", "--from-app", f"{app.name}-typo")
