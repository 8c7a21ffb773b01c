"""Finds out how an app's producers choose partitions, so that a new producer can do as they do."""

import logging

from models.engine.erasure import KEY_PREFIX
from producers.partitioners import Partitioner
from producers.survey.homes import Homes
from stream.kafka.broker import Broker
from stream.kafka.tails import latest
from stream.kafka.topics import Topics, require

log = logging.getLogger(__name__)

_ENOUGH_LEARNERS = 200
# After a quiet weekend, the changelog ends with thousands of markers and no row.
_TAILS = 2_000, 200_000, 2**40


async def partitioner_in_use(broker: Broker, topics: Topics) -> Partitioner:
    """Return the one that explains where the latest rows lie. With no rows, or if none does, it is Java's.

    The rows show it better than the events, which expire, and which stay behind when an app gains partitions.
    """
    homes = Homes(await require(broker, topics.changelog), [])
    for count in _TAILS:
        exists = {
            (record.key, number): record.value is not None
            for number, records in (await latest(broker, topics.changelog, count)).items()
            for record in records
            if record.key and not record.key.startswith(KEY_PREFIX)
        }
        homes.seen = dict(place for place, is_there in exists.items() if is_there)
        if len(homes.seen) >= _ENOUGH_LEARNERS:
            break
    log.info("learners go to their partitions by %s", found := homes.likeliest())
    return found
