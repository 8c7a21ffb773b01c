"""A relay moves records between topics exactly once: what it sends and its position commit together."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import msgspec
from aiokafka import TopicPartition

from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.reading import reader, until
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics, prepare_positions
from stream.state.changelog import Fingerprint

# These are keys and values, by topic and partition.
Outbox = Mapping[tuple[str, int], list[tuple[bytes | None, bytes | None]]]


class Relay:
    """Kafka forgets a group's offsets after a week's silence, so the positions topic has them too."""

    def __init__(self, broker: Broker, positions: str, name: str, sender: Sender) -> None:
        self._broker, self._positions, self._name, self._sender = broker, positions, name, sender

    async def offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """Return where the last commit left off, for the partitions that it had read from."""
        async with self._broker.consumer(group_id=self._name) as consumer:
            known = {p: offset for p in partitions if (offset := await consumer.committed(p)) is not None}
        # The group's offsets count where it has them, since an operator may have moved them.
        if read := await self._records_before(known):
            await self.commit({}, read)
        if len(known) < len(partitions):
            stored = await self._stored()
            marks = {p: stored[self._key(p)] for p in partitions if p not in known and self._key(p) in stored}
            known |= await self._still_valid(marks)
        return known

    async def commit(self, outbox: Outbox, read: Mapping[TopicPartition, Record]) -> None:
        """Send the outbox, and note the last record that was read from each partition."""
        producer = self._sender.producer
        async with producer.transaction():
            for (topic, number), records in outbox.items():
                keys, values = zip(*records, strict=True)
                await self._sender.send(topic, number, keys, values)
            marks = [msgspec.json.encode(Fingerprint.of(record)) for record in read.values()]
            await self._sender.send(self._positions, 0, list(map(self._key, read)), marks)
            # aiokafka would commit a transaction of which some batch has failed.
            await self._sender.flush()
            offsets = {source: record.offset + 1 for source, record in read.items()}
            await producer.send_offsets_to_transaction(offsets, self._name)

    def _key(self, source: TopicPartition) -> bytes:
        return f"{self._name}/{source.partition}".encode()

    async def _stored(self) -> dict[bytes | None, Fingerprint]:
        where, latest = TopicPartition(self._positions, 0), dict[bytes | None, bytes | None]()
        # Another relay's open transaction hides what was committed after it, so we wait for its end.
        async with self._broker.consumer(isolation_level="read_uncommitted") as consumer:
            ends = await consumer.end_offsets([where])
        async with reader(self._broker, [where]) as consumer:
            async for _, records in until(consumer, ends):
                latest.update((record.key, record.value) for record in records)
        return {key: msgspec.json.decode(value, type=Fingerprint) for key, value in latest.items() if value}

    async def _still_valid(self, marks: dict[TopicPartition, Fingerprint]) -> dict[TopicPartition, int]:
        """Return the offsets after these records, except in a topic that was recreated since."""
        async with self._broker.consumer() as consumer:
            ends = await consumer.end_offsets(list(marks))
        offsets = {p: mark.offset + 1 for p, mark in marks.items() if mark.offset < ends[p]}
        found = await self._records_before(offsets)
        return {p: n for p, n in offsets.items() if p not in found or Fingerprint.of(found[p]) == marks[p]}

    async def _records_before(self, offsets: dict[TopicPartition, int]) -> dict[TopicPartition, Record]:
        """Return the record just before each offset, unless Kafka has deleted it."""
        async with reader(self._broker, offsets) as consumer:
            ends = await consumer.end_offsets(list(offsets))
            for source, offset in offsets.items():
                consumer.seek(source, max(min(offset, ends[source]) - 1, 0))
            ends = {source: min(offset, ends[source]) for source, offset in offsets.items()}
            return {source: records[-1] async for source, records in until(consumer, ends) if records}


@asynccontextmanager
async def relay(broker: Broker, topics: Topics, purpose: str) -> AsyncIterator[Relay]:
    """Starting one fences any other of that purpose, and aborts what it left unfinished."""
    await prepare_positions(broker, topics)
    name = f"{topics.app}.{purpose}"
    async with broker.producer(transactional_id=name) as producer:
        yield Relay(broker, topics.positions, name, Sender(producer))
