"""This module merges a topic's partitions into the order in which each learner's events happened.

A topic that is not keyed by learner spreads one session over its partitions. The records' timestamps give
only a rough order, since a whole batch shares one, so the events' own times decide where they disagree.
"""

import time
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stream.faustfix.records import Record

# A producer's batches reach their partitions at slightly different moments, so a record waits this long.
_SETTLE_S = 0.2
# A partition is read this far ahead, which is several of a producer's largest batches.
_LOOKAHEAD_BYTES, _ALL_LOOKAHEAD_BYTES, _OVERHEAD_BYTES = 4 * 2**20, 128 * 2**20, 100


class Outgoing(NamedTuple):
    """This event is ready for the events topic."""

    learner: bytes
    value: bytes
    time_ms: int | None
    closes: bool  # It is a session_end, or an answer with `completed`.


class Converted(NamedTuple):
    """This is what one record of the source has become."""

    record: Record
    events: Sequence[Outgoing]
    rejection: bytes | None = None
    rejected: int = 0  # A record may be a batch, and this many of its members were invalid.


# When an event happened, and whether it closes its session. Of two at one time, that one is the later.
_Moment = tuple[int, bool]


class _Waiting(NamedTuple):
    timestamp: int
    due: float
    size: int
    moments: list[tuple[bytes, _Moment]]  # with their learners
    converted: Converted


class Merger:
    """Each partition keeps its own order, so that one offset for each says what has been passed on."""

    def __init__(self, partitions: int) -> None:
        self._settle_s = _SETTLE_S if partitions > 1 else 0
        self._lookahead = min(_LOOKAHEAD_BYTES, _ALL_LOOKAHEAD_BYTES // partitions)
        self._queues: list[deque[_Waiting]] = [deque() for _ in range(partitions)]
        self._bytes = [0] * partitions
        # These are the moments of the waiting events, by learner and then by partition.
        self._moments = defaultdict[bytes, dict[int, deque[_Moment]]](dict)

    def add(self, partition: int, converted: Iterable[Converted]) -> None:
        due = time.monotonic() + self._settle_s
        for each in converted:
            timestamp = each.record.timestamp
            size = len(each.record.value or b"") + _OVERHEAD_BYTES
            moments = [(event.learner, (event.time_ms or timestamp, event.closes)) for event in each.events]
            self._queues[partition].append(_Waiting(timestamp, due, size, moments, each))
            self._bytes[partition] += size
            for learner, moment in moments:
                self._moments[learner].setdefault(partition, deque()).append(moment)

    def is_full(self, partition: int) -> bool:
        return self._bytes[partition] > 2 * self._lookahead

    def release(self, unread: Sequence[int]) -> Iterator[tuple[int, Converted]]:
        """Yield records with their partitions, until the next might be one that is still `unread` there."""
        now, queues = time.monotonic(), self._queues
        if any(self._bytes[partition] < self._lookahead for partition in unread):
            return
        heads = sorted((queue[0].timestamp, n) for n, queue in enumerate(queues) if queue)
        while heads:
            # A wrong clock can make every head wait for another. Then the timestamps decide.
            head = next(filter(self._may_go, heads), heads[0])
            _, partition = head
            queue = queues[partition]
            if queue[0].due > now:
                return
            yield partition, self._pop(partition)
            if self._bytes[partition] < self._lookahead and partition in unread:
                return
            heads.remove(head)
            if queue:
                insort(heads, (queue[0].timestamp, partition))

    def _may_go(self, head: tuple[int, int]) -> bool:
        """Say whether no other partition holds an earlier event of a learner of this one's first record."""
        _, partition = head
        for learner, moment in self._queues[partition][0].moments:
            for other, waiting in self._moments[learner].items():
                if other != partition and waiting[0] < moment:
                    return False
        return True

    def _pop(self, partition: int) -> Converted:
        _, _, size, moments, converted = self._queues[partition].popleft()
        self._bytes[partition] -= size
        for learner, _ in moments:
            places = self._moments[learner]
            places[partition].popleft()
            if not places[partition]:
                del places[partition]
            if not places:
                del self._moments[learner]
        return converted
