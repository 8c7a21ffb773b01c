"""The bridge on Apache Kafka."""

import json
import signal
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from models.errors import StopoutError
from models.schema.table import to_frame
from producers.files import read_log
from producers.registry import Registry, Unavailable, Undecodable
from producers.standards import learner_hash
from stopout.flags.mapping import LogFlags
from tests.kit.events import batch_of, pick
from tests.kit.kafka import eventually
from tests.kit.registry import schema_registry

KEY = {"STOPOUT_HASH_KEY": "k" * 32}
TIME = datetime(2026, 3, 2, 9, tzinfo=UTC)
MAPPING = """
record = "after"
where = "op = 'c'"
feature = ["hints:number"]
[map]
learner_id = "user"
time = "at"
correct = "points >= 0.5"
context.class = "'7b'"
"""
AVRO_ROW = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "user", "type": "long"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "points", "type": {"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 2}},
        {"name": "hints", "type": "int"},
    ],
}
AVRO = {
    "type": "record",
    "name": "Change",
    "fields": [{"name": "op", "type": "string"}, {"name": "after", "type": ["null", "Row"]}],
}
PROTOBUF = """
name: "change.proto" package: "school" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Row"
  field { name: "user" number: 1 type: TYPE_INT64 }
  field { name: "at" number: 2 type_name: ".google.protobuf.Timestamp" }
  field { name: "points" number: 3 type: TYPE_DOUBLE }
  field { name: "hints" number: 4 type: TYPE_INT32 } }
message_type { name: "Change"
  field { name: "op" number: 1 type: TYPE_STRING }
  field { name: "after" number: 2 type_name: ".school.Row" } }
"""


def change(user, op="c"):
    return {"op": op, "after": {"user": user, "at": TIME, "points": Decimal(0), "hints": 0}}


@pytest.fixture
def registry(tmp_path):
    """A registry, whose `framed` holds a change by learner 1 in Avro, by 2 in Protobuf and by 3 in JSON."""
    with schema_registry(tmp_path) as server:
        client = SchemaRegistryClient(server.settings)
        conf = {"subject.name.strategy": topic_subject_name_strategy}
        client.register_schema("row", Schema(json.dumps(AVRO_ROW)))
        avro = AvroSerializer(
            client, Schema(json.dumps(AVRO), "AVRO", [SchemaReference("Row", "row", 1)]), conf=conf
        )
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
        pool.Add(text_format.Parse(PROTOBUF, descriptor_pb2.FileDescriptorProto()))
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName("school.Change"))
        protobuf = ProtobufSerializer(message, client, conf)
        number = client.register_schema("json", Schema("{}", "JSON"))
        server.framed = [
            avro(change(1), SerializationContext("avro", "value")),
            protobuf(message(op="c", after={"user": 2, "at": TIME}), SerializationContext("proto", "value")),
            number.to_bytes(5) + json.dumps(change(3), default=str).encode(),
        ]
        yield server


def test_a_bad_record_is_told_from_a_registry_that_is_down_or_refuses(registry):
    reader, avro = Registry(registry.settings), registry.framed[0]
    for value, cause in ((99).to_bytes(5) + b"x", "does not have"), (avro[:-4], "does not fit"):
        with pytest.raises(Undecodable, match=cause):
            reader.to_json(value)
    with pytest.raises(StopoutError, match="refused the login"):
        Registry(registry.settings | {"basic.auth.user.info": "bridge:wrong"}).to_json(avro)
    with pytest.raises(Unavailable, match=r"(?i)certificate"):
        Registry({"url": registry.settings["url"]}).to_json(avro)
    registry.is_down = True
    assert json.loads(reader.to_json(avro))["after"]["user"] == 1
    with pytest.raises(Unavailable, match="503"):
        reader.to_json(registry.framed[1])


def test_one_mapping_gives_the_same_events_from_a_topic_of_any_format_as_from_a_file(app, registry, tmp_path):
    (mapping := tmp_path / "mapping.toml").write_text(MAPPING)
    changes = [json.dumps(each, default=str) for each in (*map(change, (1, 2, 3, 4)), change(5, "u"))]
    (tmp_path / "changes.jsonl").write_text("\n".join(changes))
    batch = json.dumps([change(None)] * 24, default=str)
    app.create("raw", 1)
    app.send([('{"id": 1}', value) for value in (*registry.framed, *changes[3:], None, batch)], "raw")
    flags = "bridge", "--from", app.topic("raw"), "--mapping", mapping, "--json"
    assert "--schema-registry" in app.run(*flags, status=1).log

    registry.is_down = True
    flags += "--schema-registry", registry.settings["url"], "--registry-username", "bridge"
    flags += "--registry-tls-ca", registry.settings["ssl.ca.location"]
    bridge = app.start(*flags, env={"STOPOUT_REGISTRY_PASSWORD": "open sesame"})
    eventually(lambda: "waiting for the Schema Registry" in bridge.log)
    registry.is_down = False
    (rejected,) = eventually(lambda: app.read("rejected"))
    assert bridge.stop() == 0

    assert rejected["reason"].startswith("24 records of this message are invalid")
    skipped = {"skipped left out by --where": 1, "skipped without a value": 1}
    assert json.loads(bridge.out) == {"messages": 7, "events": 4, "rejected": 24, **skipped}
    events = sorted(app.read("events"), key=lambda event: event["learner_id"])
    assert pick(events, "correct", "hints", "context") == [(False, 0, {"class": "7b"})] * 4
    from_file = pl.concat(read_log(tmp_path / "changes.jsonl", LogFlags(mapping).options()).batches())
    fields = "learner_id", "time", "correct"
    assert to_frame(batch_of(events)).select(fields).equals(from_file.select(fields))


def statement(learner):
    return {
        "actor": {"mbox": f"mailto:{learner}@example.org"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": "https://example.org/question/1"},
        "result": {"success": False},
    }


def test_the_bridge_loses_and_doubles_nothing_across_crashes_and_names_nobody(app):
    app.create("raw", 2)
    flags = "bridge", "--from", app.topic("raw")
    messages = [(None, json.dumps([statement(f"child{n % 5}")] * 2)) for n in range(1000)]
    messages += [
        (None, b'{"actor": "child0@example.org"'),
        (None, json.dumps(statement("child0") | {"verb": {"id": "x:viewed"}, "result": {}})),
    ]
    app.send(messages[:1], "raw")
    assert "secret key" in app.run(*flags, status=1).log
    for step, part in (("before_commit", messages[1:500]), ("after_commit", messages[500:])):
        app.send(part, "raw")
        assert app.start(*flags, env=KEY, sabotage={"kill_at": step}).wait() == -signal.SIGKILL
    bridge = app.start(*flags, env=KEY)
    eventually(
        lambda: "bridging" in bridge.log and len(app.records("events")) >= 2000 and app.read("rejected")
    )
    assert bridge.stop() == 0

    events = app.read("events")
    assert len(events) == len(set(pick(events, "event_id"))) == 2000
    assert pick(app.read("rejected"), "topic", "value") == [(app.topic("raw"), None)]
    assert not any(b"child" in record.value() + record.key() for record in app.records("events"))
    app.worker()
    app.drain()
    assert len(app.read("scores")) == 2000
    assert json.loads(app.run("erase", "child0@example.org", "--json", env=KEY).out)["confirmed"]
    hashes = [learner_hash(b"k" * 32, f"child{n}@example.org").encode() for n in range(5)]
    assert [each in app.rows() for each in hashes] == [False, True, True, True, True]
