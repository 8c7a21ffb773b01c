"""Whether workers run, keep up, and serve the given model, as far as Kafka shows it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec
from aiokafka import TopicPartition

from models.bundle import Bundle
from models.engine.policy import ALERT_LIFE_MS
from models.schema.messages import Score
from stopout.admin.doctor.findings import Finding
from stream.kafka.broker import Broker
from stream.kafka.reading import held_back, partitions_of, progress, until
from stream.kafka.sender import now_ms
from stream.kafka.tails import latest
from stream.kafka.topics import Topics

_SLOW_MS, _TRANSACTION_S = 30_000, 2
# Enough offsets to get past transaction markers to a record.
_PEEK = 100


def staffing(workers: int, partitions: int, app: str) -> Finding:
    if not workers:
        remedy = f"Start `stopout worker --app {app}`, or read the log of the one that stopped"
        return Finding("workers", "problem", "no worker is running", remedy)
    if workers > partitions:
        message = f"{workers} workers share fewer partitions ({partitions}), so some have nothing to do"
        return Finding("workers", "warning", message, f"Run at most {partitions}")
    return Finding("workers", "ok", f"{workers} running")


async def lag(broker: Broker, topics: Topics) -> Finding:
    partitions = await partitions_of(broker, topics.events)
    async with progress(broker, topics.app, topics.events) as group:
        offsets = dict(zip(partitions, await group.offsets(), strict=True))
    if not (behind := sum(end - reached for reached, end in offsets.values())):
        return Finding("lag", "ok", "no record waits")
    waited, now = 0, now_ms()
    async with broker.consumer(isolation_level="read_uncommitted") as consumer:
        consumer.assign(partitions)
        for partition, (reached, _) in offsets.items():
            consumer.seek(partition, reached)
        peeks = {partition: min(end, reached + _PEEK) for partition, (reached, end) in offsets.items()}
        async for _, records in until(consumer, peeks):
            waited = max([waited, *(now - record.timestamp for record in records)])
    message = f"{behind:,} records wait, the oldest for {waited // 1000:,} s"
    if held := await _stuck(broker, topics.events):
        message += f", and another producer's open transaction holds back {held:,} of them"
        remedy = "Make that producer commit or abort; `kafka-transactions.sh describe-producers` names it"
        return Finding("lag", "problem" if waited > _SLOW_MS else "warning", message, remedy)
    remedy = f"If the lag does not fall, add workers: up to {len(partitions)}, one for each partition"
    if waited > ALERT_LIFE_MS:
        return Finding("lag", "problem", f"{message}, so their alerts will have expired", remedy)
    return Finding("lag", "warning", message, remedy) if waited > _SLOW_MS else Finding("lag", "ok", message)


async def _stuck(broker: Broker, topic: str) -> int:
    """Count the records behind transactions that stay open. Those of a sound producer come and go."""
    if not (held := await held_back(broker, topic)):
        return 0
    partitions = [TopicPartition(topic, number) for number in held]
    async with broker.consumer() as consumer:
        before = await consumer.end_offsets(partitions)
        await asyncio.sleep(_TRANSACTION_S)
        after = await consumer.end_offsets(partitions)
    return sum(held[each.partition] for each in partitions if after[each] == before[each])


async def served(broker: Broker, topics: Topics, bundle: Bundle) -> AsyncIterator[Finding]:
    records = [record for some in (await latest(broker, topics.scores, _PEEK)).values() for record in some]
    if records:
        with contextlib.suppress(msgspec.DecodeError):
            newest = max(records, key=lambda record: (record.timestamp, record.offset))
            if msgspec.json.decode(newest.value or b"", type=Score).model == bundle.id:
                yield Finding("served", "ok", "the latest score was made by this model")
            else:
                remedy = "After a swap, wait for an event. Else check --model, and the logs for a refusal"
                yield Finding("served", "warning", "the latest score was made by another model", remedy)
