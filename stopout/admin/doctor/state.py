"""What the changelog shows: whether erased rows can leave the disk, and whether learners have a past."""

from models.bundle import Bundle
from producers.survey.tables import latest_markers
from stopout.admin.doctor.findings import Finding
from stopout.admin.retention import Retention, moment
from stream.kafka.broker import Broker
from stream.kafka.reading import partitions_of, reader, until
from stream.kafka.tails import latest
from stream.kafka.topics import Topics, partition_counts

_TAIL = 20


async def erasure(broker: Broker, topics: Topics, kept: Retention, is_staffed: bool) -> Finding:
    """Kafka never compacts the open segment, and only a later write closes it."""
    if is_staffed:
        return Finding("erasure", "ok", "workers write to the changelog, so Kafka goes on clearing it")
    if kept.segment is None or (deleted_at := await _last_deletion(broker, topics, kept.segment)) is None:
        return Finding("erasure", "ok", "no deleted row was found in the changelog's open segments")
    message = (
        f"a deleted row is still in {topics.changelog}, which Kafka clears only while a worker writes to it"
    )
    until_ = moment(deleted_at + (kept.row or kept.segment))
    remedy = f"Have a worker running now and until {until_}, or delete that topic if the app is retired"
    return Finding("erasure", "problem", message, remedy)


async def _last_deletion(broker: Broker, topics: Topics, segment_ms: int) -> int | None:
    """Return the time of the latest tombstone that no write has followed by a segment's length."""
    partitions = await partitions_of(broker, topics.changelog)
    tails = await latest(broker, topics.changelog, _TAIL * len(partitions))
    since = {
        p: max(tail[-1].timestamp - segment_ms, 0) for p in partitions if (tail := tails.get(p.partition))
    }
    async with reader(broker, since) as consumer:
        for partition, found in (await consumer.offsets_for_times(since)).items():
            consumer.seek(partition, found.offset if found else 0)
        records = until(consumer, await consumer.end_offsets(list(since)))
        return max([r.timestamp async for _, some in records for r in some if r.value is None], default=None)


async def history(broker: Broker, topics: Topics, bundle: Bundle) -> Finding:
    leaning = [name for name in bundle.features if bundle.catalog.features[name].from_history]
    if not leaning:
        return Finding("history", "ok", "the model reads nothing from a learner's earlier sessions")
    if await _has_history(broker, topics):
        return Finding("history", "ok", "the app has been given its learners' history")
    message = (
        f"the model reads {len(leaning)} features of earlier sessions, such as {leaning[0]}, but the app was "
        "given no history, so it takes learners who began before it for newcomers"
    )
    return Finding(
        "history", "warning", message, f"Run `stopout backfill LOG --app {topics.app}` on the full log"
    )


async def _has_history(broker: Broker, topics: Topics) -> bool:
    if any(marker.has_history for marker in (await latest_markers(broker, topics)).values()):
        return True
    async with broker.admin() as admin:
        if topics.history not in await partition_counts(admin):
            return False
    return any((await latest(broker, topics.history, 0)).values())
