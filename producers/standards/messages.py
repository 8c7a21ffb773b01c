"""This module turns the statements of one message, of either standard, into events in their order."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple

from models.schema.events import MAX_EPOCH_MS, MIN_EPOCH_MS
from producers.standards import caliper, xapi
from producers.standards.facts import Fact, Malformed, Skipped
from producers.standards.identity import keyed, learner_hash
from producers.standards.resends import Resends

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Origin(NamedTuple):
    # A statement without an id gets one from this, so it must differ from message to message and be the
    # same each time that one is read, as a topic, a partition and an offset are.
    source: str
    time_ms: int | None = None  # dates a statement that has no time


class Hashed(NamedTuple):
    """These are the fields of an event that a statement can give."""

    learner_id: str
    type: str
    event_id: str
    session_id: str | None
    time: datetime | None
    correct: bool | None
    outcome: str | None
    item_id: str | None
    retries: int | None


class Translation(NamedTuple):
    """Each event and each error comes with the place of its statement among those given."""

    events: list[tuple[int, Hashed]]
    errors: list[tuple[int, str]]  # they name nobody
    skipped: list[str]  # the kind of each


class Standards:
    def __init__(self, key: bytes) -> None:
        self._key, self._resends = key, Resends()
        # The same learners, sessions and items come again and again.
        self._learner = lru_cache(1024)(partial(learner_hash, key))
        self._label = lru_cache(4096)(partial(keyed, key))

    def translate(self, statements: Sequence[tuple[int, Any]], origin: Origin) -> Translation:
        """Read the statements of one message. Each comes with its number in that message, from 0."""
        errors, skipped, groups = [], [], []
        entities = None
        for place, (number, item) in enumerate(statements):
            try:
                if _is_xapi(item):
                    found = xapi.facts(item)
                elif _is_caliper(item):
                    if entities is None:
                        entities = caliper.described(each for _, each in statements if _is_caliper(each))
                    found = caliper.facts(item, entities)
                else:
                    raise Malformed("it is neither an xAPI statement nor a Caliper event")
                groups.append(self._filled_in(found, place, f"{origin.source}\0{number + 1}", origin.time_ms))
            except Skipped as kind:
                skipped.append(str(kind))
            except Malformed as cause:
                errors.append((place, f"is malformed: {cause}"))
        facts = groups[0] if len(groups) == 1 == len(groups[0]) else _in_order(_rightly_named(groups))
        return Translation([(fact.place, self._hashed(fact)) for fact in facts], errors, skipped)

    def _filled_in(self, facts: list[Fact], place: int, seed: str, time_ms: int | None) -> list[Fact]:
        """Give each fact an id, and a time or a session where that can be done."""
        for index, fact in enumerate(facts):
            # What the statement says goes in too, since another file or a new topic has the same places.
            id_ = (
                self._resends.first_id(fact)
                or f"{seed}\0{fact.time}\0{fact.session}\0{fact.item}\0{fact.correct}"
            )
            fact.place, fact.id = place, id_ + "\0" * index
            if not fact.time and time_ms is not None and MIN_EPOCH_MS <= time_ms <= MAX_EPOCH_MS:
                fact.time = _EPOCH + timedelta(milliseconds=time_ms)
            if not fact.time:
                fact.session = fact.session or fact.spare_session
        return [fact for fact in facts if fact.time or fact.session] or facts

    def _hashed(self, fact: Fact) -> Hashed:
        # The IRIs of attempts and items often hold the learner's own id, so they are hashed as well.
        return Hashed(
            learner_id=self._learner(fact.learner),
            type="session_end" if fact.outcome else "submission",
            event_id=keyed(self._key, "event", fact.id or ""),
            session_id=self._label("session", fact.session) if fact.session else None,
            time=fact.time,
            correct=fact.correct,
            outcome=fact.outcome,
            item_id=self._label("item", fact.item) if fact.item else None,
            retries=fact.retries,
        )


def _is_xapi(item: Any) -> bool:
    return isinstance(item, dict) and ("verb" in item or ("actor" in item and not _is_caliper(item)))


def _is_caliper(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return "@context" in item or ("action" in item and "actor" in item) or item.keys() >= {"id", "type"}


def _rightly_named(groups: list[list[Fact]]) -> list[Fact]:
    """An end may go by several names. Where the message has its answers too, they show which is right."""
    answered = {(fact.learner, fact.session) for each in groups for fact in each if not fact.outcome}
    facts = []
    for each in groups:
        facts += [fact for fact in each if (fact.learner, fact.session) in answered] or each
    return facts


def _in_order(facts: list[Fact]) -> list[Fact]:
    """Sort by time, with the end of an attempt after its answers, though Moodle lists it first."""
    times = [fact.time for fact in facts if fact.time]
    if times and times[0] > times[-1] and times == sorted(times, reverse=True):
        facts.reverse()  # a store's page has the newest first, ties included
    last_answer: dict[tuple[str, str | None], datetime] = {}
    for fact in facts:
        if fact.time and not fact.outcome:
            attempt = fact.learner, fact.session
            last_answer[attempt] = max(fact.time, last_answer.get(attempt, fact.time))
    for fact in facts:
        if fact.time and fact.is_attempt and fact.outcome == "completed":
            fact.time = max(fact.time, last_answer.get((fact.learner, fact.session), fact.time))

    def place(fact: Fact) -> tuple[float, int]:
        time = fact.time.timestamp() if fact.time else float("inf" if fact.outcome else "-inf")
        return time, (None, "completed", "abandoned").index(fact.outcome)

    return sorted(facts, key=place)
