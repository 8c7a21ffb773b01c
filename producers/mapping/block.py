"""A block is a stretch of rows as its reader found it, before any value is interpreted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from models.schema.fields import Kind

# This many cells take about 130 MB, so no shape of file can exhaust the memory with one block.
MAX_CELLS = 8_000_000
EMPTY, HEADER = "empty row", "repeated header"
# A cell that holds an object or an array is its JSON behind this mark, which Unicode keeps out of texts.
NESTED = "\ufdd0"


class Invalid(NamedTuple):
    """This row is no event. Only `value` and `advice` quote it, so the rest may go to a log or a topic."""

    line: int
    field: str | None  # None where the row as a whole is at fault
    cause: str
    value: str | None = None
    advice: str = ""
    item: int | None = None  # the row's place in its line, if that holds an array
    file: str | None = None  # given where a log has several

    @property
    def explanation(self) -> str:
        return " ".join(filter(None, (self.value, self.cause))) + (f". {self.advice}" if self.advice else "")

    def __str__(self) -> str:
        place = f"line {self.line}" + ("" if self.item is None else f", item {self.item + 1}")
        subject = f"`{self.field}` " if self.field else ""
        return (f"{self.file}, " if self.file else "") + f"{place}: {subject}{self.explanation}"


@dataclass
class Block:
    columns: Sequence[pl.Series]  # named as in the file, so names may repeat
    places: pl.DataFrame  # the `line` and the `item` of each row
    invalid: list[Invalid] = field(default_factory=list)  # rows that could not be cut into cells
    skipped: Counter[str] = field(default_factory=Counter)
    separator: str | None = None  # of a CSV file, or "" for a workbook
    # The columns of the envelopes around the records. Only a mapping can name them.
    outer: Sequence[pl.Series] = ()
    # Each row as JSON, if it came that way. Then the next block may have other columns.
    texts: pl.Series | None = None
    are_statements: bool = False
    # A format that knows its fields gives their cells here, and names those that no row may lack.
    fields: dict[str, pl.Series] | None = None
    needed: Sequence[str] = ()
    kinds: dict[str, Kind] = field(default_factory=dict)  # of the columns that only this format has
    zone: str | None = None  # of its times, unless the user names another

    def __post_init__(self) -> None:
        self.columns = [
            each.alias(f"{each.name} ") if is_pattern(each.name) else each for each in self.columns
        ]

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: pl.Series) -> Block:
        """Return the block with only the rows of these numbers."""
        return replace(
            self,
            columns=[column.gather(rows) for column in self.columns],
            places=self.places[rows],
            outer=[column.gather(rows) for column in self.outer],
            texts=None if self.texts is None else self.texts.gather(rows),
            fields=self.fields and {name: cells.gather(rows) for name, cells in self.fields.items()},
        )

    def without(self, unwanted: pl.Series, kind: str) -> Block:
        """Return the block without some rows, which count as skipped."""
        if not unwanted.any():
            return self
        skipped = self.skipped + Counter({kind: int(unwanted.sum())})
        return replace(self.take((~unwanted).arg_true()), skipped=skipped)

    def refusing(self, wrong: pl.Series, cause: str) -> Block:
        """Return the block without some rows, which count as invalid."""
        if not wrong.any():
            return self
        found = [Invalid(line, None, cause, item=item) for line, item in self.places.filter(wrong).rows()]
        return replace(self.take((~wrong).arg_true()), invalid=self.invalid + found)


def without_filler(block: Block) -> Block:
    """Drop a table's empty rows, and the headers that files keep when they are joined end to end."""
    rows = pl.DataFrame({"row": pl.int_range(len(block), eager=True), "empty": True, "header": True})
    for column in block.columns:
        # The first column rules out nearly every row.
        cells = column if len(rows) == len(block) else column.gather(rows["row"])
        is_empty, is_name = cells.is_null(), pl.lit(False)
        if cells.dtype == pl.String:
            text = cells.str.strip_chars(" \t\r\ufeff").fill_null("")
            is_empty, is_name = text == "", pl.lit(text == column.name.strip())
        rows = rows.with_columns(pl.col("empty") & is_empty, pl.col("header") & is_name)
        if (rows := rows.filter(pl.col("empty") | pl.col("header"))).is_empty():
            return block
    empty = int(rows["empty"].sum())
    kept = (~mask(len(block), rows["row"])).arg_true()
    return replace(
        block.take(kept), skipped=block.skipped + Counter({EMPTY: empty, HEADER: len(rows) - empty})
    )


def is_pattern(name: str) -> bool:
    """Tell whether Polars would take a name for a selection of columns."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def at_lines(lines: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"line": lines.cast(pl.Int64), "item": nothing(lines, pl.Int64)})


def numbered(first: int, count: int) -> pl.DataFrame:
    return at_lines(pl.int_range(first, first + count, eager=True))


def nothing(like: pl.Series | Block, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.repeat(None, len(like), dtype=dtype, eager=True)


def mask(length: int, rows: pl.Series | Sequence[int] = ()) -> pl.Series:
    """Return flags that are true at these rows only."""
    flags = pl.repeat(False, length, eager=True)
    return flags.scatter(rows, True) if len(rows) else flags


def quoted(value: object) -> str:
    text = str(value).removeprefix(NESTED)
    return repr(text if len(text) <= 40 else text[:40] + "…")
