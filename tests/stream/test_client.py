"""The Kafka client as every verb uses it."""

import asyncio
import contextlib
import random
import signal

import pytest
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException, KafkaConnectionError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest

from stream.kafka.assignor import Claim, assign_evenly
from stream.kafka.broker import Broker
from stream.kafka.reading import everything, reader
from stream.kafka.sender import Sender
from tests.kit.kafka import App, kafka_container


@pytest.fixture
def app(broker, tmp_path):
    return App(broker, None, tmp_path)


def test_a_reader_that_is_closed_at_once_does_not_cancel_its_caller(app):
    async def open_and_close():
        async with reader(Broker(app.broker), []):
            pass
        return "finished"

    assert Broker(app.broker).run(open_and_close()) == "finished"


@pytest.mark.parametrize("goes_on_s", [0, 3600])
def test_ctrl_c_ends_work_that_swallows_its_cancellation(app, monkeypatch, goes_on_s):
    monkeypatch.setattr("stream.kafka.broker._CLEAN_UP_S", 0.1)

    async def deaf():
        signal.raise_signal(signal.SIGINT)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(3600)
        await asyncio.sleep(goes_on_s)

    with pytest.raises(KeyboardInterrupt):
        Broker(app.broker).run(deaf())


def test_a_request_on_a_connection_that_has_just_died_gets_kafkas_own_error(app):
    broker = Broker(app.broker)

    async def ask_twice():
        async with broker.producer() as producer:
            node = producer.client.get_random_node()
            await producer.client.send(node, MetadataRequest([]))
            connection = await producer.client._get_conn(node)
            connection._writer.transport.abort()
            await asyncio.sleep(0)
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest([]))
            return await producer.client.send(node, MetadataRequest([]))

    assert broker.run(ask_twice()).brokers


def test_sequence_numbers_wrap_as_kafkas_do(app):
    app.create("events", 1)
    broker = Broker(app.broker)

    async def send_past_the_largest():
        async with broker.producer() as producer:
            producer._txn_manager._sequence_numbers[app.topic("events"), 0] = 2**31 - 3
            sender = Sender(producer)
            for _ in range(4):
                await sender.send(app.topic("events"), 0, [b"k"] * 2, [b"v"] * 2)
            await asyncio.wait_for(sender.flush(), 30)

    broker.run(send_past_the_largest())
    assert len(app.records("events")) == 8


def test_a_compressed_backlog_is_unpacked_a_little_at_a_time(app):
    app.create("events")
    app.send([(str(n), bytes(60_000)) for n in range(3000)], **{"compression.type": "zstd"})
    broker = Broker(app.broker)

    async def counts():
        return [len(records) async for _, records in everything(broker, app.topic("events"))]

    found = broker.run(counts())
    assert sum(found) == 3000
    assert max(found) * 60_000 < 40 * 2**20


def moves(before, after):
    return sum(len(set(held) - set(before.get(member, ()))) for member, held in after.items())


def test_only_the_partitions_that_must_move_do():
    chance, shares = random.Random(1), {}
    for generation, count in enumerate([24, 25, 24, *(chance.randint(1, 120) for _ in range(50))]):
        members = [*chance.sample(list(shares), min(count, len(shares))), *map(str, range(count))]
        members = list(dict.fromkeys(members))[:count]
        after = assign_evenly(
            range(96), {member: Claim(generation, shares.get(member, [])) for member in members}
        )
        sizes, had = (sorted(len(each.get(member, ())) for member in members) for each in (after, shares))
        assert sorted(number for held in after.values() for number in held) == list(range(96))
        assert sizes[-1] - sizes[0] <= 1
        assert moves(shares, after) == sum(max(due - held, 0) for due, held in zip(sizes, had, strict=True))
        assert generation != 1 or moves(shares, after) == 3
        shares = after


def test_a_stale_claim_loses_to_a_newer_one():
    assert assign_evenly([0, 1], {"woken": Claim(1, [0, 1]), "owner": Claim(2, [0])}) == {
        "owner": [0],
        "woken": [1],
    }


def test_the_container_publishes_the_port_that_its_broker_advertises(monkeypatch):
    monkeypatch.setattr("testcontainers.core.container.DockerClient", lambda **_: None)
    container, address = kafka_container()
    port = int(address.rpartition(":")[2])
    assert container.ports == {str(port): port}
    assert container.env["KAFKA_ADVERTISED_LISTENERS"] == f"PLAINTEXT://{address}"
    assert f"PLAINTEXT://:{port}," in container.env["KAFKA_LISTENERS"]


def test_a_fetch_is_read_up_to_the_batch_that_does_not_match_its_checksum():
    def batch(*values):
        builder = BatchBuilder(1000, 0, is_transactional=False)
        for value in values:
            builder.append(timestamp=0, key=None, value=value)
        return bytes(builder._build())

    fetch = fetcher.MemoryRecords(
        batch(b"one", b"two") + batch(b"three") + batch(b"four").replace(b"fo", b"to")
    )
    assert [record.value for _ in range(2) for record in fetch.next_batch()] == [b"one", b"two", b"three"]
    with pytest.raises(CorruptRecordException):
        fetch.next_batch()
