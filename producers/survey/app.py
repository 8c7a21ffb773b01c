"""A survey is one pass over an app's changelog and events topic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from aiokafka import TopicPartition

from models.engine.erasure import alias
from models.schema.decode import Batch
from producers.survey.erasures import Erasures
from producers.survey.homes import Homes
from producers.survey.tables import Table, read_tables
from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.reading import partitions_of, reader, until
from stream.kafka.topics import Topics

Report = Callable[[str, float], None]


@dataclass
class Survey:
    tables: list[Table]
    erasures: Erasures
    homes: Homes
    starts: dict[TopicPartition, int]  # Kafka has deleted the events before these offsets.

    @cached_property
    def ids_by_alias(self) -> dict[str, bytes]:
        """An erasure that names nobody can delete a row only once it is given that learner's id."""
        return {alias(key): key for key in set(self.homes.seen).union(*(table.rows for table in self.tables))}


async def survey(
    broker: Broker,
    topics: Topics,
    report: Report = lambda step, share: None,
    on_records: Callable[[int, list[Record]], Batch | None] = lambda partition, records: None,
) -> Survey:
    """Read all that the app holds.

    `on_records` is shown the events topic, each partition in order. If it decodes them, it returns the batch.
    """
    partitions = await partitions_of(broker, topics.events)
    tables = await read_tables(broker, topics)
    erasures = Erasures()
    erasures.add_tables(tables)
    homes = Homes(len(partitions), tables if len(tables) == len(partitions) else [])
    # A shadow app must also honour the erasures that only the app whose events it reads remembers.
    owner = topics.events.removesuffix(".events")
    if topics.foreign_input and owner not in (topics.events, topics.app):
        erasures.add_tables(await read_tables(broker, Topics(owner)))
    async with reader(broker, partitions) as consumer:
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        done, total = 0, sum(ends.values()) - sum(starts.values())
        async for (_, number), records in until(consumer, ends):
            erase_offsets = erasures.add_records(number, records, on_records(number, records))
            # What the workers have read may be from a time when the topic had fewer partitions.
            read = tables[number].offset if number < len(tables) else 0
            if records and records[-1].offset >= read:
                if erase_offsets or records[0].offset < read:
                    unread = [r for r in records if r.offset >= read and r.offset not in erase_offsets]
                else:
                    unread = records
                homes.seen |= dict.fromkeys(filter(None, [record.key for record in unread]), number)
            done += len(records)
            report(f"Reading {topics.events}", done / max(total, 1))
    return Survey(tables, erasures, homes, starts)
