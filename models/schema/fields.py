"""The one table of an event's fields.

The message type, the engine's columns, the validation rules, the file readers and the published contract are
all made from it.
"""

from typing import Literal

from msgspec import Struct

Kind = Literal["label", "flag", "number", "choice", "time", "context"]

TYPES = ("submission", "session_end", "erase")
OUTCOMES = ("completed", "abandoned")
MAX_OWN_FIELDS = 16


class Field(Struct, frozen=True, omit_defaults=True):
    """A field of an event. A platform's own fields are of this type too, and the bundle lists them."""

    name: str
    kind: Kind
    about: str = ""
    choices: tuple[str, ...] = ()
    required_on: tuple[str, ...] = ()  # the types of event that must have it
    unless: str | None = None  # another field that makes it optional again
    audit_only: bool = False  # no feature or row can read it

    @property
    def requirement(self) -> str:
        """This is what to tell whoever left the field out."""
        event = "an event" if len(self.required_on) > 1 else f"a {self.required_on[0]}"
        return f"{event}{f' without `{self.unless}`' if self.unless else ''} needs `{self.name}`"


EVENT_FIELDS = (
    Field("learner_id", "label", "A pseudonym, and the record's key.", required_on=TYPES),
    Field("type", "choice", "By default a submission.", TYPES),
    Field("event_id", "label", "Makes a resend harmless."),
    Field(
        "session_id", "label", "Without it, inactivity cuts sessions.", required_on=TYPES[:2], unless="time"
    ),
    Field("time", "time", "RFC 3339 with an offset, or epoch milliseconds."),
    Field("correct", "flag", "The answer was right.", required_on=("submission",)),
    Field("completed", "flag", "This submission finishes the session."),
    Field("outcome", "choice", "How the session ended.", OUTCOMES, required_on=("session_end",)),
    Field("topic", "label", "The subject of the exercise."),
    Field("assignment_kind", "label", "Such as homework or voluntary."),
    Field("phase", "label", "The part of the exercise, such as training."),
    Field("item_id", "label", "The sentence or task answered."),
    Field("difficulty", "number", "Of the item; higher is harder."),
    Field("first_solution", "flag", "The item was shown for the first time."),
    Field("distracted", "flag", "Submitted with a field left empty."),
    Field("retries", "number", "Attempts at the item, minus one."),
    Field("steps_left", "number", "Position minus the next possible end."),
    Field("class_level", "number", "The learner's school year."),
    Field("years_registered", "number", "Years since the learner signed up."),
    Field("pending_tasks", "number", "Assignments that wait for the learner."),
    Field("is_student", "flag", "The account is a student's."),
    Field("school_hours", "flag", "The sitting falls in school hours."),
    Field("previous_break", "flag", "The assignment was broken off before."),
    Field("gender", "label", "For the fairness audit only. No model reads it.", audit_only=True),
    Field("context", "context", "Short texts, such as a class, that come back on the session's messages."),
)

REQUIRED = tuple(field for field in EVENT_FIELDS if field.required_on)


def names_of(*kinds: Kind) -> tuple[str, ...]:
    return tuple(field.name for field in EVENT_FIELDS if field.kind in kinds)
