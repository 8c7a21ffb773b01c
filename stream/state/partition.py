"""One partition of the table: its rows, the input that they cover, their recovery and their checkpoint."""

import asyncio
import logging
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aiokafka.errors import ProducerFenced

from models.engine.engine import Engine, store
from models.engine.erasure import KEY_PREFIX
from models.engine.history import merged
from stream.context import Context
from stream.faustfix.records import Record
from stream.kafka.sender import Encoded
from stream.state.changelog import Changelog, Fingerprint, Marker
from stream.state.erasures import erasures_ahead
from stream.state.history import Offer, offers
from stream.state.origin import verify_origin
from stream.state.sweep import Sweeper

log = logging.getLogger(__name__)

CHECKPOINT_S = 1.0
# Far behind, it pays to checkpoint less often: a row that has changed several times is written once.
_BACKLOG, _BACKLOG_CHECKPOINT_S = 10_000, 5.0
# Kafka compacts a segment only once a later write has closed it, so even a quiet changelog gets one.
# Only a write shows that the changelog was made anew, which is sooner worth knowing if there are rows.
_LONGEST_SILENCE_S, _SILENCE_WITH_ROWS_S = 3600, 15
# This is enough to make a batch's fixed costs vanish, and few enough for its arrays to stay in the cache.
_EVENTS_AT_ONCE = 3072


class Fetched(NamedTuple):
    partition: Partition
    records: list[Record]
    end: int  # the offset after them, and after any transaction markers


def batches(fetch: Iterable[Fetched]) -> Iterator[list[Fetched]]:
    """Cut a fetch to size. What was fetched before a rebalance is fetched again after it."""
    batch, room = list[Fetched](), _EVENTS_AT_ONCE
    for partition, records, end in (each for each in fetch if each.partition.working):
        if records and records[0].offset < partition.offset:
            records = [record for record in records if record.offset >= partition.offset]
        while len(records) > room:
            yield [*batch, Fetched(partition, records[:room], records[room].offset)]
            batch, records, room = [], records[room:], _EVENTS_AT_ONCE
        batch.append(Fetched(partition, records, end))
        room -= len(records)
    if batch:
        yield batch


class Partition:
    def __init__(self, context: Context, number: int) -> None:
        self._context = context
        self._changelog = Changelog(context.broker, context.topics.changelog, number, context.sender.limits)
        self.number = number
        self.engine = Engine()
        self.sweeper = Sweeper(context.retention_ms)
        self.ready = False  # its rows are recovered
        self.assigned = False  # it is ours, and no rebalance is under way
        self.fenced = False  # another worker has opened its changelog since
        self.lag: int | None = None
        self.held_back = 0
        self.advanced_at = time.monotonic()

        self.rows: dict[bytes, bytes] = {}
        self._erasure_keys = set[bytes]()  # these entries of `rows` are no learner's row
        # The marker says how far the rows reach. See `Marker`.
        self.offset = self.history_offset = 0
        self.has_history = False
        self._last: Fingerprint | None = None
        # The engine's own counts run ahead of the rows while a batch's messages are sent.
        self._erasure_counts = self.engine.erasure_counts.tobytes()

        # The next checkpoint takes these.
        self._unsaved: dict[bytes, bytes] = {}
        self._outbox: dict[str, tuple[list[bytes | None], list[bytes | None]]] = {}
        self._saved_offset = self._saved_history = 0
        self._saving = asyncio.Lock()
        self.saving_since: float | None = None
        self.saved_at = time.monotonic()

    @property
    def working(self) -> bool:
        return self.ready and self.assigned

    @property
    def caught_up(self) -> bool:
        """A lag of 0 is believed only while the broker keeps confirming it."""
        return self.lag == self.held_back == 0 and time.monotonic() - self.advanced_at < CHECKPOINT_S

    @property
    def behind(self) -> bool:
        return (self.lag or 0) > _BACKLOG

    @property
    def checkpoint_is_due(self) -> bool:
        return not self.behind or time.monotonic() - self.saved_at > _BACKLOG_CHECKPOINT_S

    @property
    def alerts_wait(self) -> bool:
        return self._context.topics.risk in self._outbox

    @property
    def learners(self) -> int:
        return len(self.rows) - len(self._erasure_keys)

    def _track_erasures(self, changed: Iterable[bytes]) -> None:
        for key in (key for key in changed if key.startswith(KEY_PREFIX)):
            if key in self.rows:
                self._erasure_keys.add(key)
            else:
                self._erasure_keys.discard(key)

    def note_progress(self) -> None:
        self.advanced_at = time.monotonic()

    async def recover(self) -> None:
        context = self._context
        marker = await self._changelog.open(self.rows, self.note_progress)
        self.offset = await verify_origin(context, self.number, marker)
        if marker:
            self._last, self._saved_offset = marker.last, marker.offset
            self.engine.erasure_counts[:] = marker.unpacked_counts()
            self._erasure_counts = self.engine.erasure_counts.tobytes()
            self._track_erasures(self.rows)
            self.history_offset = self._saved_history = marker.history_offset
            self.has_history = marker.has_history
        elif context.topics.foreign_input:
            self.write(await erasures_ahead(context, self.number, self.note_progress))
        async for offer in offers(context.broker, context.topics.history, {self.number: self.history_offset}):
            self.take_history(offer)

    def take_history(self, offer: Offer) -> None:
        """Store the rows that a backfill offers, unless ours are newer."""
        self.write(merged(self.rows, offer.rows))
        self.history_offset = offer.end
        self.has_history |= bool(offer.rows)
        self.note_progress()

    def write(self, rows: dict[bytes, bytes], read: Fetched | None = None) -> None:
        """This comes last in a step, so that no checkpoint has rows whose messages are yet to be sent."""
        store(self.rows, rows)
        self._unsaved.update(rows)
        if max(rows, default=b"") >= KEY_PREFIX:
            self._track_erasures(rows)
        self._erasure_counts = self.engine.erasure_counts.tobytes()
        if read:
            self.offset = max(self.offset, read.end)
            self._last = Fingerprint.of(read.records[-1]) if read.records else self._last
            self.note_progress()

    def send_with_checkpoint(self, topic: str, records: Encoded) -> None:
        if records[0]:
            for waiting, more in zip(self._outbox.setdefault(topic, ([], [])), records, strict=True):
                waiting += more

    async def checkpoint(self, last: bool = False) -> int:
        """Make the work so far final, and return the offset that it reaches."""
        async with self._saving:
            moved = (self.offset, self.history_offset) != (self._saved_offset, self._saved_history)
            silence = (0 if last else _SILENCE_WITH_ROWS_S) if self.rows else _LONGEST_SILENCE_S
            if self.ready and (moved or self._unsaved or self._outbox):
                await self._save()
            elif self.ready and time.monotonic() - self.saved_at >= silence:
                try:
                    await self._save()
                except ProducerFenced:  # the new owner has missed nothing, so we can simply rejoin
                    self.ready, self.fenced = False, True
            return self._saved_offset

    async def _save(self) -> None:
        """A crash at any step leaves the previous checkpoint, and no alert or outcome from after it."""
        context = self._context
        self.saving_since = time.monotonic()
        await self._changelog.begin()
        while True:
            # 1. Take rows, messages and offset at one instant. Later batches go on meanwhile.
            marker = self._marker()
            rows, self._unsaved = self._unsaved, {}
            messages, self._outbox = self._outbox, {}
            # 2. Write them in one transaction. This fails if the partition has a newer owner.
            if await self._changelog.add(rows, marker, messages):
                break
            log.error(
                "%s was made anew, so partition %d is written again", context.topics.changelog, self.number
            )
            self._unsaved = self.rows | self._unsaved
        # 3. The broker must have every score and rejection of the events that the offset passes.
        await context.sender.flush()
        # 4. Commit. Only now do consumers see the alerts and outcomes.
        await self._changelog.commit()
        self._saved_offset, self._saved_history = marker.offset, marker.history_offset
        self.saved_at, self.saving_since = self.saving_since, None

    def _marker(self) -> Marker:
        return Marker(
            topic=self._context.topics.events,
            partitions=self._context.partitions,
            offset=self.offset,
            last=self._last,
            erasure_counts=zlib.compress(self._erasure_counts, 1),
            history_offset=self.history_offset,
            has_history=self.has_history,
        )

    async def close(self) -> None:
        async with self._saving:
            await self._changelog.close()
