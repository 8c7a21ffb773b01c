"""The learners' table, and the Store that keeps its rows by partition and logs them at each checkpoint."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import faust
from faust.stores import base
from mode.utils.collections import FastUserDict

from stream.state.partition import CHECKPOINT_S, Fetched, Partition

_TICKS = 10
TICK_S = CHECKPOINT_S / _TICKS

# A partition's number and a learner's id. Producers choose the partition, so the id does not tell it.
Key = tuple[int, bytes]


class Store(base.Store[Key, bytes]):
    def __post_init__(self) -> None:
        self.partitions: dict[int, Partition] = {}
        # It is held while rows may change, so that a rebalance or a stop falls between batches.
        self.lock = asyncio.Lock()

    def __getitem__(self, key: Key) -> bytes:
        return self.partitions[key[0]].rows[key[1]]

    def __setitem__(self, key: Key, row: bytes) -> None:
        self.partitions[key[0]].write({key[1]: row})

    def __delitem__(self, key: Key) -> None:
        self[key] = b""

    def __iter__(self) -> Iterator[Key]:
        return ((number, learner) for number, each in self.partitions.items() for learner in each.rows)

    def __len__(self) -> int:
        return sum(len(partition.rows) for partition in list(self.partitions.values()))

    def _unused(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("each partition recovers itself from the changelog")

    apply_changelog_batch = reset_state = backup_partition = restore_backup = _unused


class LearnerTable(faust.Table[Key, bytes]):
    data: Store
    # Faust's own would send each change at once, outside the checkpoint's transaction.
    __setitem__, __delitem__ = FastUserDict.__setitem__, FastUserDict.__delitem__

    def _new_store(self) -> Store:
        self._ticks = Counter[str]()
        return Store("memory://", self.app, self)

    @property
    def lock(self) -> asyncio.Lock:
        return self.data.lock

    def read(self, partition: int) -> Mapping[bytes, bytes]:
        return MappingProxyType(self.data.partitions[partition].rows)

    def write(self, partition: int, rows: dict[bytes, bytes], read: Fetched | None = None) -> None:
        """Store the rows that the records in `read` have changed. An empty row is deleted."""
        self.data.partitions[partition].write(rows, read)

    def in_turn(self, duty: str) -> list[Partition]:
        """Return this tick's share of the working partitions, so that no pause is long."""
        self._ticks[duty] += 1
        working = [partition for partition in self.data.partitions.values() if partition.working]
        return working[self._ticks[duty] % _TICKS :: _TICKS]
