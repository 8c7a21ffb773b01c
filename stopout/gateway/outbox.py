"""Writes the requests' events to Kafka, and knows at any moment whether Kafka is there."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from producers.partitioners import Partitioner
from stopout.gateway import limits
from stopout.gateway.refusal import Refusal
from stream.kafka.broker import Broker
from stream.kafka.sender import Sender

log = logging.getLogger(__name__)

_PING_EVERY_S, _PING_WITHIN_S = 0.25, 2


class Addressed(NamedTuple):
    partition: int
    key: bytes
    value: bytes


class Outbox:
    def __init__(
        self,
        broker: Broker,
        topic: str,
        partitions: int,
        partitioner: Partitioner,
        on_outage: Callable[[], None],
    ) -> None:
        self.partitions, self.partitioner = partitions, partitioner
        self.connected = asyncio.Event()
        self._broker, self._topic, self._on_outage = broker, topic, on_outage
        self._waiting: dict[asyncio.Future[bool], Sequence[Addressed]] = {}  # by whether Kafka has them
        self._unsent: list[asyncio.Future[bool]] = []
        self._woken = asyncio.Event()

    def require_kafka(self) -> None:
        if not self.connected.is_set():
            raise Refusal(503, "Kafka cannot be reached, so nothing was accepted", 1)

    async def send(self, records: Sequence[Addressed]) -> None:
        """Return once Kafka has all of the records."""
        self.require_kafka()
        stored = asyncio.get_running_loop().create_future()
        self._waiting[stored] = records
        self._unsent.append(stored)
        self._woken.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(limits.KAFKA_S):
                    if await stored:
                        return
        finally:
            del self._waiting[stored]
        raise Refusal(503, "Kafka has not confirmed the events; send them again with the same `event_id`s", 1)

    async def run(self) -> None:
        """Send until cancelled. A producer that has failed is replaced, since it refuses all that follows."""
        while True:
            producer = self._broker.producer()
            try:
                await producer.start()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._send_rounds(Sender(producer)))
                    tasks.create_task(self._watch(producer))
            except* (KafkaError, OSError) as failure:
                self._lose(type(failure.exceptions[0]).__name__)
            finally:
                with suppress(KafkaError, TimeoutError):
                    await asyncio.wait_for(producer.stop(), 1)
                await producer.client.close()
            await asyncio.sleep(_PING_EVERY_S)

    async def _send_rounds(self, sender: Sender) -> None:
        """Each round takes all the requests that came during the one before, in their order."""
        while await self._woken.wait():
            self._woken.clear()
            taken, self._unsent = [each for each in self._unsent if not each.done()], []
            by_partition = defaultdict[int, list[Addressed]](list)
            for stored in taken:
                for record in self._waiting[stored]:
                    by_partition[record.partition].append(record)
            for number, records in by_partition.items():
                await sender.send(self._topic, number, [r.key for r in records], [r.value for r in records])
            await sender.flush()
            _settle(taken, True)

    async def _watch(self, producer: AIOKafkaProducer) -> None:
        answering: list[int] = []
        while True:
            everyone = [node.nodeId for node in producer.client.cluster.brokers()]
            answering = await _first_to_answer(producer, answering) or await _first_to_answer(
                producer, everyone
            )
            if not answering:
                self._lose("no broker answers")
            elif not self.connected.is_set():
                log.info("connected to Kafka")
                self.connected.set()
            await asyncio.sleep(_PING_EVERY_S)

    def _lose(self, cause: str) -> None:
        if self.connected.is_set():
            log.warning("Kafka cannot be used (%s), so requests get 503", cause)
        self.connected.clear()
        _settle(list(self._waiting), False)
        self._unsent = []
        self._on_outage()


def _settle(requests: list[asyncio.Future[bool]], stored: bool) -> None:
    for request in requests:
        if not request.done():
            request.set_result(stored)


async def _first_to_answer(producer: AIOKafkaProducer, nodes: Iterable[int]) -> list[int]:
    """Return a broker that answers, or none. The producer itself would retry in silence for minutes."""

    async def ping(node: int) -> int:
        await producer.client.send(node, MetadataRequest([]))
        return node

    pings = [asyncio.create_task(ping(node)) for node in nodes]
    try:
        for answer in asyncio.as_completed(pings, timeout=_PING_WITHIN_S):
            with suppress(KafkaError, OSError):  # which includes the timeout
                return [await answer]
        return []
    finally:
        for each in pings:
            each.cancel()
        await asyncio.gather(*pings, return_exceptions=True)
