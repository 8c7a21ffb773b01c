"""An app's topics: their names, how they are created, and what must hold for them."""

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from models.errors import StopoutError
from stream.faustfix.admin import Admin
from stream.kafka.broker import PATIENCE_S, Broker
from stream.kafka.creating import create

log = logging.getLogger(__name__)

PARTITIONS = 6
_DAY_MS = 86_400_000
_START_A_WORKER = "check its name and --app, or start a worker to create it"


def _kept(days: int) -> dict[str, object]:
    # Kafka deletes whole segments only, so they must roll.
    return {"cleanup.policy": "delete", "retention.ms": days * _DAY_MS, "segment.ms": _DAY_MS}


_SETTINGS = {
    # With the producer's timestamps, an old event could be deleted unread and a future one kept for good.
    "events": _kept(30) | {"message.timestamp.type": "LogAppendTime"},
    "scores": _kept(7),
    "risk": _kept(7),
    "outcomes": _kept(90),
    "rejected": _kept(7),
    "history": _kept(30),
    "positions": {"cleanup.policy": "compact", "segment.ms": _DAY_MS},
    "learners-changelog": {
        "cleanup.policy": "compact",
        "max.compaction.lag.ms": _DAY_MS,
        "delete.retention.ms": _DAY_MS,
        "segment.ms": _DAY_MS,
        "segment.bytes": 128 * 2**20,
    },
}


class Topics:
    def __init__(self, app: str, foreign_input: str | None = None) -> None:
        self.app, self.foreign_input = app, foreign_input
        self.events = foreign_input or f"{app}.events"
        self.scores = f"{app}.scores"
        self.risk = f"{app}.risk"
        self.outcomes = f"{app}.outcomes"
        self.rejected = f"{app}.rejected"
        self.changelog = f"{app}.learners-changelog"
        self.history = f"{app}.history"
        self.written = self.scores, self.risk, self.outcomes, self.rejected, self.changelog, self.history
        # Only the bridge and `replay --rejected` use this one.
        self.positions = f"{app}.positions"
        self.own = (*([] if foreign_input else [self.events]), *self.written, self.positions)
        for name in (app, self.events):
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
                raise StopoutError(f"{name!r} cannot name a topic: use letters, digits, '.', '_' and '-'")
        if self.events in self.written:
            raise StopoutError(
                f"--input-topic must name a topic of events, and {app} writes to {self.events}"
            )

    def wanted(self, name: str) -> dict[str, str]:
        """Return the settings that are wanted for one of the app's own topics."""
        return {
            setting: str(value) for setting, value in _SETTINGS[name.removeprefix(f"{self.app}.")].items()
        }


class Problem(NamedTuple):
    message: str
    remedy: str


async def partition_counts(admin: Admin) -> dict[str, int]:
    """Count every ready topic's partitions. Asking by name would make some brokers create the topic."""
    return {
        topic["topic"]: len(topic["partitions"])
        for topic in await admin.describe_topics()
        if topic["partitions"] and not topic["error_code"]
    }


async def require(broker: Broker, topic: str, remedy: str = _START_A_WORKER) -> int:
    """Return the partition count of a topic that must exist."""
    async with broker.admin() as admin:
        counts = await partition_counts(admin)
    if topic not in counts:
        raise StopoutError(f"there is no topic {topic}; {remedy}")
    return counts[topic]


async def prepare_input(broker: Broker, topics: Topics, partitions: int | None = None) -> int:
    """Create the app's own events topic if it is missing, and return the input's partition count."""
    if topics.foreign_input:
        found = await require(broker, topics.events)
    else:
        async with broker.admin() as admin:
            found = (await _create(admin, topics, [topics.events], partitions or PARTITIONS))[topics.events]
    if partitions and partitions != found:
        log.warning(
            "--partitions %d has no effect, because %s exists and has %d. To choose their number, give "
            "--partitions to whichever command first uses a new --app",
            partitions,
            topics.events,
            found,
        )
    return found


async def prepare(broker: Broker, topics: Topics, partitions: int | None = None) -> int:
    """Create and check all that a worker needs, and return the partition count."""
    partitions = await prepare_input(broker, topics, partitions)
    async with broker.admin() as admin:
        # Checked first as well, so that a refusal leaves no new topics behind.
        await _refuse_problems(admin, topics)
        await _create(admin, topics, topics.written, partitions)
        await _refuse_problems(admin, topics)
    return partitions


async def prepare_positions(broker: Broker, topics: Topics) -> None:
    async with broker.admin() as admin:
        await _create(admin, topics, [topics.positions], 1)


async def problems(admin: Admin, topics: Topics) -> list[Problem]:
    """Find what is wrong with those of the app's topics that exist."""
    counts = await partition_counts(admin)
    found, wanted = [], counts.get(topics.events)
    for name in topics.written:
        if wanted and counts.get(name, wanted) != wanted:
            message = f"partition counts differ: {topics.events} has {wanted}, {name} has {counts[name]}"
            grow = f"stopout backfill --from-app {topics.app} --app {topics.app}"
            remedy = f"Learners' rows belong to their partitions, so stop the workers and run `{grow}`"
            found.append(Problem(message, remedy))
    if topics.changelog in counts:
        policy = (await admin.settings(topics.changelog)).get("cleanup.policy", "compact")
        if policy != "compact":
            message = f"{topics.changelog} is not compacted (cleanup.policy={policy})"
            remedy = "Set cleanup.policy=compact"
            found.append(Problem(f"{message}, so Kafka would delete learners' rows", remedy))
    return found


def forgets_within_ms(granted: Mapping[str, str]) -> int | None:
    """Return how long a topic with these settings can keep a record, or a row and then its tombstone.

    None means that the cluster sets no bound, or does not tell.
    """
    compacted = granted.get("cleanup.policy") == "compact"
    names = ("max.compaction.lag.ms", "delete.retention.ms") if compacted else ("retention.ms", "segment.ms")
    waits = [int(granted.get(name, -1)) for name in names]
    # Kafka spells "never" as -1 or as the largest number. Ten years is no bound either.
    return sum(waits) if all(0 <= wait < 3650 * _DAY_MS for wait in waits) else None


async def delete(broker: Broker, topics: Topics) -> None:
    """Remove a throwaway app's own topics."""
    async with broker.admin() as admin:
        if not await _is_embedded(admin):
            await admin.delete_topics([f"{topics.app}.{kind}" for kind in _SETTINGS])


async def _refuse_problems(admin: Admin, topics: Topics) -> None:
    if found := await problems(admin, topics):
        raise StopoutError(". ".join(found[0]))


async def _is_embedded(admin: Admin) -> bool:
    return str((await admin.describe_cluster()).get("cluster_id")).startswith("mockCluster")


async def _create(admin: Admin, topics: Topics, names: Iterable[str], partitions: int) -> dict[str, int]:
    counts = await partition_counts(admin)
    missing = [name for name in names if name not in counts]
    if missing and await _is_embedded(admin):
        await admin.describe_topics(missing)  # it has no admin API, and creates what is asked for
    else:
        await asyncio.gather(*(create(admin, name, partitions, topics.wanted(name)) for name in missing))
    async with asyncio.timeout(PATIENCE_S):
        while any(name not in counts for name in missing):
            await asyncio.sleep(0.05)
            counts = await partition_counts(admin)
    return counts
