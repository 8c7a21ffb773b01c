"""One step of a load test holds a fixed rate for a fixed time."""

import asyncio
import gc
import time
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from producers.load.crowd import Crowd, will_be_scored
from producers.load.routes import Arrivals, Route
from producers.pacing import Records

# A step's events are made beforehand and held in memory, at about 1 KB each with their scores.
MAX_EVENTS = 5_000_000
# A score counts as missing once none has come for this long.
_SILENCE_S = 10
_MADE_AT_ONCE = 250_000


@dataclass(frozen=True)
class Step:
    rate: float
    events: int
    sent_rate: float
    scored_rate: float  # in events, so that submissions which get no score do not lower it
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None
    lag: int  # scores still awaited when the last event was sent
    missing: int
    repeated: int
    generator_late_ms: float  # the 99th percentile of how late events were sent
    generator_limited: bool
    held: bool
    alert_p99_ms: float | None  # of the answers that bring an alert, where each request waits for its own


class _Tag(msgspec.Struct, gc=False):
    event_id: str | None = None
    alert: str | None = None


class Driver:
    def __init__(self, route: Route, crowd: Crowd) -> None:
        self._route, self._crowd = route, crowd

    async def run(self, rate: float, seconds: float, limit_ms: float) -> Step:
        first, count = self._crowd.made, max(round(rate * seconds), 1)
        records, expected = await asyncio.to_thread(self._make, count)
        arrivals: Arrivals = []
        gc.disable()  # a collection among millions of records would pass for the workers' latency
        listening = asyncio.create_task(self._route.listen(arrivals))
        try:
            start = time.monotonic()
            due = start + np.arange(count) / rate
            queued = await self._route.send(records, due)
            first_read, reads, alerted = await self._collect(arrivals, first, expected)
        finally:
            listening.cancel()
            gc.enable()

        answered = expected & (reads > 0)
        latencies = (first_read - due)[answered] * 1000
        p50, p95, p99, worst = (
            np.percentile(latencies, [50, 95, 99, 100]).round(2).tolist() if len(latencies) else [None] * 4
        )
        with_alert = (first_read - due)[alerted if self._route.brings_alerts else []] * 1000
        late_ms = float(np.percentile(queued - due, 99)) * 1000
        missing = int((expected & ~answered).sum())
        held = not missing and p99 is not None and p99 <= limit_ms
        share = answered.sum() / max(expected.sum(), 1)
        return Step(
            rate=rate,
            events=count,
            sent_rate=round(count / max(float(queued[-1]) - start, count / rate)),
            scored_rate=round(
                count * share / max(float(first_read[answered].max(initial=0)) - start, count / rate)
            ),
            p50_ms=p50,
            p95_ms=p95,
            p99_ms=p99,
            max_ms=worst,
            lag=int((expected & (first_read > queued[-1])).sum()),
            missing=missing,
            repeated=int((reads - 1).clip(0).sum()),
            generator_late_ms=round(late_ms, 2),
            generator_limited=not held and late_ms > max(limit_ms, p99 or 0) / 2,
            held=held,
            alert_p99_ms=round(float(np.percentile(with_alert, 99)), 2) if len(with_alert) else None,
        )

    def _make(self, count: int) -> tuple[Records, NDArray[np.bool_]]:
        parts, scored = [], []
        for start in range(0, count, _MADE_AT_ONCE):
            events = self._crowd.next(min(count - start, _MADE_AT_ONCE))
            parts.append(self._route.records(events, self._crowd.own_fields))
            scored.append(will_be_scored(events).to_numpy())
        return Records(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(scored)

    async def _collect(
        self, arrivals: Arrivals, first: int, expected: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.int64], list[int]]:
        """Return when each event's score was first read, how often, and which events raised an alert."""
        first_read, reads = np.full(len(expected), np.inf), np.zeros(len(expected), np.int64)
        alerted: list[int] = []
        prefix = self._crowd.prefix
        decode = msgspec.json.Decoder(_Tag).decode
        wanted = int(expected.sum())
        # Parsing waits until the last score can have come, so that it delays the reading of none.
        heard_at, seen = time.monotonic(), 0
        while seen < wanted and time.monotonic() - heard_at < _SILENCE_S:
            await asyncio.sleep(0.1)
            if (arrived := sum(len(scores) for _, scores in arrivals)) > seen:
                heard_at, seen = time.monotonic(), arrived
        # A running app has other traffic too, so that count does not show that all of ours is in.
        while True:
            taken = arrivals.copy()
            arrivals.clear()
            for at, scores in taken:
                ours = [tag for tag in map(decode, scores) if (tag.event_id or "").startswith(prefix)]
                numbered = [(int(str(tag.event_id)[len(prefix) :]) - first, tag.alert) for tag in ours]
                alerted += [number for number, alert in numbered if number >= 0 and alert]
                if numbers := [number for number, _ in numbered if number >= 0]:
                    np.minimum.at(first_read, numbers, at)
                    np.add.at(reads, numbers, 1)
                    heard_at = time.monotonic() if seen >= wanted else heard_at
                await asyncio.sleep(0)
            if reads[expected].all() or time.monotonic() - heard_at > _SILENCE_S:
                return first_read, reads, alerted
            await asyncio.sleep(0.1)
