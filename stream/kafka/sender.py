"""Sends records in whole batches, and never lets a failed one pass unnoticed."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError, TopicAuthorizationFailedError

from models.errors import StopoutError
from stream.faustfix.admin import topic_settings
from stream.faustfix.records import Headers, fill, first_failure
from stream.kafka.broker import PATIENCE_S

# Records' keys, and their values.
Encoded = tuple[Sequence[bytes | None], Sequence[bytes | None]]

_BATCH_BYTES = 512 * 1024
_USUAL_LIMIT = 1_000_000


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Sender:
    def __init__(self, producer: AIOKafkaProducer, limits: dict[str, int] | None = None) -> None:
        self.producer, self.limits = producer, {} if limits is None else limits
        self._pending: deque[tuple[str, asyncio.Future[Any]]] = deque()

    async def limit(self, topic: str) -> int:
        """Return the size of the largest batch, and so of the largest record, that a topic takes."""
        if topic not in self.limits:
            try:
                settings = await topic_settings(self.producer.client, topic)
            except TopicAuthorizationFailedError:  # a client may be allowed to write and no more
                settings = {}
            self.limits[topic] = int(settings.get("max.message.bytes", _USUAL_LIMIT))
        return self.limits[topic]

    async def send(
        self,
        topic: str,
        partition: int,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] = (),
    ) -> list[asyncio.Future[Any]]:
        """Queue records in order, and return a receipt for each batch.

        It waits only while the partition's previous batch is still queued.
        """
        done, receipts = 0, []
        while done < len(keys):
            self._settle()
            size = min(await self.limit(topic), _BATCH_BYTES)
            batch = fill(self.producer, keys, values, done, now_ms(), size, headers)
            done += batch.record_count()
            with first_failure(self.producer):
                receipts.append(await self.producer.send_batch(batch, topic, partition=partition))
            self._pending.append((topic, receipts[-1]))
        return receipts

    async def flush(self) -> None:
        """Return once the broker has all that was sent before the call. After a failure, always raise."""
        self._settle()
        if waiting := {receipt: topic for topic, receipt in self._pending}:
            done, late = await asyncio.wait(waiting, timeout=PATIENCE_S, return_when=asyncio.FIRST_EXCEPTION)
            for receipt in done:
                _check(waiting[receipt], receipt)
            if late:
                raise TimeoutError(
                    f"nothing sent to {waiting[late.pop()]} was confirmed in {PATIENCE_S} seconds"
                )

    def _settle(self) -> None:
        while self._pending and self._pending[0][1].done():
            _check(*self._pending[0])
            self._pending.popleft()


def _check(topic: str, receipt: asyncio.Future[Any]) -> None:
    try:
        receipt.result()
    except MessageSizeTooLargeError, RecordListTooLargeError:
        raise StopoutError(f"{topic} refused a record as too large; raise its max.message.bytes") from None
