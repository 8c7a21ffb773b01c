"""A replay sends a log to the events topic at full speed, a fixed rate, or a multiple of real time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.errors import StopoutError
from models.schema.events import MIN_EPOCH_MS
from models.schema.fields import Field
from producers.pacing import Records, send_paced, to_records
from stream.kafka.broker import Broker
from stream.kafka.sender import Sender, now_ms
from stream.kafka.topics import Topics, prepare_input


class Schedule:
    """A schedule says how many seconds after the start of a replay each event is due."""

    def __init__(self, speed: float | None = None, rate: float | None = None) -> None:
        if speed is not None and rate is not None:
            raise StopoutError("give --speed or --rate, not both")
        if any(not (value is None or 0 < value < float("inf")) for value in (speed, rate)):
            raise StopoutError("--speed and --rate must be numbers above 0")
        self._speed, self._rate = speed, rate
        self._sent, self._latest = 0, 0.0
        self._first_ms: int | None = None

    def next(self, events: pl.DataFrame) -> NDArray[np.float64] | None:
        if self._rate:
            self._sent += len(events)
            return np.arange(self._sent - len(events), self._sent) / self._rate
        if not self._speed:
            return None
        if "time" not in events:
            raise StopoutError("--speed needs a log with times; use --rate")
        # Nobody wants to wait from 1970, or until 2099.
        times = events["time"].dt.epoch("ms").fill_null(0).to_numpy()
        credible = (times >= MIN_EPOCH_MS) & (times <= now_ms())
        if self._first_ms is None and credible.any():
            self._first_ms = int(times[credible][0])
        seconds = np.where(credible, (times - (self._first_ms or 0)) / 1000 / self._speed, 0)
        due: NDArray[np.float64] = np.maximum.accumulate(np.maximum(seconds, self._latest))
        self._latest = float(due[-1])
        return due


async def replay(
    broker: Broker,
    topics: Topics,
    batches: Iterable[pl.DataFrame],
    schedule: Schedule,
    after_each: Callable[[int], Awaitable[None]],
    own_fields: Sequence[Field] = (),
) -> int:
    """Return the number sent, once the broker has them all. `after_each` batch gets the count so far."""
    partitions = await prepare_input(broker, topics)

    def prepared() -> Iterator[tuple[Records, NDArray[np.float64] | None]]:
        for events in batches:
            if len(events):
                yield to_records(events, partitions, own_fields), schedule.next(events)

    source = prepared()
    sent = 0
    started: float | None = None
    async with broker.producer() as producer:
        sender = Sender(producer)
        # The next batch is made ready in a thread while this one goes out.
        upcoming = asyncio.create_task(asyncio.to_thread(next, source, None))
        while current := await upcoming:
            upcoming = asyncio.create_task(asyncio.to_thread(next, source, None))
            records, due = current
            started = started or time.monotonic()
            await send_paced(sender, topics.events, records, None if due is None else started + due)
            sent += len(records.keys)
            await after_each(sent)
        await sender.flush()
    return sent
