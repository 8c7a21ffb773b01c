"""This module reads one event of Caliper 1.1 or 1.2."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from models.schema.events import MAX_NUMBER
from producers.standards.facts import Fact, Malformed, Skipped, moment, shaped, word

_ENDS: dict[str, Literal["completed", "abandoned"]] = {
    "Submitted": "completed",
    "Completed": "completed",
    "Abandoned": "abandoned",
}
_EXERCISE_EVENTS = ("AssessmentEvent", "AssignableEvent")
_LINKS = ("object", "generated", "attempt", "assignable", "isPartOf")

Entities = dict[str, dict[str, Any]]


class _Entity(Struct, rename="camel"):
    """These are the properties that we read, of any kind of entity. A link is an entity, or only its IRI."""

    id: Annotated[str, Meta(pattern=r"\S")] | None = None
    type: str | None = None
    assignee: Any = None
    assignable: Any = None
    is_part_of: Any = None
    count: Annotated[int, Meta(ge=0, le=MAX_NUMBER)] | None = None
    ended_at_time: str | None = None
    score_given: float | None = None
    max_score: float | None = None
    result_score: float | None = None
    max_result_score: float | None = None


_PROPERTIES = _Entity.__struct_encode_fields__


class _Event(Struct, rename="camel"):
    type: str
    action: str
    actor: Any
    object: Any
    id: str | None = None
    generated: Any = None
    session: Any = None
    extensions: Any = None
    event_time: str | None = None


def described(items: Iterable[Any]) -> Entities:
    """Return the entities that a message spells out, since it may name them by IRI alone elsewhere."""
    entities: Entities = {}
    waiting = list(items)
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            if isinstance(iri := item.get("id"), str):
                entities.setdefault(iri, {}).update(
                    (name, item[name]) for name in _PROPERTIES if name in item
                )
            waiting += map(item.get, _LINKS)
    return entities


def facts(value: dict[str, Any], entities: Entities) -> list[Fact]:
    if "action" not in value and not str(value.get("type")).endswith("Event"):
        raise Skipped("entity description")
    event = shaped(value, _Event)
    kind = f"{word(event.type)} {word(event.action)}"

    def follow(link: Any) -> _Entity:
        own = {"id": link} if link is None or isinstance(link, str) else link
        iri = shaped(own, _Entity).id
        return shaped(entities.get(iri or "", {}) | own, _Entity)

    if _is_open_edx(event):
        # It calls one problem an assessment, so its `Submitted` is a click on Check, and ends nothing.
        if word(event.action) != "Graded":
            raise Skipped(f"{kind} of one item")
        return [_open_edx_answer(event, follow, kind)]
    if word(event.action) == "Graded":
        return [_answer(event, follow, kind)]
    if word(event.type) in _EXERCISE_EVENTS and word(event.action) in _ENDS:
        return _ends(event, follow, kind)
    raise Skipped(kind)


def _answer(event: _Event, follow: Callable[[Any], _Entity], kind: str) -> Fact:
    attempt = follow(event.object)
    if attempt.type is None and attempt.assignee is None:
        raise Malformed("`object` is only an IRI, so the learner is unknown")
    item, whole = follow(attempt.assignable), follow(attempt.is_part_of).id
    if item.type != "AssessmentItem" and not (whole and item.type in (None, "AssignableDigitalResource")):
        raise Skipped(f"{kind} of a whole exercise")
    correct = _has_full_marks(follow(event.generated), item)
    if correct is None:
        raise Skipped(f"{kind} without a score")
    # The actor is whoever graded, and the event's time is when they did.
    ended = moment(attempt.ended_at_time, "endedAtTime")
    return Fact(
        learner=_learner(follow(attempt.assignee), "object.assignee"),
        # A second grade for one attempt is no second answer.
        id=f"{attempt.id} {ended}" if attempt.id and ended else event.id,
        time=ended or _time(event),
        session=whole or follow(item.is_part_of).id,
        is_attempt=whole is not None,
        correct=correct,
        item=item.id,
        retries=attempt.count - 1 if attempt.count else None,
    )


def _is_open_edx(event: _Event) -> bool:
    """Open edX names its sender under `extensions`, and puts the links of its objects there too."""
    extensions = event.object.get("extensions") if isinstance(event.object, dict) else None
    moved = isinstance(extensions, dict) and extensions.keys() & {"assignable", "assignee", "isPartOf"}
    is_signed = "event-routing-backends" in str(event.extensions) and isinstance(event.object, dict)
    return is_signed or (bool(moved) and "assignee" not in event.object)


def _open_edx_answer(event: _Event, follow: Callable[[Any], _Entity], kind: str) -> Fact:
    attempt = follow(event.object.get("extensions"))
    score = event.generated.get("score", event.generated) if isinstance(event.generated, dict) else None
    item = follow(attempt.assignable)
    correct = _has_full_marks(follow(score), item)
    if correct is None:
        raise Skipped(f"{kind} without a score")
    return Fact(
        learner=_learner(follow(attempt.assignee or event.actor), "object.extensions.assignee"),
        id=event.id,
        time=_time(event),
        session=follow(event.session).id,
        correct=correct,
        item=item.id,
        retries=attempt.count - 1 if attempt.count else None,
    )


def _ends(event: _Event, follow: Callable[[Any], _Entity], kind: str) -> list[Fact]:
    subject, attempt = follow(event.object), follow(event.generated)
    if subject.type == "Attempt":
        subject, attempt = follow(subject.assignable), subject
    if subject.type == "AssessmentItem":
        raise Skipped(f"{kind} of one item")
    learner = _learner(follow(attempt.assignee or event.actor), "actor")
    # A grade need not say which attempt or assessment it is part of, and this event cannot tell if they do.
    sessions = dict.fromkeys([*filter(None, (attempt.id, subject.id)), None])
    time, outcome = _time(event), _ENDS[word(event.action)]
    return [
        Fact(learner, event.id, time, name, bool(name and name == attempt.id), outcome) for name in sessions
    ]


def _time(event: _Event) -> datetime | None:
    time = moment(event.event_time, "eventTime")
    if time is None and event.event_time:
        raise Malformed("`eventTime` has no offset")
    return time


def _learner(entity: _Entity, name: str) -> str:
    if entity.type not in (None, "Person", "Agent"):
        raise Skipped("work of a group or a program")
    if not entity.id:
        raise Malformed(f"`{name}` is missing, so the learner is unknown")
    return entity.id


def _has_full_marks(score: _Entity, item: _Entity) -> bool | None:
    given = score.result_score if score.score_given is None else score.score_given
    full = score.max_score or score.max_result_score or item.max_score
    return None if given is None or not full else given >= full
