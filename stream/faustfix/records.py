"""Changes to aiokafka's handling of records, each with its reason."""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from aiokafka import AIOKafkaProducer
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import CorruptRecordException, IllegalOperation
from aiokafka.producer.message_accumulator import BatchBuilder, MessageAccumulator
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from google_crc32c import value as crc32c

# Kafka's own client keeps to about this, and Event Hubs hangs up on a request that is a little larger.
_REQUEST_BYTES = 1_000_000
# A batch starts with its offset, its length, an epoch, a version, and the checksum of what follows.
_HEAD, _LENGTH_END = struct.Struct(">8xi5xI"), 12
_drain = MessageAccumulator.drain_by_nodes

Headers = list[tuple[str, bytes]]


class Record(Protocol):
    """This is what a consumer returns once `patch` has run."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


def keys_and_values(records: Sequence[Record]) -> tuple[list[bytes | None], list[bytes | None]]:
    return [record.key for record in records], [record.value for record in records]


def patch() -> None:
    # Copying each parsed record into a ConsumerRecord costs more than decoding its JSON.
    PartitionRecords._consumer_record = staticmethod(lambda _partition, record: record)
    PartitionRecords.__iter__ = lambda self: self._records_iterator
    # Compaction can leave a transaction's marker as an empty batch. aiokafka raises on one, so a
    # changelog could not be read again. Kafka's own client takes it for no abort, and so do we.
    PartitionRecords._contains_abort_marker = staticmethod(_is_abort)
    TransactionManager.increment_sequence_number = _count_records
    fetcher.MemoryRecords = _CheckedRecords
    MessageAccumulator.drain_by_nodes = _drain_some


def _drain_some(queues: Any, ignore_nodes: set[int], muted_partitions: set[object]) -> Any:
    """aiokafka would put a batch of every partition into one request, however large that grows."""
    muted, sizes = set(muted_partitions), Counter[int]()
    for partition, batches in queues._batches.items():
        if partition not in muted:
            leader, size = queues._cluster.leader_for_partition(partition), batches[0]._builder.size()
            if sizes[leader] and sizes[leader] + size > _REQUEST_BYTES:
                muted.add(partition)
            sizes[leader] += size
    return _drain(queues, ignore_nodes, muted)


class _CheckedRecords:
    """This takes the place of `check_crcs`, which refuses the embedded broker's unsummed commit markers.

    It also sums with the processor's own instruction. aiokafka's table would take 4% of a worker's time.
    """

    def __init__(self, data: bytes) -> None:
        records = MemoryRecords(data)
        self.has_next = records.has_next
        self.size_in_bytes = records.size_in_bytes
        self._next, self._rest = records.next_batch, memoryview(data)

    def next_batch(self) -> Any:
        batch = self._next()
        length, checksum = _HEAD.unpack_from(self._rest)
        end = _LENGTH_END + length
        summed, self._rest = self._rest[_HEAD.size : end], self._rest[end:]
        # A batch from before Kafka 0.11 has another kind of checksum, which aiokafka knows.
        if crc32c(summed) == checksum or batch.validate_crc() or (batch.is_control_batch and not checksum):
            return batch
        raise CorruptRecordException("a batch does not match its checksum")


def _count_records(manager: Any, partition: object, count: int) -> None:
    """Kafka's sequence numbers wrap to 0. aiokafka's turn negative, which the broker refuses."""
    manager._sequence_numbers[partition] = (manager._sequence_numbers[partition] + count) % 2**31


def _is_abort(batch: Any) -> bool:
    record = next(iter(batch), None)
    return record is not None and ControlRecord.parse(record.key) == ABORT_MARKER


@contextmanager
def first_failure(producer: AIOKafkaProducer) -> Iterator[None]:
    """A producer that was fenced complains only of its state. Raise what put it into that state."""
    try:
        yield
    except (AssertionError, IllegalOperation) as error:
        raise (producer._message_accumulator._exception or error) from None


def fill(
    producer: AIOKafkaProducer,
    keys: Sequence[bytes | None],
    values: Sequence[bytes | None],
    start: int,
    now: int,
    size: int,
    headers: Sequence[Headers] = (),
) -> Any:
    """Put records from `start` on into a batch of `size` bytes. The public `append` is three times slower."""
    batch = BatchBuilder(size, 0, is_transactional=producer._txn_manager.transactional_id is not None)
    append, count = batch._builder.append, 0
    no_headers: Headers = []
    for index in range(start, len(keys)):
        if append(count, now, keys[index], values[index], headers[index] if headers else no_headers) is None:
            break
        count += 1
    batch._relative_offset = count
    return batch
