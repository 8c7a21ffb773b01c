"""A sample of the latest input, and what is wrong with it whatever the model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from models.decode import Refusal, decode
from models.engine.policy import ALERT_LIFE_MS
from models.events import FIELDS
from models.table import SCHEMA, to_frame
from producers.doctor.findings import Finding
from stream.broker import Broker
from stream.faustfix.records import Record, keys_and_values
from stream.reading import partitions_of, reader, until

_RECORDS = 60_000
# A few bad records are a fact of life. Above this share, the producer is at fault.
_TOLERATED = 0.01


@dataclass
class Sample:
    records: int = 0
    # Each partition's in order, with their `partition` and `sent_ms`.
    events: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    refusals: Counter[str] = field(default_factory=Counter)


async def latest(broker: Broker, topic: str, count: int) -> dict[int, list[Record]]:
    """About so many records, evenly from the ends of the partitions."""
    partitions, found = await partitions_of(broker, topic), defaultdict[int, list[Record]](list)
    async with reader(broker, partitions) as consumer:
        starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        for partition in partitions:
            consumer.seek(partition, max(starts[partition], ends[partition] - count // len(partitions) - 1))
        async for partition, records in until(consumer, ends):
            found[partition.partition] += records
    return found


async def take(broker: Broker, topic: str) -> Sample:
    found = await latest(broker, topic, _RECORDS)
    records = [record for each in found.values() for record in each]
    batch, refusals = decode(*keys_and_values(records))
    partitions = [number for number, each in found.items() for _ in each]
    events = to_frame(batch).with_columns(
        partition=pl.Series([partitions[place] for place in batch.places], dtype=pl.Int64),
        sent_ms=pl.Series([records[place].timestamp for place in batch.places], dtype=pl.Int64),
    )
    # An erasure is sent to every partition.
    kept = events.filter(pl.col("type").ne_missing("erase"))
    return Sample(len(records), kept, Counter(map(_cause, refusals.values())))


def _cause(refusal: Refusal) -> str:
    """The reason itself can quote the event, so only the name of the field at fault is taken from it."""
    places = {name: max(refusal.reason.rfind(f"{mark}{name}`") for mark in "`.") for name in FIELDS}
    name = max(places, key=places.__getitem__)
    return f"invalid `{name}`" if refusal.code == "invalid" and places[name] >= 0 else refusal.code


def check(sample: Sample) -> Iterator[Finding]:
    if not sample.records:
        remedy = "Send events as docs/events.md shows, and run this again"
        yield Finding("events", "warning", "the events topic is empty", remedy)
        return
    of_all, refusals = f"of the latest {sample.records:,} records", sample.refusals.copy()
    if wrong := refusals.pop("wrong_key", 0):
        remedy = "Key each record by its learner_id as plain UTF-8 text. Then run `stopout replay --rejected`"
        yield Finding("keys", "problem", f"{wrong:,} {of_all} have the wrong key, and are rejected", remedy)
    elif len(sample.events):
        yield Finding("keys", "ok", "every event is keyed by its learner_id")

    if invalid := refusals.total():
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in refusals.most_common(5))
        yield Finding(
            "events",
            "problem" if invalid > _TOLERATED * sample.records else "warning",
            f"{invalid:,} {of_all} are not events: {causes}",
            "Fix the producer. The rejected topic has each record with its reason",
        )
    else:
        yield Finding("events", "ok", f"all {of_all} are well formed")

    spread = sample.events.group_by("learner_id").agg(pl.col("partition").n_unique())["partition"]
    if split := (spread > 1).sum():
        yield Finding(
            "partitioning",
            "problem",
            f"{split:,} of {len(spread):,} learners have events in several partitions, "
            "so each is scored as several learners",
            "Give all producers one partitioner: partitioner=murmur2_random makes librdkafka agree with Java",
        )
    elif len(sample.events):
        yield Finding("partitioning", "ok", "each learner's events are in one partition")

    delay_ms = sample.events.select((pl.col("sent_ms") - pl.col("time").dt.epoch("ms")).median()).item()
    if delay_ms is not None:
        yield _clock(delay_ms)


def _clock(delay_ms: float) -> Finding:
    if abs(delay_ms) <= ALERT_LIFE_MS:
        return Finding("clock", "ok", "events arrive at about their own time")
    harm = "before they arrive, so alerts have expired" if delay_ms > 0 else "ahead, so alerts expire late"
    remedy = "Unless this is a replay, check the platform's clock and time zone, and send events at once"
    minutes = abs(delay_ms) / 60_000
    span = f"{minutes:,.0f} minutes" if minutes < 2880 else f"{minutes / 1440:,.0f} days"
    return Finding("clock", "warning", f"events are dated {span} {harm}", remedy)
