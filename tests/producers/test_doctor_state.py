"""The doctor's findings about history, erasure, own fields and what holds events back."""

import asyncio
import json
import time

import msgspec
import pytest

from models.bundle import Bundle
from models.schema.fields import Field
from stopout.admin.doctor import examine, traffic
from stream.kafka import tails
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics, prepare
from tests.kit.events import answer
from tests.kit.kafka import eventually
from tests.kit.verbs import call, saved


@pytest.fixture
def app(app):
    asyncio.run(prepare(Broker(app.broker), Topics(app.name), 1))
    return app


def finding(app, check, model=None):
    found = asyncio.run(examine(Broker(app.broker), Topics(app.name), model))
    return "\n".join(" | ".join(filter(None, each[1:])) for each in found if each.check == check)


def test_history_is_missed_until_a_backfill_and_stopped_workers_leave_an_erasure_unfinished(app):
    assert finding(app, "history", app.model).startswith("warning | the model reads")
    call(app, "backfill", saved(app, [answer(0)]))
    assert finding(app, "history", app.model).startswith("ok")
    assert finding(app, "erasure").startswith("ok")

    worker = app.worker().ready()
    needed_until = call(app, "erase", "ada")["workers_needed_until"]
    assert finding(app, "erasure").startswith("ok")
    worker.stop()
    assert finding(app, "erasure").startswith("problem | a deleted row is still in")
    assert needed_until[:10] in finding(app, "erasure")
    assert finding(app, "history", app.model).startswith("ok")


def test_the_time_that_erasure_takes_is_the_cluster_s(app):
    assert "disks within 2 days, and the learner's events and messages within 91 days" in finding(
        app, "retention"
    )
    app.configure("changelog", max_compaction_lag_ms=7 * 86_400_000)
    eventually(lambda: "disks within 8 days" in finding(app, "retention"), 20)
    assert "Set max.compaction.lag.ms=86400000" in finding(app, "retention")


def test_one_slow_clock_among_many_is_found(app):
    now = 1000 * time.time()
    app.send([answer(0, learner=n, time=now - 3_600_000 * (n == 7)) for n in range(100)])
    assert "1 of 100 learners are dated 60 minutes before" in finding(app, "clock")


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (b"\0\0\0\0\7" + json.dumps(answer(0)).encode(), "Schema Registry prefix"),
        (json.dumps({"schema": {}, "payload": answer(0)}), "envelope"),
    ],
)
def test_a_wrapped_event_points_to_the_bridge(app, value, named):
    app.send([("ada", value)])
    assert named in finding(app, "events")
    assert "stopout bridge" in finding(app, "events")


def test_own_fields_that_are_absent_or_of_the_wrong_type_are_named(app, monkeypatch):
    own = Field("hint_used", "flag"), Field("mode", "label")
    bundle = msgspec.structs.replace(Bundle.load(app.model), own_fields=own, fields=("hint_used", "mode"))
    monkeypatch.setattr(Bundle, "load", lambda _: bundle)
    app.send([*(answer(n, hint_used=True) for n in range(300)), answer(0, hint_used="yes")])
    assert "invalid `hint_used` (1)" in finding(app, "events", app.model)
    assert finding(app, "fields", app.model).startswith("problem | the model reads mode, which none")


def test_records_behind_an_open_transaction_are_counted(app, monkeypatch):
    monkeypatch.setattr("stopout.admin.doctor.workers._TRANSACTION_S", 0.1)
    app.worker().ready()
    platform = app.producer(**{"transactional.id": app.name})
    platform.init_transactions()
    platform.begin_transaction()
    platform.produce(app.topic("events"), json.dumps(answer(0)), "ada")
    platform.flush()
    app.send([answer(n) for n in range(5000)])
    assert "open transaction holds back 5,001" in finding(app, "lag")
    platform.commit_transaction()


def test_the_sample_of_large_events_is_the_latest_that_fit(app, monkeypatch):
    monkeypatch.setattr(tails, "_MOST_BYTES", 2_000_000)
    app.send([answer(n, essay="x" * 60_000) for n in range(600)], **{"compression.type": "zstd"})
    (records,) = asyncio.run(tails.latest(Broker(app.broker), app.topic("events"), traffic.RECORDS)).values()
    assert 10 < len(records) <= 33
    assert records[-1].offset == 599
