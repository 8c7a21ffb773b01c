"""This module turns a platform's own topic into events, each exactly once."""

import asyncio
import logging
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec
from aiokafka import TopicPartition

from models.errors import StopoutError
from models.schema.decode import Refusal
from producers.forwarding import forward
from producers.mapping.messages import Message, Problem, Translator
from producers.mapping.options import LogOptions
from producers.mapping.statements import NO_KEY
from producers.ordering import Converted, Outgoing
from stream.faustfix.records import Record
from stream.kafka.broker import Broker
from stream.kafka.topics import Topics
from stream.rejects import rejection

if TYPE_CHECKING:
    from producers.registry import Registry

log = logging.getLogger(__name__)

_RETRY_S = 2
_CAUSES_SHOWN = 10


async def bridge(
    broker: Broker,
    source: str,
    topics: Topics,
    options: LogOptions,
    registry: Registry | None,
    stop: asyncio.Event,
) -> Counter[str]:
    """Run until `stop`. Count `messages`, `events`, `rejected` records, and each kind that was skipped."""
    counts = Counter(messages=0, events=0, rejected=0)
    translator = Translator(options)

    async def convert(where: TopicPartition, records: list[Record]) -> list[Converted]:
        messages = []
        problems = defaultdict[int, list[Problem]](list)
        for number, record in enumerate(records):
            value = await _as_json(record.value or b"", registry, stop)
            if value is None:
                return []
            if isinstance(value, str):
                problems[number].append(Problem(number, None, None, value))
            elif not value:  # a change stream follows each deletion with such a record
                counts["skipped without a value"] += 1
            place = f"{where.topic}/{where.partition}/{record.offset}"
            # An empty array gives no event, and keeps the messages' numbers those of the records.
            text = value if value and isinstance(value, bytes) else b"[]"
            messages.append(Message(text, place, record.timestamp))
        done = translator.translate(messages)
        events = defaultdict[int, list[Outgoing]](list)
        for each in done.events:
            # The worker would date an erasure by our record, which may come days after the platform's.
            if each.event.get("type") == "erase" and each.event.get("time") is None:
                each.event["time"] = records[each.message].timestamp
            events[each.message].append(_outgoing(each.event))
        for problem in done.problems:
            # Rejecting these would pass over the whole topic for want of a flag.
            if problem.cause == NO_KEY:
                raise StopoutError(f"{source} {NO_KEY}")
            problems[problem.message].append(problem)
        counts.update({f"skipped {kind}": count for kind, count in done.skipped.items()})
        return [
            Converted(record, events[n], _refusal(where, record, problems[n]), len(problems[n]))
            for n, record in enumerate(records)
        ]

    await forward(broker, source, topics, convert, stop, counts)
    return counts


async def _as_json(value: bytes, registry: Registry | None, stop: asyncio.Event) -> bytes | str | None:
    """Return a record's JSON, or the cause why it has none, or None if the bridge stops while it waits."""
    # A registry's prefix is a zero and a schema's id, which is a small number.
    if not value.startswith(b"\0\0") or len(value) < 5 or not any(value[2:5]):
        return value
    if registry is None:
        if value[5:].lstrip().startswith((b"{", b"[")):
            return value[5:]
        raise StopoutError("the topic has records from a Schema Registry. Name it with --schema-registry URL")
    from producers.registry import Unavailable, Undecodable

    while not stop.is_set():
        try:
            if not registry.knows(value):
                return await asyncio.to_thread(registry.to_json, value)
            return registry.to_json(value)
        except Undecodable as cause:
            return str(cause)
        except Unavailable as cause:
            log.warning("waiting for the Schema Registry: %s", cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _RETRY_S)
    return None


def _outgoing(event: dict[str, Any]) -> Outgoing:
    time = event.get("time")
    if isinstance(time, str):
        time = msgspec.convert(time, datetime).timestamp() * 1000
    closes = event.get("type") == "session_end" or bool(event.get("completed"))
    return Outgoing(
        str(event["learner_id"]).encode(),
        msgspec.json.encode(event),
        None if time is None else round(time),
        closes,
    )


def _refusal(where: TopicPartition, record: Record, problems: list[Problem]) -> bytes | None:
    if not problems:
        return None
    by_cause = defaultdict[tuple[str | None, str], list[Problem]](list)
    for problem in problems:
        by_cause[problem.field, problem.cause].append(problem)
    causes = [f"{first}" + f" (and {len(rest)} more)" * bool(rest) for first, *rest in by_cause.values()]
    reason = "; ".join(cause[:300] for cause in causes[:_CAUSES_SHOWN])
    if problems[1:]:
        others = f"; and {len(causes) - _CAUSES_SHOWN} other causes" if causes[_CAUSES_SHOWN:] else ""
        reason = f"{len(problems)} records of this message are invalid: {reason}{others}"
    message = rejection(where.topic, where.partition, record, Refusal("invalid", reason))
    # The original names the learner, so it stays in its own topic.
    message.key, message.value, message.truncated = None, None, True
    return msgspec.json.encode(message)
