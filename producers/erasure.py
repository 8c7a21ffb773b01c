"""Erasing a learner, and knowing who has been erased so that nothing brings them back."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from models.decode import decode
from models.errors import StopoutError
from models.events import Event
from stream.broker import Broker
from stream.faustfix.records import Record, keys_and_values
from stream.reading import progress
from stream.sender import Sender
from stream.topics import Topics, require


async def erase(broker: Broker, topics: Topics, learner: str, wait_s: float) -> bool:
    """Ask the workers to forget a learner, and return whether they have within the wait."""
    try:
        key, value = learner.encode(), msgspec.json.encode(Event(learner, "erase"))
    except UnicodeError:
        raise StopoutError("no learner can have this id: it is not text") from None
    if refusals := decode([key], [value])[1]:
        raise StopoutError(f"no learner can have this id: {refusals[0].reason}")
    partitions = await require(broker, topics.events)
    async with broker.producer() as producer:
        sender = Sender(producer)
        # Producers differ in how they choose a partition, so the row could be on any.
        for number in range(partitions):
            await sender.send(topics.events, number, [key], [value])
        await sender.flush()
    async with progress(broker, topics.app, topics.events) as group:
        ends = [end for _, end in await group.offsets()]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while any(
                    reached < end for (reached, _), end in zip(await group.offsets(), ends, strict=True)
                ):
                    await asyncio.sleep(0.2)
                return True
    return False


class Erasures:
    """The latest erase events of each learner, as found in the events topic."""

    def __init__(self) -> None:
        self._found: defaultdict[bytes, dict[int, tuple[int, int]]] = defaultdict(dict)

    def look_in(self, partition: int, records: Iterable[Record]) -> None:
        likely = [r for r in records if r.value and (b"erase" in r.value or b"\\u" in r.value)]
        batch, _ = decode(*keys_and_values(likely))
        for place, key, event in zip(batch.places, batch.keys, batch.events, strict=True):
            if event.type == "erase":
                self._found[key][partition] = likely[place].offset, likely[place].timestamp

    def cover(self, partition: int, record: Record) -> bool:
        """Whether a record's learner was erased with it, or after it."""
        places = self._found.get(record.key or b"", {})
        if partition in places:
            return record.offset <= places[partition][0]
        return any(record.timestamp <= timestamp for _, timestamp in places.values())

    def include(self, learner: bytes | None) -> bool:
        return learner in self._found

    def appear_in(self, text: bytes) -> bool:
        return any(learner in text for learner in self._found)
