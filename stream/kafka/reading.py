"""Reading a topic without joining a group, and so without disturbing anyone."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream.faustfix.records import Record
from stream.kafka.broker import PATIENCE_S, Broker
from stream.kafka.topics import require


async def partitions_of(broker: Broker, *topics: str) -> list[TopicPartition]:
    return [
        TopicPartition(topic, number) for topic in topics for number in range(await require(broker, topic))
    ]


@asynccontextmanager
async def reader(broker: Broker, partitions: Iterable[TopicPartition]) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a consumer at the beginning of these partitions."""
    async with broker.consumer(max_partition_fetch_bytes=4 * 2**20, fetch_max_bytes=8 * 2**20) as consumer:
        consumer.assign(list(partitions))
        yield consumer


async def until(
    consumer: AIOKafkaConsumer, ends: Mapping[TopicPartition, int]
) -> AsyncIterator[tuple[TopicPartition, list[Record]]]:
    """Yield the committed records before these offsets."""
    unfinished, moved_at = dict.fromkeys(ends, -1), time.monotonic()
    while True:
        for partition, before in list(unfinished.items()):
            async with asyncio.timeout(PATIENCE_S):
                unfinished[partition] = position = await consumer.position(partition)
            if position != before:
                moved_at = time.monotonic()
            if position >= ends[partition]:
                del unfinished[partition]
                consumer.pause(partition)
        if not unfinished:
            return
        if time.monotonic() - moved_at > PATIENCE_S:
            raise TimeoutError(f"the broker sent nothing for {PATIENCE_S} seconds")
        for partition, records in (await consumer.getmany(timeout_ms=50)).items():
            end = ends[partition]
            yield partition, records if records[-1].offset < end else [r for r in records if r.offset < end]


async def everything(broker: Broker, topic: str) -> AsyncIterator[tuple[TopicPartition, list[Record]]]:
    """Yield all that a topic holds now, each partition in order."""
    partitions = await partitions_of(broker, topic)
    async with reader(broker, partitions) as consumer:
        async for fetched in until(consumer, await consumer.end_offsets(partitions)):
            yield fetched


async def held_back(broker: Broker, topic: str) -> dict[int, int]:
    """Count, by partition, the records that nobody can read until some producer ends its transaction."""
    partitions = await partitions_of(broker, topic)
    async with broker.consumer() as strict, broker.consumer(isolation_level="read_uncommitted") as loose:
        # In this order, so that what is committed in between does not count.
        written, readable = await loose.end_offsets(partitions), await strict.end_offsets(partitions)
    return {p.partition: written[p] - readable[p] for p in partitions if written[p] > readable[p]}


async def members(broker: Broker, group: str) -> int | None:
    """Count a group's members. It is None for an unknown group, which is never asked for by name.

    That would make a new cluster create its offsets topic.
    """
    async with broker.admin() as admin:
        if group not in [name for name, *_ in await admin.list_consumer_groups()]:
            return None
        (response,) = await admin.describe_consumer_groups([group])
    return len(response.to_object()["groups"][0]["members"])


class Progress:
    """This tells how far a consumer group has come through a topic, as of its last commits."""

    def __init__(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        self._consumer, self._partitions = consumer, partitions

    async def offsets(self) -> list[tuple[int, int]]:
        """Return each partition's offset and its end, which counts what an open transaction holds back."""
        starts = await self._consumer.beginning_offsets(self._partitions)
        reached = [max(await self._consumer.committed(p) or 0, starts[p]) for p in self._partitions]
        ends = await self._consumer.end_offsets(self._partitions)
        return [(offset, max(ends[p], offset)) for offset, p in zip(reached, self._partitions, strict=True)]

    async def lag(self) -> int:
        return sum(end - reached for reached, end in await self.offsets())


@asynccontextmanager
async def progress(broker: Broker, group: str, topic: str) -> AsyncIterator[Progress]:
    partitions = await partitions_of(broker, topic)
    async with broker.consumer(group_id=group, isolation_level="read_uncommitted") as consumer:
        yield Progress(consumer, partitions)
