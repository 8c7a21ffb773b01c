"""This module reads an app's rows from its changelog, without disturbing its workers."""

from dataclasses import dataclass, field

from models.engine.engine import store
from models.engine.history import merged
from stream.kafka.broker import Broker
from stream.kafka.reading import everything, partitions_of, reader, until
from stream.kafka.topics import Topics, partition_counts
from stream.state.changelog import MARKER_KEY, Marker, take_marker
from stream.state.history import offers

# A checkpoint ends with its marker, and after it come only Kafka's own records.
_TAIL = 20


@dataclass
class Table:
    """This is a partition as its next owner will have it: the last checkpoint, and the waiting history."""

    rows: dict[bytes, bytes] = field(default_factory=dict)
    marker: Marker | None = None
    history_offset: int = 0
    has_history: bool = False

    @property
    def offset(self) -> int:
        return self.marker.offset if self.marker else 0


async def read_tables(broker: Broker, topics: Topics) -> list[Table]:
    """Return a table for each partition, or none if the app has no changelog."""
    async with broker.admin() as admin:
        counts = await partition_counts(admin)
    tables = [Table() for _ in range(counts.get(topics.changelog, 0))]
    if tables:
        async for source, records in everything(broker, topics.changelog):
            store(tables[source.partition].rows, {r.key or MARKER_KEY: r.value or b"" for r in records})
    for number, table in enumerate(tables):
        table.marker = take_marker(table.rows, topics.changelog, number)
        if table.marker:
            table.history_offset, table.has_history = table.marker.history_offset, table.marker.has_history
    starts = {
        number: table.history_offset for number, table in enumerate(tables[: counts.get(topics.history, 0)])
    }
    async for offer in offers(broker, topics.history, starts):
        table = tables[offer.partition]
        store(table.rows, merged(table.rows, offer.rows))
        table.history_offset = offer.end
        table.has_history |= bool(offer.rows)
    return tables


async def latest_markers(broker: Broker, topics: Topics) -> dict[int, Marker]:
    """Return the markers that end the changelog's partitions, without reading the rows."""
    partitions = await partitions_of(broker, topics.changelog)
    found = {}
    async with reader(broker, partitions) as consumer:
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        for source in partitions:
            consumer.seek(source, max(starts[source], ends[source] - _TAIL))
        async for (_, number), records in until(consumer, ends):
            for value in [record.value for record in records if not record.key and record.value]:
                found[number] = take_marker({MARKER_KEY: value}, topics.changelog, number)
    return {number: marker for number, marker in found.items() if marker}
