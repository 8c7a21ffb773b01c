"""The learners of the last hour, found by id or by context, each with a timer for going quiet."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from stopout.gateway.messages import Fields, Message, Quiet
from stopout.gateway.recent.learner import Learner
from stopout.gateway.tokens import Pair, Scope
from stream.kafka.sender import now_ms

WINDOW_MS = 3_600_000
MAX_LEARNERS = 100_000
TICK_MS = 250
_CONTEXTS_KEPT = 32


class Learners:
    def __init__(self) -> None:
        self._all = OrderedDict[bytes, Learner]()  # the stalest first
        self._by_context = defaultdict[Pair, set[Learner]](set)
        self._by_tick = defaultdict[int, set[Learner]](set)
        self._tick = now_ms() // TICK_MS

    def __len__(self) -> int:
        return len(self._all)

    def get(self, key: bytes) -> Learner | None:
        return self._all.get(key)

    def candidates(self, scope: Scope) -> list[Learner]:
        """Return at least those of whom this scope covers a message."""
        if scope.learner:
            return list(filter(None, [self._all.get(scope.learner.encode(errors="replace"))]))
        groups = [self._by_context.get(pair, ()) for pair in scope.context if pair[0] != "label"]
        return list(min(groups, key=len) if groups else self._all.values())

    def add(self, key: bytes, message: Message, fields: Fields) -> None:
        if (learner := self._all.get(key)) is None:
            learner = self._all[key] = Learner(key)
            if len(self._all) > MAX_LEARNERS:
                self.remove(next(iter(self._all)))
        self._all.move_to_end(key)
        learner.seen = max(learner.seen, message.stamp)
        for pair in (fields.context or {}).items():
            if pair not in learner.contexts and pair[0] != "label":
                self._index(learner, pair)
        if message.kind == "score":
            self._stop_timer(learner)
            learner.add_score(message, fields)
            self._start_timer(learner)
        else:
            learner.add_notice(message)

    def heard_from(self, key: bytes, stamp: int) -> None:
        """Note an event that has no score yet, so that a slow worker does not make its learners quiet."""
        learner = self._all.get(key)
        if learner and stamp > learner.scored_at and (learner.quiet_at or 0) > stamp:
            self._stop_timer(learner)
            learner.silent_since = stamp
            self._start_timer(learner)

    def remove(self, key: bytes) -> Learner | None:
        if learner := self._all.pop(key, None):
            self._stop_timer(learner)
            for pair in learner.contexts:
                _discard(self._by_context, pair, learner)
        return learner

    def advance(self, now: int) -> Iterator[Quiet]:
        """Forget those who have not been seen for an hour, and yield those who have just gone quiet."""
        while self._all and (stalest := next(iter(self._all.values()))).seen < now - WINDOW_MS:
            self.remove(stalest.key)
        while self._tick < now // TICK_MS:
            yield from filter(None, (learner.quiet(now) for learner in self._by_tick.pop(self._tick, ())))
            self._tick += 1

    def _index(self, learner: Learner, pair: Pair) -> None:
        if len(learner.contexts) == _CONTEXTS_KEPT:
            _discard(self._by_context, learner.contexts[0], learner)
        learner.contexts = (*learner.contexts[1 - _CONTEXTS_KEPT :], pair)
        self._by_context[pair].add(learner)

    def _start_timer(self, learner: Learner) -> None:
        if quiet_at := learner.quiet_at:
            self._by_tick[max(quiet_at // TICK_MS, self._tick)].add(learner)

    def _stop_timer(self, learner: Learner) -> None:
        if quiet_at := learner.quiet_at:
            _discard(self._by_tick, max(quiet_at // TICK_MS, self._tick), learner)


def _discard[K](index: dict[K, set[Learner]], place: K, learner: Learner) -> None:
    if group := index.get(place):
        group.discard(learner)
        if not group:
            del index[place]
