"""The bridge reads and commits here. Every record of a source is converted and passed on once, in order."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

from aiokafka import TopicPartition

from models.errors import StopoutError
from producers.ordering import Converted, Merger
from producers.partitioners import Partitioner, partitions_for
from producers.relay import Relay, relay
from producers.survey.partitioner import partitioner_in_use
from stream.faustfix.consumer import Consumer
from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.reading import partitions_of, reader
from stream.kafka.topics import Topics, prepare, require

log = logging.getLogger(__name__)

# It returns one result for each record, in their order. It may return fewer once the bridge is stopping.
Convert = Callable[[TopicPartition, list[Record]], Awaitable[list[Converted]]]

_REPORT_EVERY_S = 60
_RECORDS_AT_ONCE = 5000


async def forward(
    broker: Broker, source: str, topics: Topics, convert: Convert, stop: asyncio.Event, counts: Counter[str]
) -> None:
    """Run until `stop`, and add the `messages`, `events` and `rejected` that were committed to `counts`."""
    if source in (topics.events, topics.positions, *topics.written):
        raise StopoutError(f"--from must name a topic of the platform's, and {source} is the app's own")
    await require(broker, source, "check --from")
    targets = await prepare(broker, topics)
    partitioner = await partitioner_in_use(broker, topics)
    async with relay(broker, topics, f"bridge.{source}") as out:
        while not stop.is_set():
            sources = await partitions_of(broker, source)
            log.info("bridging %d partitions of %s", len(sources), source)
            async with reader(broker, sources) as consumer:
                for partition, offset in (await out.offsets(sources)).items():
                    consumer.seek(partition, offset)
                merger = Merger(len(sources))
                # If the source gains partitions, what was read but not committed is read again.
                while not stop.is_set() and sources == await partitions_of(broker, source):
                    deadline = time.monotonic() + _REPORT_EVERY_S
                    while time.monotonic() < deadline and not stop.is_set():
                        unread = await _read(consumer, sources, merger, convert)
                        while not stop.is_set() and (ready := _next_batch(merger, unread)):
                            counts.update(await _commit(out, topics, targets, partitioner, source, ready))
                    log.info("so far: %s", ", ".join(f"{n:,} {name}" for name, n in counts.items()))


async def _read(
    consumer: Consumer, sources: list[TopicPartition], merger: Merger, convert: Convert
) -> list[int]:
    """Fetch into the merger, and return the partitions that have more to read."""
    for source in sources:
        (consumer.pause if merger.is_full(source.partition) else consumer.resume)(source)
    fetched = await consumer.getmany(timeout_ms=50, max_records=_RECORDS_AT_ONCE)
    for source, records in fetched.items():
        merger.add(source.partition, await convert(source, records))
    cursors = enumerate(map(consumer.cursor, sources))
    return [n for n, (position, end, _) in cursors if position is None or end is None or position < end]


def _next_batch(merger: Merger, unread: list[int]) -> list[tuple[int, Converted]]:
    return list(islice(merger.release(unread), _RECORDS_AT_ONCE))


async def _commit(
    out: Relay,
    topics: Topics,
    targets: int,
    partitioner: Partitioner,
    source: str,
    ready: Sequence[tuple[int, Converted]],
) -> dict[str, int]:
    outbox = defaultdict[tuple[str, int], list[tuple[bytes | None, bytes | None]]](list)
    events = [event for _, converted in ready for event in converted.events]
    numbers = partitions_for([each.learner for each in events], targets, partitioner)
    for event, number in zip(events, numbers, strict=True):
        outbox[topics.events, number].append((event.learner, event.value))
    rejections = [(number, converted.rejection) for number, converted in ready if converted.rejection]
    for number, rejection in rejections:
        outbox[topics.rejected, number % targets].append((None, rejection))
    await out.commit(outbox, {TopicPartition(source, n): converted.record for n, converted in ready})
    rejected = sum(converted.rejected for _, converted in ready)
    return {"messages": len(ready), "events": len(events), "rejected": rejected}
