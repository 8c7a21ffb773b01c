"""This module holds what a statement of either standard comes down to, before anything is hashed."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

import msgspec

from models.schema.events import MAX_EPOCH_MS


class Skipped(Exception):
    """The statement is valid, but neither an answer nor the end of an attempt. The message is its kind."""


class Malformed(Exception):
    """The message gives the cause, and never a value, which might name a learner."""


@dataclass(slots=True)
class Fact:
    learner: str
    id: str | None
    time: datetime | None
    session: str | None
    # The session is one attempt, which has no answers after its end, whatever their times say.
    is_attempt: bool = False
    outcome: Literal["completed", "abandoned"] | None = None
    correct: bool | None = None
    item: str | None = None
    retries: int | None = None
    # What the learner entered, or "". It is set only where the statement has the answer's own time.
    response: str | None = None
    # This stands in for the session where there is no time to cut sessions by.
    spare_session: str | None = None
    place: int = 0  # of its statement in the message


def shaped[Shape](value: Any, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None


def moment(text: str | None, name: str) -> datetime | None:
    """Return a time in UTC, or None if there is none or it has no offset."""
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.upper())
        if time.tzinfo is None:
            return None
        if time.timestamp() * 1000 <= MAX_EPOCH_MS:
            return time.astimezone(UTC).replace(microsecond=time.microsecond // 1000 * 1000)
    except ValueError, OverflowError:
        pass
    raise Malformed(f"`{name}` is not an ISO 8601 time before the year 9000")


@lru_cache(256)
def word(term: str) -> str:
    """Return the last word of a term's IRI. Kinds are printed, so anything unlike a word is `other`."""
    last = re.split(r"[/#]", term.rstrip("/"))[-1]
    return last if re.fullmatch(r"[A-Za-z][A-Za-z._-]{0,39}", last) else "other"
