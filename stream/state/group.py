"""Membership of the consumer group: which partitions are ours, and where to read them from."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import InconsistentGroupProtocolError, OffsetOutOfRangeError, ProducerFenced

from models.errors import StopoutError
from stream.context import Context
from stream.kafka.assignor import Claim, StickyAssignor
from stream.monitoring.vitals import Vitals
from stream.state.checkpoints import Checkpoints
from stream.state.partition import CHECKPOINT_S, Fetched, Partition
from stream.state.store import Store

log = logging.getLogger(__name__)

SESSION_TIMEOUT_S = 10
# With no event for this long, the wall clock says which sessions are idle.
QUIET_S = 30.0


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, context: Context, store: Store, spawn: Callable[..., asyncio.Future[None]]) -> None:
        self.partitions, self._lock = store.partitions, store.lock
        self.joined = self._standing_by = False
        self._context, self._spawn = context, spawn
        self._polled_at = self._busy_at = time.monotonic()
        self._recoveries: dict[int, asyncio.Future[None]] = {}
        self._fetched_at: dict[int, int | None] = {}
        self._generation = -1
        self._consumer = context.broker.consumer(
            group_id=context.topics.app,
            auto_offset_reset="none",
            session_timeout_ms=SESSION_TIMEOUT_S * 1000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=25_000,
            metadata_max_age_ms=15_000,
            fetch_max_bytes=2**20,
            partition_assignment_strategy=[
                StickyAssignor(lambda: Claim(self._generation, [*self.partitions]))
            ],
        )
        self.checkpoints = Checkpoints(context, self._consumer, self.partitions, spawn)

    @property
    def quiet(self) -> bool:
        return time.monotonic() - self._busy_at > QUIET_S

    def vitals(self) -> Vitals:
        """Another thread may call this."""
        partitions = list(self.partitions.values())
        moments = [self._polled_at, *(p.advanced_at for p in partitions)]
        moments += [since for p in partitions if (since := p.saving_since)]
        return Vitals(
            stalled_s=time.monotonic() - min(moments),
            ready=self._standing_by or (self.joined and all(p.ready for p in partitions)),
            lags={p.number: p.lag + p.held_back for p in partitions if p.lag is not None},
            held_back=sum(p.held_back for p in partitions),
            learners=sum(p.learners for p in partitions),
            open_sessions=sum(p.sweeper.open_sessions for p in partitions),
            has_history=any(p.has_history for p in partitions),
        )

    async def join(self) -> None:
        await self._consumer.start()
        self._consumer.subscribe([self._context.topics.events], listener=self)

    async def leave(self) -> None:
        await self._release(list(self.partitions))
        await self._consumer.stop()

    async def fetch(self) -> list[Fetched]:
        try:
            fetched = await self._consumer.getmany(timeout_ms=250)
        except OffsetOutOfRangeError:
            raise StopoutError(
                f"{self._context.topics.events} was recreated or cut short while being read"
            ) from None
        except InconsistentGroupProtocolError:
            if not self._standing_by:
                log.info("standing by until the workers of another version have left the group")
            self._standing_by = True
            fetched = {}
            await asyncio.sleep(0.25)
        # A fenced partition is read anew after the rebalance. If none comes, we have no way back to it.
        fenced = [p.saving_since for p in self.partitions.values() if p.fenced and p.saving_since]
        if fenced and time.monotonic() - min(fenced) > SESSION_TIMEOUT_S and self.joined:
            raise ProducerFenced
        batches = []
        for partition in [each for each in self.partitions.values() if each.working]:
            source = self._source(partition.number)
            position, end, fetched_at = self._consumer.cursor(source)
            if position is None or end is None:
                continue
            if position > partition.offset:
                batches.append(Fetched(partition, fetched.get(source, []), position))
            partition.lag, partition.held_back = max(end - position, 0), self._consumer.held_back(source)
            if position >= end and fetched_at != self._fetched_at.get(partition.number):
                self._fetched_at[partition.number] = fetched_at
                partition.note_progress()  # the broker has just said that there is nothing to do
        # Silence during an outage or a rebalance does not show that the learners are gone.
        if batches or not self.joined or self.vitals().stalled_s > 2 * CHECKPOINT_S:
            self._busy_at = time.monotonic()
        self._polled_at = time.monotonic()
        if any(each.partition.behind for each in batches):
            await self._consumer.ask_for_more()
        return batches

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.joined = False
        async with self._lock:
            for partition in self.partitions.values():
                partition.assigned = False
            # As a task of the worker's, because aiokafka only logs what a listener raises.
            await asyncio.wait([self._spawn(self.checkpoints.take_all())])

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """This never yields, so nothing is fetched from a partition before its position is set."""
        numbers = {source.partition for source in assigned}
        # After a missed generation someone else may have had a partition, so our rows may be stale.
        unbroken = self._consumer.generation == self._generation + 1
        self._generation = self._consumer.generation
        lost = [n for n, each in self.partitions.items() if n not in numbers or each.fenced or not unbroken]
        released = self._spawn(self._release(lost))
        for number in sorted(numbers):
            if number not in self.partitions:
                self.partitions[number] = Partition(self._context, number)
                self._recoveries[number] = self._spawn(self._recover(self.partitions[number], released))
            self._position(self.partitions[number])
        self.joined, self._standing_by = True, False
        log.info("assigned partitions %s", sorted(numbers))

    async def _recover(self, partition: Partition, released: asyncio.Future[None]) -> None:
        started = time.monotonic()
        await asyncio.wait([released])
        count = len(self._consumer.partitions_for_topic(self._context.topics.events) or ())
        if count > self._context.partitions:
            raise StopoutError(f"{self._context.topics.events} was repartitioned under the learners' rows")
        await partition.recover()
        partition.ready = True
        if self.joined:
            self._position(partition)
        seconds = time.monotonic() - started
        log.info(
            "recovered %d rows of partition %d in %.2f s", len(partition.rows), partition.number, seconds
        )

    def _position(self, partition: Partition) -> None:
        source = self._source(partition.number)
        partition.assigned = True
        partition.note_progress()
        self._consumer.seek(source, partition.offset)
        (self._consumer.resume if partition.ready else self._consumer.pause)(source)

    def _release(self, numbers: list[int]) -> Coroutine[Any, Any, None]:
        """Forget partitions at once. The coroutine closes their connections."""
        partitions = [self.partitions.pop(number) for number in numbers]
        recoveries = [self._recoveries.pop(number) for number in numbers]
        for partition, recovery in zip(partitions, recoveries, strict=True):
            partition.ready = False
            recovery.cancel()

        async def close() -> None:
            await asyncio.gather(*recoveries, return_exceptions=True)
            await asyncio.gather(*(partition.close() for partition in partitions))

        return close()

    def _source(self, number: int) -> TopicPartition:
        return TopicPartition(self._context.topics.events, number)
