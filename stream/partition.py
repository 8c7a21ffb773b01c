"""One input partition in a worker's hands: each step from records to messages, and the checkpoint."""

import asyncio
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from models import outputs
from models.decode import Batch, Refusal, decode
from models.engine.engine import Engine, Said, store
from models.messages import Alert
from stream.broker import Broker
from stream.changelog import Changelog, Fingerprint, Marker
from stream.faustfix.records import Record, keys_and_values
from stream.metrics import Metrics
from stream.origin import verify_origin
from stream.rejects import rejection
from stream.sender import Sender, now_ms
from stream.serving import Serving
from stream.sweep import Sweeper
from stream.topics import Topics

# Enough to make a batch's fixed costs vanish, and few enough for its arrays to stay in the cache.
_EVENTS_AT_ONCE = 3072
# Kafka compacts a segment only once a later write has closed it, so even a quiet changelog gets one.
_LONGEST_SILENCE_S = 3600

_encode = msgspec.json.Encoder().encode


@dataclass
class Context:
    """What a worker's partitions share."""

    broker: Broker
    topics: Topics
    partitions: int
    retention_ms: int
    serving: Serving
    sender: Sender
    metrics: Metrics


class Partition:
    def __init__(self, context: Context, number: int, rows: dict[bytes, bytes]) -> None:
        self.number, self.rows, self.offset = number, rows, 0
        self.ready = False
        self.sweeper = Sweeper(rows, context.retention_ms)
        self.advanced_at = time.monotonic()
        self.saving_since: float | None = None
        self._context, self._engine = context, Engine()
        self._changelog = Changelog(context.broker, context.topics.changelog, number)
        self._last: Fingerprint | None = None
        self._unsaved: dict[bytes, bytes] = {}
        self._lives = self._engine.lives.tobytes()
        self._saved_offset, self.saved_at, self._saving = 0, time.monotonic(), asyncio.Lock()

    def note_progress(self) -> None:
        self.advanced_at = time.monotonic()

    async def recover(self) -> None:
        context = self._context
        marker = await self._changelog.open(self.rows, self.note_progress)
        self.offset = await verify_origin(
            context.broker, context.topics, context.partitions, self.number, marker
        )
        if marker:
            self._last, self._saved_offset = marker.last, marker.offset
            self._engine.lives[:] = np.frombuffer(zlib.decompress(marker.lives), "<u4")
            self._keep({})

    async def process(self, records: list[Record], end: int) -> None:
        """Apply fetched records. `end` is the offset after them, and after any transaction markers."""
        if records and records[0].offset < self.offset:  # fetched again after a rebalance
            records = [record for record in records if record.offset >= self.offset]
        for start in range(0, len(records), _EVENTS_AT_ONCE):
            await self._process(records[start : start + _EVENTS_AT_ONCE])
        self.offset = max(self.offset, end)

    async def _process(self, records: list[Record]) -> None:
        batch, refusals = decode(*keys_and_values(records))
        rows = await self._score(batch, records) if batch.events else {}
        if refusals:
            await self._reject(refusals, records)
        self._keep(rows)
        self.offset, self._last = records[-1].offset + 1, Fingerprint.of(records[-1])
        self.note_progress()

    async def _score(self, batch: Batch, records: list[Record]) -> dict[bytes, bytes]:
        """Send all that the events lead to, and return the rows that they change."""
        context, model = self._context, self._context.serving.model
        result = self._engine.process(
            self.rows, batch.learners, batch.columns, model.rules, model.scorer.risk, now=now_ms()
        )
        keys = list(map(batch.keys.__getitem__, result.scored.tolist()))
        await self._send(context.topics.scores, keys, outputs.scores(result, batch, model.id))
        if len(result.said.records):
            alerts = outputs.alerts(result.said, model.id)
            outputs.explain(alerts, result, batch, lambda i: records[batch.places[i]].timestamp, model.scorer)
            await self._announce([alert for _, alert in alerts], result.said)
        self.sweeper.saw(batch.keys, batch.columns.time)
        context.metrics.count_events(result, records[0].timestamp, model)
        return result.rows

    async def _reject(self, refusals: dict[int, Refusal], records: list[Record]) -> None:
        topics = self._context.topics
        messages = [rejection(topics.events, self.number, records[at], why) for at, why in refusals.items()]
        await self._send(topics.rejected, [message.key for message in messages], messages)
        self._context.metrics.count_rejections(messages)

    async def sweep(self, caught_up: bool, quiet: bool) -> None:
        model = self._context.serving.model
        swept = self.sweeper.step(self._engine, model.rules.idle_ms, now_ms(), caught_up, quiet)
        await self._announce([alert for _, alert in outputs.alerts(swept.said, model.id)], swept.said)
        self._keep(swept.rows)
        if not all(swept.rows.values()):
            # When a learner expires depends on the wall clock, so a replay could not repeat it. It
            # must be on record before that learner's next event gets an id.
            await self.checkpoint()

    async def _announce(self, alerts: list[Alert], said: Said) -> None:
        topics = self._context.topics
        for topic, messages in (topics.risk, alerts), (topics.outcomes, outputs.outcomes(said)):
            await self._send(topic, [message.learner_id.encode() for message in messages], messages)
        self._context.metrics.count_notices(alerts, said, self._context.serving.model)

    async def _send(self, topic: str, keys: Sequence[bytes | None], messages: Sequence[object]) -> None:
        await self._context.sender.send(topic, self.number, keys, list(map(_encode, messages)))

    def _keep(self, rows: dict[bytes, bytes]) -> None:
        """Last in every step, so that a checkpoint never sees state whose messages are yet to be sent."""
        store(self.rows, rows)
        self._unsaved.update(rows)
        self._lives = self._engine.lives.tobytes()

    async def checkpoint(self) -> int:
        """Make the work so far final, and return the offset that it reaches.

        A crash at any step leaves the previous checkpoint, from which the same messages are made again.
        """
        async with self._saving:
            due = time.monotonic() - self.saved_at > _LONGEST_SILENCE_S
            if self._unsaved or self.offset != self._saved_offset or due:
                self.saving_since = time.monotonic()
                # 1. Take rows and offset at one instant. Later batches go on meanwhile.
                context, lives = self._context, zlib.compress(self._lives, 1)
                marker = Marker(context.topics.events, context.partitions, self.offset, self._last, lives)
                rows, self._unsaved = self._unsaved, {}
                # 2. The broker must have every message that they led to.
                await context.sender.flush()
                # 3. Commit both together. This fails if the partition has a newer owner.
                await self._changelog.write(rows, marker)
                self._saved_offset, self.saved_at, self.saving_since = marker.offset, time.monotonic(), None
            return self._saved_offset

    async def close(self) -> None:
        self.ready = False
        async with self._saving:
            await self._changelog.close()
