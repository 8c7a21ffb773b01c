"""A platform that has sent with its own Kafka client moves to the gateway or the bridge."""

import json

import pytest

from producers.survey.partitioner import partitioner_in_use
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics
from tests.kit.events import answer
from tests.kit.gateway import Gateway
from tests.kit.kafka import eventually

LEARNERS = [f"kid-{number}" for number in range(30)]


def test_learners_keep_their_rows_when_the_gateway_and_the_bridge_take_over_from_librdkafka(app):
    app.worker().ready()
    app.send([answer(0, learner=each) for each in LEARNERS], partitioner="consistent")
    app.drain()
    assert Gateway(app).post([answer(1, learner=each) for each in LEARNERS]).ok
    app.create("raw", 1)
    app.send([("", json.dumps(answer(2, learner=each))) for each in LEARNERS], "raw")
    app.start("bridge", "--from", app.topic("raw"))
    scores = eventually(lambda: len(found := app.read("scores")) == 90 and found)
    assert sorted(score["position"] for score in scores) == [1] * 30 + [2] * 30 + [3] * 30


@pytest.mark.parametrize(("theirs", "ours"), [("consistent", "crc32"), ("fnv1a", "fnv1a"), (None, "murmur2")])
def test_the_rows_show_the_partitioner_behind_many_markers_and_after_they_have_moved(app, theirs, ours):
    app.create("changelog")
    for value in (b"row", None):
        app.send([(each, value) for each in LEARNERS], "changelog", partition=3)
    if theirs:
        app.send([(each, b"row") for each in LEARNERS], "changelog", partitioner=theirs)
    for number in range(4):
        app.send([("", b"marker")] * 3000, "changelog", partition=number)
    broker = Broker(app.broker)
    assert broker.run(partitioner_in_use(broker, Topics(app.name))) == ours
