"""This module settles what one value cannot tell, but the rest of its file often does: 01/02 and 1,234."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from models.errors import StopoutError
from producers.mapping.block import Block, quoted
from producers.mapping.options import LogOptions


class Unreadable(Exception):
    """The message follows the value, as in `'x' is not a number`."""


@dataclass
class Convention:
    """A file writes something in one of two ways. It is read on a guess, which is checked at its end."""

    name: str
    ways: tuple[str, str]
    given: str | None
    may_guess: bool
    seen: set[str] = field(default_factory=set)  # the ways that some value proves
    guessed: str | None = None  # a value that was read on the guess
    place: str = ""

    @property
    def choice(self) -> str:
        return "has two readings. Choose with " + " or ".join(f"--{self.name} {way}" for way in self.ways)

    def way(self, value: str) -> str:
        if self.given is None:
            if not self.may_guess:
                raise Unreadable(self.choice)
            self.guessed = self.guessed or value
        return self.given or self.ways[0]


class Conventions:
    def __init__(self, options: LogOptions, *, may_guess: bool) -> None:
        """Only a file may be read on a guess, since a topic has no end at which to check it."""
        self.options = options
        self.dates = Convention("dates", ("day-first", "month-first"), options.dates, may_guess)
        self.decimal = Convention("decimal", ("point", "comma"), options.decimal, may_guess)
        # 1.234 is a fraction, unless the file shows signs of a decimal comma.
        self.points = Convention("decimal", ("point", "comma"), options.decimal, may_guess, self.decimal.seen)

    def __iter__(self) -> Iterator[Convention]:
        return iter((self.dates, self.decimal, self.points))

    def note_place(self, field: str, cells: pl.Series, block: Block) -> None:
        """Remember where the first value stands that was read on a guess."""
        for each in self:
            if each.guessed and not each.place:
                row = cells.cast(pl.String).str.contains(each.guessed, literal=True).arg_max() or 0
                each.place = f"`{field}` at line {block.places['line'][row]}"

    def corrected(self, separator: str | None) -> LogOptions | None:
        """Return the options to read the file again with, if a guess was wrong."""
        changes: dict[str, Any] = {}
        for each in self:
            is_plain_fraction = each is self.points and not each.seen and separator != ";"
            if each.guessed is None or is_plain_fraction:
                continue
            if len(each.seen) != 1:
                raise StopoutError(f"has {quoted(each.guessed)} in {each.place}, which {each.choice}")
            if each.ways[1] in each.seen:
                changes[each.name] = each.ways[1]
        return replace(self.options, **changes) if changes else None
