"""The erasures that lie ahead in another app's events.

A shadow app reads those events from their beginning, and would otherwise publish scores about a learner
whose erasure was confirmed long ago.
"""

from collections.abc import Callable

import numpy as np
from aiokafka import TopicPartition

from models.engine.columns import ERASE
from models.engine.engine import Engine, process, store
from models.engine.erasure import may_erase
from models.engine.history import learner_of
from models.schema.decode import Batch, decode
from stream.context import Context
from stream.faustfix.records import Record, keys_and_values
from stream.kafka.reading import reader, until
from stream.kafka.sender import now_ms


async def erasures_ahead(
    context: Context, number: int, on_progress: Callable[[], None]
) -> dict[bytes, bytes]:
    """Return the entries that all erasures in a partition of the input leave in an empty table."""
    source = TopicPartition(context.topics.events, number)
    engine = Engine()
    entries: dict[bytes, bytes] = {}
    async with reader(context.broker, [source]) as consumer:
        async for _, records in until(consumer, await consumer.end_offsets([source])):
            if erasures := _erasures(records):
                batch, rules = _decoded(erasures), context.serving.model.rules
                result = process(
                    [engine.segment(entries)], batch.learners, batch.columns, rules, now=now_ms()
                )
                store(entries, result.rows())
            on_progress()
    return {key: _a_moment_earlier(entry) for key, entry in entries.items()}


def _a_moment_earlier(entry: bytes) -> bytes:
    """The erasure itself must still count when its turn comes, and not pass for one that was resent."""
    earlier = bytearray(entry)
    learner_of(earlier)["erased_at"] -= 1
    return bytes(earlier)


def _erasures(records: list[Record]) -> list[Record]:
    likely = [each for each in records if each.value and may_erase(each.value)]
    if not likely:
        return []
    batch = _decoded(likely)
    return [likely[batch.places[index]] for index in np.flatnonzero(batch.columns.kind == ERASE).tolist()]


def _decoded(records: list[Record]) -> Batch:
    timestamps = np.array([record.timestamp for record in records], np.int64)
    return decode(*keys_and_values(records), timestamps=timestamps)[0]
