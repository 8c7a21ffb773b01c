"""The rows that `backfill` offers. Only a partition's owner may write its rows, so they wait in a topic."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from models.engine.migration import is_readable
from stream.kafka.broker import Broker
from stream.kafka.reading import reader, until

if TYPE_CHECKING:
    from stream.context import Context
    from stream.state.partition import Partition


_LOOK_EVERY_S = 0.5


class Offer(NamedTuple):
    partition: int
    rows: dict[bytes, bytes]
    end: int  # the offset after them


async def offers(broker: Broker, topic: str, offsets: Mapping[int, int]) -> AsyncIterator[Offer]:
    """Yield all that waits for these partitions, from these offsets on."""
    sources = [TopicPartition(topic, number) for number in offsets]
    async with reader(broker, sources) as consumer:
        ends = await consumer.end_offsets(sources)
        for source, end in ends.items():
            # An offset past the end is from a topic that was recreated. To take a row twice does no harm.
            consumer.seek(source, offsets[source.partition] if offsets[source.partition] <= end else 0)
        async for (_, number), records in until(consumer, ends):
            rows = {r.key: r.value for r in records if r.key and r.value and is_readable(r.value)}
            if records:
                yield Offer(number, rows, records[-1].offset + 1)
    for (_, number), end in ends.items():
        yield Offer(number, {}, end)


async def follow(
    context: Context, partitions: Mapping[int, Partition]
) -> AsyncIterator[tuple[Partition, Offer]]:
    """Yield what is offered to the worker's partitions, for as long as it runs."""
    while True:
        # The watchdog decides how long an outage may last.
        with suppress(KafkaError, TimeoutError):
            async with context.broker.consumer() as consumer:
                while True:
                    await asyncio.sleep(_LOOK_EVERY_S)
                    ours = {TopicPartition(context.topics.history, n): each for n, each in partitions.items()}
                    for source, end in (await consumer.end_offsets(list(ours))).items():
                        partition = ours[source]
                        if partition.working and partition.history_offset != end:
                            async for offer in offers(
                                context.broker, source.topic, {partition.number: partition.history_offset}
                            ):
                                yield partition, offer
        await asyncio.sleep(_LOOK_EVERY_S)
