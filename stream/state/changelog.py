"""One partition of the changelog: learners' rows, and a marker that says which input they cover.

Rows, marker, alerts and outcomes are written in one transaction, so they cannot disagree. The
transactional id is the partition's, so opening it fences whoever had it before.
"""

import asyncio
import zlib
from collections.abc import Callable, Mapping
from itertools import pairwise

import msgspec
import numpy as np
from aiokafka import TopicPartition
from numpy.typing import NDArray

from models.engine.engine import store
from models.engine.migration import NewerRow, opened
from models.errors import StopoutError
from stream.faustfix.records import Record, first_failure
from stream.kafka.broker import Broker
from stream.kafka.reading import reader, until
from stream.kafka.sender import Encoded, Sender

# No learner's id is empty.
MARKER_KEY = b""
_VERSION = 1
_ROWS_AT_ONCE = 1000


class Fingerprint(msgspec.Struct):
    """This identifies one input record. If another sits at its offset later, the topic was recreated."""

    offset: int
    timestamp: int
    checksum: int

    @classmethod
    def of(cls, record: Record) -> Fingerprint:
        return cls(record.offset, record.timestamp, zlib.crc32(record.value or b""))


class Marker(msgspec.Struct):
    topic: str
    partitions: int
    offset: int  # the next one to read
    last: Fingerprint | None
    erasure_counts: bytes = msgspec.field(name="lives")  # the engine's, deflated
    version: int = _VERSION
    history_offset: int = 0  # the next one to read in the history topic
    has_history: bool = False  # some rows came from `backfill`

    def unpacked_counts(self) -> NDArray[np.uint32]:
        return np.frombuffer(zlib.decompress(self.erasure_counts), "<u4")


def take_marker(rows: dict[bytes, bytes], topic: str, number: int) -> Marker | None:
    """Take the marker out of what a partition holds, and bring the rows to today's format."""
    marker = rows.pop(MARKER_KEY, None)
    name = f"partition {number} of {topic}"
    if marker is None:
        if rows:
            raise StopoutError(f"{name} holds records that Stopout did not write; use another --app")
        return None
    try:
        found = msgspec.json.decode(marker, type=Marker)
        if found.version > _VERSION:
            raise NewerRow
        for learner, stored in rows.items():
            rows[learner] = opened(stored)
    except NewerRow:
        raise StopoutError(f"{name} was written by a newer Stopout; upgrade this worker") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise StopoutError(f"{name} is damaged ({error}); start afresh under a new --app") from None
    return found


class Changelog:
    def __init__(
        self, broker: Broker, topic: str, partition: int, limits: dict[str, int] | None = None
    ) -> None:
        self._broker, self._topic, self._number = broker, topic, partition
        self._sender = Sender(broker.producer(f"{topic}-{partition}"), limits)
        self._end = 0

    async def open(self, rows: dict[bytes, bytes], on_progress: Callable[[], None]) -> Marker | None:
        """Take the partition over, and read its rows."""
        # This comes first, so that the previous owner's open transaction is aborted and it can write no more.
        await self._sender.producer.start()
        where = TopicPartition(self._topic, self._number)
        async with reader(self._broker, [where]) as consumer:
            self._end = (await consumer.end_offsets([where]))[where]
            async for _, records in until(consumer, {where: self._end}):
                store(rows, {record.key or MARKER_KEY: record.value or b"" for record in records})
                on_progress()
        return take_marker(rows, self._topic, self._number)

    async def begin(self) -> None:
        with first_failure(self._sender.producer):
            await self._sender.producer.begin_transaction()

    async def add(self, rows: dict[bytes, bytes], marker: Marker, messages: Mapping[str, Encoded]) -> bool:
        """Add to the transaction, and return whether the changelog still has all that was written before.

        An empty row becomes a tombstone.
        """
        for topic, records in messages.items():
            await self._sender.send(topic, self._number, *records)
        keys, receipts = [*rows, MARKER_KEY], []
        values = [*(stored or None for stored in rows.values()), msgspec.json.encode(marker)]
        for start in range(0, len(keys), _ROWS_AT_ONCE):
            end = start + _ROWS_AT_ONCE
            receipts += await self._sender.send(self._topic, self._number, keys[start:end], values[start:end])
            await asyncio.sleep(0)  # events go on being scored meanwhile
        # aiokafka would commit a transaction of which some batch has failed.
        await self._sender.flush()
        # Offsets only ever go back in a topic that was made anew. A batch that was sent twice may have none.
        offsets = [self._end - 1, *(offset for each in receipts if (offset := each.result().offset) >= 0)]
        self._end = offsets[-1] + 1
        return all(before < after for before, after in pairwise(offsets))

    async def commit(self) -> None:
        with first_failure(self._sender.producer):
            await self._sender.producer.commit_transaction()

    async def close(self) -> None:
        await self._sender.producer.stop()
