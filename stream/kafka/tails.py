"""Reads the end of a topic, which is often enough to tell how things stand."""

from collections import defaultdict

from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.reading import partitions_of, reader, until

_MOST_BYTES = 64 * 2**20


async def latest(broker: Broker, topic: str, count: int) -> dict[int, list[Record]]:
    """Return about so many records, evenly from the ends of the partitions, or fewer if they are large."""
    partitions, found = await partitions_of(broker, topic), defaultdict[int, list[Record]](list)
    async with reader(broker, partitions) as consumer:
        starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        while True:
            found.clear()
            for partition in partitions:
                start = ends[partition] - count // len(partitions) - 1
                consumer.seek(partition, max(start, starts[partition]))
            consumer.resume(*partitions)
            size = 0
            async for partition, records in until(consumer, ends):
                found[partition.partition] += records
                size += sum(len(record.value or b"") for record in records)
                if size > _MOST_BYTES and count:
                    break
            else:
                return found
            count = min(sum(map(len, found.values())), count) // 2
