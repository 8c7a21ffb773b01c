"""This module copies an app's rows and position to a shadow, a successor, or more partitions of its own.

It writes to the changelog itself, in one transaction, so the target's workers must be stopped.
"""

import asyncio
import zlib
from dataclasses import dataclass

import msgspec
import numpy as np
from aiokafka.admin import NewPartitions

from models.engine.engine import Engine
from models.errors import StopoutError
from producers.backfill.regrouping import regrouped
from producers.partitioners import Partitioner
from producers.survey.tables import Table, read_tables
from stream.kafka.broker import PATIENCE_S, Broker
from stream.kafka.reading import members, partitions_of
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics, partition_counts, prepare
from stream.state.changelog import MARKER_KEY, Marker


@dataclass
class Copied:
    rows: int
    partitions: int
    input_topic: str  # The target's workers must read this one.
    kept: int  # So many partitions of a shadow were further on than the source, and stay as they were.


async def copy_app(
    broker: Broker,
    old: str,
    new: str,
    input_topic: str | None,
    partitions: int | None,
    partitioner: Partitioner | None,
) -> Copied:
    for app in {new, old if partitions else new}:
        await _require_stopped(broker, app)
    tables = await read_tables(broker, Topics(old))
    if not any(table.marker or table.rows for table in tables):
        raise StopoutError(f"the app {old} has no rows to copy; check --from-app")
    markers = [table.marker for table in tables if table.marker]
    read_from = markers[0].topic if markers else Topics(old).events
    # After an interrupted growth the changelog has more partitions than its rows were made for.
    tables = tables[: markers[0].partitions] if markers else tables
    async with broker.admin() as admin:
        counts = await partition_counts(admin)

    has_own_input = new != old and (partitions or Topics(new).events in counts)
    events = input_topic or (Topics(new).events if has_own_input else read_from)
    target = Topics(new, None if events == Topics(new).events else events)
    count = partitions or counts.get(events, len(tables))
    if count < (most := max(counts.get(name, 0) for name in (events, *target.written))):
        raise StopoutError(f"the topics of {new} have {most} partitions, and Kafka cannot take any away")

    keeps_input = events == read_from
    if count != len(tables) or not keeps_input:
        await _require_stopped(broker, old)
        if counts.get(read_from) == len(tables):
            await _require_all_read(broker, old, read_from, tables)
    before = await read_tables(broker, target)
    if new != old and not (target.foreign_input and keeps_input) and any(table.offset for table in before):
        raise StopoutError(
            f"the app {new} has scored events of its own, which a copy would undo. Use a new --app"
        )

    rows = regrouped(tables, count, partitioner)
    await _grow(broker, target, count)
    await prepare(broker, target, count)
    planned = {}
    for number in range(count):
        source = tables[number] if number < len(tables) else Table()
        held = before[number] if number < len(before) else Table()
        marker = _marker(source if keeps_input else Table(), tables, events, count)
        marker.history_offset = source.history_offset if new == old else 0
        if not (held.marker and held.marker.partitions == count and held.offset > marker.offset):
            deletions = dict.fromkeys(held.rows)
            planned[number] = deletions | rows[number] | {MARKER_KEY: msgspec.json.encode(marker)}
    await _write(broker, target, planned)
    return Copied(sum(len(rows[number]) for number in planned), count, events, count - len(planned))


def _marker(source: Table, tables: list[Table], events: str, count: int) -> Marker:
    last = source.marker.last if source.marker else None
    # The counts of erasures go into new rows' message ids, and must not fall for a learner who moves.
    erasure_counts = Engine().erasure_counts
    for table in [source] if source.marker and count == len(tables) else tables:
        if table.marker:
            np.maximum(erasure_counts, table.marker.unpacked_counts(), out=erasure_counts)
    has_history = any(table.has_history for table in tables)
    return Marker(
        events, count, source.offset, last, zlib.compress(erasure_counts.tobytes()), has_history=has_history
    )


async def _require_stopped(broker: Broker, app: str) -> None:
    if await members(broker, app):
        raise StopoutError(
            f"workers of {app} are running, and its rows would change meanwhile. Stop them first"
        )


async def _require_all_read(broker: Broker, app: str, topic: str, tables: list[Table]) -> None:
    async with broker.consumer(isolation_level="read_uncommitted") as consumer:
        ends = await consumer.end_offsets(await partitions_of(broker, topic))
    if unread := sum(max(end - tables[source.partition].offset, 0) for source, end in ends.items()):
        raise StopoutError(
            f"{unread:,} records of {topic} are unread, and their learners' rows would move away from them. "
            f"Stop sending to it, and run the workers of {app} until the lag is 0"
        )


async def _grow(broker: Broker, topics: Topics, count: int) -> None:
    async with broker.admin() as admin, asyncio.timeout(PATIENCE_S):

        async def smaller() -> list[str]:
            counts = await partition_counts(admin)
            return [name for name in (topics.events, *topics.written) if counts.get(name, count) < count]

        if names := await smaller():
            await admin.create_partitions({name: NewPartitions(count) for name in names})
            while await smaller():
                await asyncio.sleep(0.05)


async def _write(broker: Broker, topics: Topics, planned: dict[int, dict[bytes, bytes | None]]) -> None:
    async with broker.producer(f"{topics.app}.backfill") as producer, producer.transaction():
        sender = Sender(producer)
        for number, records in planned.items():
            await sender.send(topics.changelog, number, list(records), list(records.values()))
        await sender.flush()
