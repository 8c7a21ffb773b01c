"""A sample of the latest input, and what is wrong with it whatever the model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from models.engine.columns import ERASE, NO_TIME
from models.engine.policy import ALERT_LIFE_MS
from models.schema.decode import ENVELOPE, REGISTRY_PREFIX, Batch, Refusal, decode
from models.schema.fields import EVENT_FIELDS, Field
from stopout.admin.doctor.findings import Finding
from stream.faustfix.records import Record, keys_and_values

RECORDS = 60_000
# A few bad records are a fact of life. Above this share, the producer is at fault.
_TOLERATED = 0.01
_WRAPPINGS = {REGISTRY_PREFIX: "a Schema Registry prefix", ENVELOPE: "a Kafka Connect or Debezium envelope"}
_UNWRAP = (
    "A worker reads only plain events. Send these to a topic of their own, and run `stopout bridge --from` it"
)


class Arrival(NamedTuple):
    learner: bytes
    partition: int
    delay_ms: int | None  # from the event's own time to the record's


class Sample(NamedTuple):
    records: int
    batch: Batch  # each partition's events in order
    arrivals: list[Arrival]  # without erasures, which are sent to every partition
    refusals: Counter[str]


def sample_of(found: dict[int, list[Record]], own_fields: tuple[Field, ...] = ()) -> Sample:
    records = [record for each in found.values() for record in each]
    partitions = [number for number, each in found.items() for _ in each]
    batch, refusals = decode(*keys_and_values(records), own_fields=own_fields)
    kinds, times = batch.columns.kind.tolist(), batch.columns.time.tolist()
    arrivals = [
        Arrival(key, partitions[place], None if time == NO_TIME else records[place].timestamp - time)
        for place, key, kind, time in zip(batch.places, batch.keys, kinds, times, strict=True)
        if kind != ERASE
    ]
    names = [field.name for field in (*EVENT_FIELDS, *own_fields)]
    return Sample(len(records), batch, arrivals, Counter(_cause(each, names) for each in refusals.values()))


def _cause(refusal: Refusal, names: list[str]) -> str:
    """The reason itself can quote the event, so only the name of the field at fault is taken from it."""
    if refusal.reason in _WRAPPINGS:
        return _WRAPPINGS[refusal.reason]
    places = {name: max(map(refusal.reason.rfind, (f"`{name}`", f".{name}`", f".{name}["))) for name in names}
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
    elif sample.arrivals:
        yield Finding("keys", "ok", "every event is keyed by its learner_id")

    if invalid := refusals.total():
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in refusals.most_common(5))
        yield Finding(
            "events",
            "problem" if invalid > _TOLERATED * sample.records else "warning",
            f"{invalid:,} {of_all} are not events: {causes}",
            _UNWRAP
            if refusals.keys() & _WRAPPINGS.values()
            else "Fix the producer. The rejected topic has each record with its reason",
        )
    else:
        yield Finding("events", "ok", f"all {of_all} are well formed")

    spread = Counter(learner for learner, _ in {(each.learner, each.partition) for each in sample.arrivals})
    if split := sum(partitions > 1 for partitions in spread.values()):
        yield Finding(
            "partitioning",
            "problem",
            f"{split:,} of {len(spread):,} learners have events in several partitions, "
            "so each is scored as several learners",
            "Give all producers one partitioner: partitioner=murmur2_random makes librdkafka agree with Java",
        )
    elif sample.arrivals:
        yield Finding("partitioning", "ok", "each learner's events are in one partition")

    delays = defaultdict(list)
    for arrival in sample.arrivals:
        if arrival.delay_ms is not None:
            delays[arrival.learner].append(arrival.delay_ms)
    if delays:
        yield _clock([median(each) for each in delays.values()])


def _clock(delays_ms: list[float]) -> Finding:
    """Each learner is judged alone, since a device has a clock of its own."""
    late = [delay for delay in delays_ms if delay > ALERT_LIFE_MS]
    early = [-delay for delay in delays_ms if delay < -ALERT_LIFE_MS]
    harms = (late, "before they arrive, so alerts have expired"), (early, "ahead, so alerts expire late")
    messages = [
        f"the events of {len(some):,} of {len(delays_ms):,} learners are dated {_span(median(some))} {harm}"
        for some, harm in harms
        if some
    ]
    if not messages:
        return Finding("clock", "ok", "every learner's events arrive at about their own time")
    remedy = "Unless this is a replay, date events by the server's clock, and send them at once"
    return Finding("clock", "warning", "; ".join(messages), remedy)


def _span(milliseconds: float) -> str:
    minutes = milliseconds / 60_000
    return f"{minutes:,.0f} minutes" if minutes < 2880 else f"{minutes / 1440:,.0f} days"
