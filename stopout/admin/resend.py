"""Sends rejected records to the events topic again, each once, under the right key where it has one."""

import contextlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import msgspec
import polars as pl
from aiokafka import TopicPartition

from models.schema.decode import Refusal, decode, parse
from models.schema.messages import Rejected
from models.schema.table import TIME_MS, to_frame
from producers.relay import relay
from producers.survey.app import survey
from producers.survey.erasures import Erasures
from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.reading import everything, partitions_of
from stream.kafka.topics import Topics


@dataclass
class _Waiting:
    message: Rejected
    learner: bytes | None = None  # This is the right key, if the record is otherwise a valid event.
    time: int | None = None
    closes: bool = False
    arrival: int | None = None  # This is the original's timestamp, if the events topic still has it.

    @property
    def order(self) -> tuple[int, bool, int, int]:
        """Wrong keys have spread a learner's events over the partitions, so their times order them."""
        return self.time or self.arrival or 0, self.closes, self.arrival or 0, self.message.offset


async def resend(broker: Broker, topics: Topics) -> Counter[str]:
    """Count those `sent`, `erased`, and `unavailable`: cut short, or too old to check for an erasure."""
    counts = Counter({"sent": 0, "erased": 0, "unavailable": 0})
    sources = await partitions_of(broker, topics.rejected)
    async with relay(broker, topics, "resend") as out:
        waiting, read = await _unsent(broker, topics, await out.offsets(sources))
        originals = {
            (w.message.partition, w.message.offset): w for w in waiting if w.message.topic == topics.events
        }

        def note_arrivals(partition: int, records: list[Record]) -> None:
            for record in records:
                if original := originals.get((partition, record.offset)):
                    original.arrival = record.timestamp

        found = await survey(broker, topics, on_records=note_arrivals)
        learners = list({each.learner for each in waiting if each.learner})
        # They go beside the learner's other events, whichever partitioner the platform uses.
        homes = dict(zip(learners, found.homes.of(learners, found.homes.likeliest()), strict=True))
        outbox = defaultdict(list)
        for each in sorted(waiting, key=lambda each: each.order):
            if _is_erased(each, found.erasures):
                counts["erased"] += 1
            elif each.message.truncated or each.arrival is None:
                counts["unavailable"] += 1
            else:
                number = homes[each.learner] if each.learner else each.message.partition
                outbox[topics.events, number].append((each.learner or each.message.key, each.message.value))
                counts["sent"] += 1
        if read:
            await out.commit(outbox, read)
    return counts


async def _unsent(
    broker: Broker, topics: Topics, done: dict[TopicPartition, int]
) -> tuple[list[_Waiting], dict[TopicPartition, Record]]:
    waiting, read, seen = [], {}, set()
    async for source, records in everything(broker, topics.rejected):
        for record in records:
            read[source] = record
            with contextlib.suppress(msgspec.DecodeError):
                message = msgspec.json.decode(record.value or b"", type=Rejected)
                if message.id not in seen and record.offset >= done.get(source, 0):
                    waiting.append(_Waiting(message))
                seen.add(message.id)
    _identify(waiting)
    return waiting, read


def _identify(waiting: list[_Waiting]) -> None:
    values = [each.message.value for each in waiting]
    keys = [
        None if isinstance(e := parse(value), Refusal) else str(e.learner_id).encode() for value in values
    ]
    batch, _ = decode(keys, values)
    events = to_frame(batch).select(TIME_MS, pl.col("outcome").is_not_null() | pl.col("completed"))
    for place, key, (time, closes) in zip(batch.places, batch.keys, events.iter_rows(), strict=True):
        each = waiting[place]
        each.learner, each.time, each.closes = key, time, bool(closes)


def _is_erased(each: _Waiting, erasures: Erasures) -> bool:
    message = each.message
    suspects = [each.learner, message.key]
    if not each.learner:
        suspects += [learner for learner in erasures.named if learner in (message.value or b"")]
    return any(
        erasure.covers(each.time, message.partition, message.offset, each.arrival or 0)
        for erasure in filter(None, map(erasures.of, suspects))
    )
