"""Goes round a partition's rows, a slice at a time, and decides what time it is for them."""

import statistics
from collections.abc import Mapping, Sequence

from models.engine.columns import NO_TIME, Ints
from models.engine.engine import Engine, Swept
from models.engine.step import REPLAYED_AFTER_MS
from stream.kafka.sender import now_ms

_LEAST_ROWS_A_STEP = 2000
_MOST_STEPS_A_ROUND = 60
# A replay's clock is read off so many learners, who are looked for among a batch's last events.
_CLOCKS_COMPARED, _LAST_EVENTS = 3, 16


class Sweeper:
    def __init__(self, retention_ms: int) -> None:
        self.open_sessions = 0  # as of the last whole round
        self._retention_ms = retention_ms
        self._waiting: list[bytes] = []
        self._counted = 0
        self._replayed_times: dict[bytes, int] = {}

    def note_times(self, keys: Sequence[bytes], times: Ints) -> None:
        """Keep the event times of the last few distinct learners whose events are history."""
        long_ago = now_ms() - REPLAYED_AFTER_MS
        for key, time in zip(keys[-_LAST_EVENTS:], times[-_LAST_EVENTS:].tolist(), strict=True):
            if NO_TIME < time < long_ago:
                self._replayed_times.pop(key, None)
                self._replayed_times[key] = time
        self._replayed_times = dict(list(self._replayed_times.items())[-_CLOCKS_COMPARED:])

    def step(
        self,
        rows: Mapping[bytes, bytes],
        engine: Engine,
        idle_ms: int,
        now: int,
        caught_up: bool,
        quiet: bool,
    ) -> Swept:
        if not self._waiting:
            self._waiting = list(rows)
        size = max(_LEAST_ROWS_A_STEP, len(rows) // _MOST_STEPS_A_ROUND)
        learners = [learner for learner in self._waiting[-size:] if learner in rows]
        del self._waiting[-size:]

        # A live session is idle only by when its events came, which no learner's clock can change. A replayed
        # one is also idle by the other replayed events' times: their median, since one of them may be wrong.
        clock = statistics.median_low(self._replayed_times.values() or [NO_TIME])
        if caught_up:
            idle_before = (now if quiet else clock) - idle_ms
            swept = engine.sweep(rows, learners, idle_before, now, now - self._retention_ms)
        else:
            swept = engine.sweep(rows, learners, clock - idle_ms)

        self._counted += swept.still_open
        if not self._waiting:
            self.open_sessions, self._counted = self._counted, 0
        return swept
