"""This module reads one xAPI statement, with the customs of cmi5, Moodle, Open edX and H5P."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from producers.standards import h5p
from producers.standards.facts import Fact, Malformed, Skipped, moment, shaped, word

_ANSWERS = {"answered", "responded", "evaluated"}
_ENDS: dict[str, Literal["completed", "abandoned"]] = {
    "completed": "completed",
    "passed": "completed",
    "failed": "completed",
    "submitted": "completed",
    "abandoned": "abandoned",
    "terminated": "abandoned",
}
_QUESTIONS = {"cmi.interaction", "interaction", "question"}
# To finish one of these is not to finish the exercise that it is part of.
_PARTS = {*_QUESTIONS, "video", "audio", "media", "page", "slide", "file", "link", "objective"}
_WHOLES = {"assessment", "timed-assessment", "quiz", "attempt", "course", "lesson-session", "set"}
_SESSION_EXTENSIONS = (
    "https://w3id.org/xapi/cmi5/context/extensions/sessionid",
    "https://w3id.org/xapi/openedx/extensions/session-id",
)

Filled = Annotated[str, Meta(pattern=r"\S")]


class _Account(Struct, rename="camel"):
    name: Filled | int
    home_page: str | None = None  # xAPI demands it, but H5P often leaves it out


class _Actor(Struct):
    kind: str | None = field(name="objectType", default=None)
    mbox: Filled | None = None
    mbox_sha1sum: Filled | None = None
    openid: Filled | None = None
    account: _Account | None = None


class _Definition(Struct, rename="camel"):
    type: str | None = None
    interaction_type: str | None = None
    extensions: Any = None


class _Activity(Struct, rename="camel"):
    id: str | None = None
    object_type: str | None = None
    definition: _Definition | None = None

    @property
    def kind(self) -> str:
        definition = self.definition or _Definition()
        if definition.interaction_type:
            return "set" if definition.interaction_type == "compound" else "question"
        return word(definition.type or "").lower()


class _Score(Struct):
    scaled: float | None = None
    raw: float | None = None
    max: float | None = None


class _Result(Struct):
    success: bool | None = None
    completion: bool | None = None
    score: _Score | None = None
    response: Any = None


class _Related(Struct):
    parent: list[_Activity] | _Activity | None = None
    grouping: list[_Activity] | _Activity | None = None
    category: list[_Activity] | _Activity | None = None


class _Context(Struct, rename="camel"):
    registration: str | None = None
    context_activities: _Related | None = None
    extensions: dict[str, Any] | None = None


class _Verb(Struct):
    id: str


class _Head(Struct):
    verb: _Verb


class _Statement(Struct):
    actor: _Actor
    object: _Activity
    id: str | None = None
    result: _Result | None = None
    context: _Context | None = None
    timestamp: str | None = None
    stored: str | None = None


def facts(value: Any) -> list[Fact]:
    verb = word(shaped(value, _Head).verb.id).lower()
    if verb not in _ANSWERS and verb not in _ENDS and not (verb == "scored" and "h5p" in str(value)):
        raise Skipped(verb)
    statement = shaped(value, _Statement)
    subject, result = statement.object, statement.result or _Result()
    if statement.actor.kind == "Group":
        raise Skipped(f"{verb} by a group")
    # Open edX and H5P report a set of questions as a whole, and each of its questions too.
    if subject.object_type == "GroupActivity":
        raise Skipped(f"{verb} set of questions")
    if subject.object_type not in (None, "Activity"):
        raise Skipped(f"{verb} something that is no activity")

    content = _h5p_content(statement)
    is_set = subject.kind == "set" or bool(content and content.has_questions and subject.kind != "question")
    # H5P's Essay says `scored` where the others say `answered`.
    if verb not in _ENDS and not is_set:
        return [_answer(statement, verb, content)]
    if verb not in _ENDS and not result.completion:
        raise Skipped(f"{verb} set of questions")
    if subject.kind in _PARTS:
        raise Skipped(f"{verb} {subject.kind}")
    if content.is_part if content else verb == "completed" and _is_page(statement):
        raise Skipped(f"{verb} part of an exercise")
    if content:
        subject.id = content.whole

    containers = _containers(statement)
    # Moodle ends a lesson's session, while its answers name the lesson.
    fact = _fact(statement, containers if subject.kind == "lesson-session" else [subject, *containers])
    # Open edX says `terminated` when an exam is handed in.
    finished = verb != "abandoned" and (result.completion or subject.kind == "timed-assessment")
    fact.outcome = "completed" if finished else _ENDS[verb]
    if fact.session == subject.id and not containers and subject.id:
        # A platform that relates no activities to each other sends its answers without a session.
        return [fact, Fact(fact.learner, fact.id, fact.time, None, outcome=fact.outcome)]
    return [fact]


def _answer(statement: _Statement, verb: str, content: h5p.Content | None) -> Fact:
    result = statement.result or _Result()
    correct = _is_correct(result)
    if correct is None:
        raise Skipped(f"{verb} without a result")
    # The questions of one interactive video name different parents, but they are one exercise.
    whole = [_Activity(content.whole)] if content and content.is_part else []
    fact = _fact(statement, whole + _containers(statement))
    fact.correct = correct
    fact.item = statement.object.id
    fact.spare_session = content and content.whole
    fact.response = f"{result.response or ''}" if statement.timestamp else None
    return fact


def _h5p_content(statement: _Statement) -> h5p.Content | None:
    related = (statement.context or _Context()).context_activities or _Related()
    extensions = (statement.object.definition or _Definition()).extensions
    categories = (each.id or "" for each in _listed(related.category))
    return h5p.content(statement.object.id or "", extensions if type(extensions) is dict else {}, categories)


def _is_page(statement: _Statement) -> bool:
    """Tell whether the object is one step within a registration or an attempt, whatever its type says."""
    subject = statement.object
    context = statement.context or _Context()
    containers = _containers(statement)
    if subject.kind in _WHOLES or not subject.id:
        return False
    if re.search(r"(?i)(?<![a-z])(?:page|slide|screen)s?[^a-z]*$", subject.id) and containers:
        return True
    if any(each.kind == "attempt" for each in containers):
        return True
    # Under cmi5, the unit that was launched lies inside its course and does end the session.
    is_launched = any(name in (context.extensions or {}) for name in _SESSION_EXTENSIONS)
    is_inside = any(each.id and re.match(re.escape(each.id) + r"/?[#?/].", subject.id) for each in containers)
    return bool(context.registration) and is_inside and not is_launched


def _fact(statement: _Statement, activities: list[_Activity]) -> Fact:
    """`activities` are those that the statement may belong to, the nearest first."""
    context = statement.context or _Context()
    attempt = next((each.id for each in activities if each.kind == "attempt"), None)
    launches = (
        value
        for name in _SESSION_EXTENSIONS
        if isinstance(value := (context.extensions or {}).get(name), str)
    )
    launch = next(launches, None)
    registration = context.registration and context.registration.lower()
    session = launch or attempt or registration or next((each.id for each in activities if each.id), None)
    time = moment(statement.timestamp, "timestamp") or moment(statement.stored, "stored")
    if time is None and statement.timestamp:
        raise Malformed("`timestamp` has no offset, and there is no `stored` with one")
    is_attempt = attempt is not None and not launch
    return Fact(_learner(statement.actor), statement.id and statement.id.lower(), time, session, is_attempt)


def _containers(statement: _Statement) -> list[_Activity]:
    related = (statement.context or _Context()).context_activities or _Related()
    return [
        each for each in (*_listed(related.parent), *_listed(related.grouping)) if each.kind not in _PARTS
    ]


def _listed(activities: list[_Activity] | _Activity | None) -> list[_Activity]:
    return activities if isinstance(activities, list) else [activities] if activities else []


def _learner(actor: _Actor) -> str:
    account = actor.account and "|".join(filter(None, (actor.account.home_page, str(actor.account.name))))
    identifier = account or actor.mbox or actor.mbox_sha1sum or actor.openid
    if not identifier:
        raise Malformed("`actor` has no account, mbox, mbox_sha1sum or openid")
    return identifier


def _is_correct(result: _Result) -> bool | None:
    """Return the platform's verdict, or else whether the answer got full marks."""
    score = result.score or _Score()
    if result.success is not None:
        return result.success
    if score.raw is not None and score.max:
        return score.raw >= score.max
    return None if score.scaled is None else score.scaled >= 1
