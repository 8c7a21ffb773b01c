"""What a platform sends, as a type, and its limits."""

from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct

from models.schema.fields import EVENT_FIELDS, TYPES, Field

MAX_BYTES = 65_536
MAX_DEPTH = 32
MAX_TEXT = 512
MAX_NUMBER = 1_000_000_000
MAX_CONTEXT_KEYS, MAX_CONTEXT_BYTES = 8, 512
# Epoch milliseconds. A smaller number is almost surely seconds; the larger is 9000-01-01.
MIN_EPOCH_MS = 10**11
MAX_EPOCH_MS = 221_845_392_000_000
IDLE_MS = 45 * 60_000
# An event may be overtaken by others that are dated this much later.
DISORDER_MS = 15 * 60_000

# The fields that are one column each in a table. There, the context is the columns `context.NAME`.
FIELDS = tuple(field.name for field in EVENT_FIELDS if field.kind != "context")

_Label = Annotated[str, Meta(max_length=MAX_TEXT)] | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_TYPE_OF: dict[str, Any] = {
    "label": _Label,
    "flag": bool | Literal[0, 1],
    "number": Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)],
    "time": Annotated[datetime, Meta(tz=True)] | float,
    "context": Annotated[
        dict[Annotated[str, Meta(min_length=1)], _Label | None], Meta(max_length=MAX_CONTEXT_KEYS)
    ],
}


def described(text: str) -> Meta:
    return Meta(description=text)


def _member(name: str, field: Field) -> tuple[Any, ...]:
    kind = Literal[field.choices] if field.choices else _TYPE_OF[field.kind]
    if field.required_on == TYPES:
        return name, Annotated[kind, described(field.about)]
    return name, Annotated[kind | None, described(field.about)], None


if TYPE_CHECKING:

    class Event(Struct):
        def __init__(self, *values: Any, **named: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

else:
    Event = defstruct(
        "Event",
        [_member(field.name, field) for field in EVENT_FIELDS],
        module=__name__,
        namespace={
            "__doc__": "A raw fact about one learner, keyed by `learner_id`. Unknown fields are ignored."
        },
        gc=False,
        omit_defaults=True,
    )


@cache
def event_type(own_fields: tuple[Field, ...] = ()) -> type[Event]:
    """Return the event with a platform's own fields. A name need not suit Python, so each is `own_N`."""
    if not own_fields:
        return Event
    members = {f"own_{index}": field for index, field in enumerate(own_fields)}
    rename = {name: field.name for name, field in members.items()}
    made: Any = defstruct(
        "Event", [_member(*each) for each in members.items()], bases=(Event,), rename=rename
    )
    return made  # type: ignore[no-any-return]
