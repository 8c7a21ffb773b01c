"""This module runs the engine over a log, and offers the rows to the workers through the history topic."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import polars as pl

from models.engine.erasure import KEY_PREFIX
from models.engine.history import erased_at, merged
from models.errors import StopoutError
from producers.partitioners import Partitioner
from producers.survey.app import Report, Survey, survey
from producers.survey.homes import USUAL
from producers.survey.sifting import Sieve, erasure_rows
from producers.survey.tables import latest_markers
from stream.kafka.broker import PATIENCE_S, Broker
from stream.kafka.reading import members, partitions_of
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics, prepare

Rows = dict[bytes, bytes]


@dataclass
class Backfilled:
    learners: int  # The log has so many.
    installed: int  # So many of them got a row. For the others, the app's own row is at least as new.
    erased: int  # So many events were left out.
    partitioners: list[Partitioner]
    confirmed: bool  # Running workers have stored the rows. Otherwise workers take them when they start.


def backfill(
    broker: Broker,
    topics: Topics,
    batches: Iterable[pl.DataFrame],
    make_rows: Callable[[Iterable[pl.DataFrame]], Rows],
    partitions: int | None,
    partitioner: Partitioner | None,
    report: Report,
) -> Backfilled:
    broker.run(prepare(broker, topics, partitions))
    found = broker.run(survey(broker, topics, report))
    if partitioner:
        found.homes.seen.clear()
    partitioners = [partitioner] if partitioner else found.homes.partitioners()
    sieve = Sieve(found.erasures)
    # The app's erasures go first, so that the row of a learner who came back remembers theirs.
    rows = make_rows(chain([erasure_rows(found.erasures)], sieve.sifted(batches)))
    offers = [
        {key: row for key, row in merged(table.rows, offer).items() if row}
        for table, offer in zip(found.tables, _by_partition(rows, found, partitioners), strict=True)
    ]
    report("Handing the rows to the workers", 1)
    confirmed = broker.run(_hand_over(broker, topics, offers))
    learners = {key for key in rows if not key.startswith(KEY_PREFIX)}
    installed = learners.intersection(chain.from_iterable(offers))
    return Backfilled(len(learners), len(installed), sieve.erased, partitioners, confirmed)


def _by_partition(rows: Rows, found: Survey, partitioners: list[Partitioner]) -> list[Rows]:
    """Place each row where its learner's events go, and what an erasure left in every partition."""
    erasures = {
        key: rows[key]
        for key in rows
        if key.startswith(KEY_PREFIX) and not _has_erase_event(key, rows[key], found)
    }
    offers = [dict(erasures) for _ in found.tables]
    learners = [key for key in rows if not key.startswith(KEY_PREFIX)]
    if not partitioners and not found.homes.seen.keys() >= set(learners):
        raise StopoutError(
            "the app's learners are not where any one partitioner would put them. "
            "Name the platform's with --partitioner; `stopout doctor` says whether its producers agree"
        )
    for partitioner in partitioners or USUAL:
        for learner, number in zip(learners, found.homes.of(learners, partitioner), strict=True):
            offers[number][learner] = rows[learner]
    return offers


def _has_erase_event(key: bytes, stored: bytes, found: Survey) -> bool:
    """An erasure that is in the events topic is left to its event, which also clears the learner's alert."""
    known = found.erasures.of(key.removeprefix(KEY_PREFIX))
    return bool(known and known.offsets and known.time >= erased_at(stored))


async def _hand_over(broker: Broker, topics: Topics, offers: list[Rows]) -> bool:
    """Send the rows, and wait until running workers have them, so that the next event meets its history."""
    async with broker.producer() as producer:
        sender = Sender(producer)
        for number, offer in enumerate(offers):
            await sender.send(topics.history, number, list(offer), list(offer.values()))
        await sender.flush()
    deadline = time.monotonic() + PATIENCE_S
    async with broker.consumer() as consumer:
        ends = await consumer.end_offsets(await partitions_of(broker, topics.history))
    while await members(broker, topics.app) and time.monotonic() < deadline:
        reached = {n: marker.history_offset for n, marker in (await latest_markers(broker, topics)).items()}
        if all(reached.get(source.partition, 0) >= end for source, end in ends.items()):
            return True
        await asyncio.sleep(0.2)
    return False
