"""By a route, a load test's events go in and their scores come back. The one here goes straight by Kafka."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

import numpy as np
import polars as pl
from aiokafka import AIOKafkaConsumer
from numpy.typing import NDArray

from models.schema.fields import Field
from producers.pacing import Records, send_paced, to_records
from stream.kafka.broker import Broker
from stream.kafka.reading import partitions_of, reader
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics, require

Moments = NDArray[np.float64]  # on the monotonic clock
# Scores as their JSON, with when they came. Parsing them at once would take time from the sending.
Arrivals = list[tuple[float, list[bytes]]]


class Route(Protocol):
    brings_alerts: bool

    def records(self, events: pl.DataFrame, own_fields: tuple[Field, ...]) -> Records: ...

    async def send(self, records: Records, due: Moments) -> Moments:
        """Send each record when it is due, and return when each went out."""

    async def listen(self, arrivals: Arrivals) -> None:
        """Add scores as they come, until cancelled."""


class _ByKafka:
    brings_alerts = False

    def __init__(self, topic: str, partitions: int, sender: Sender, scores: AIOKafkaConsumer) -> None:
        self._topic, self._partitions, self._sender, self._scores = topic, partitions, sender, scores

    def records(self, events: pl.DataFrame, own_fields: tuple[Field, ...]) -> Records:
        return to_records(events, self._partitions, own_fields)

    async def send(self, records: Records, due: Moments) -> Moments:
        queued = await send_paced(self._sender, self._topic, records, due)
        await self._sender.flush()
        return queued

    async def listen(self, arrivals: Arrivals) -> None:
        while True:
            fetched, now = await self._scores.getmany(timeout_ms=1000), time.monotonic()
            arrivals += [(now, [each.value or b"{}" for each in records]) for records in fetched.values()]


@asynccontextmanager
async def by_kafka(broker: Broker, topics: Topics) -> AsyncIterator[Route]:
    partitions, outputs = await require(broker, topics.events), await partitions_of(broker, topics.scores)
    async with broker.producer() as producer, reader(broker, outputs) as scores:
        await scores.seek_to_end()
        yield _ByKafka(topics.events, partitions, Sender(producer), scores)
