"""The options are what a user can tell the reader about a log or a topic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from models.schema.fields import Kind


@dataclass(frozen=True)
class LogOptions:
    # For each field, the name of its column, an SQL expression, or "" to leave the field out.
    columns: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    record: str | None = None
    # The platform's own fields, each with its kind, or with None where the values must show it.
    features: Mapping[str, Kind | None] = field(default_factory=dict)
    # Further columns to carry along as text, such as those that a report groups by.
    extra: tuple[str, ...] = ()
    timezone: str | None = None
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    epoch_seconds: bool = False
    pass_mark: float | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    key: bytes | None = field(default=None, repr=False)

    @property
    def expressions(self) -> list[str]:
        """This is everything that the user wrote to name cells."""
        return [text for text in (*self.columns.values(), self.where) if text]
