"""This module decides which cells of a block hold which field."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from models.errors import StopoutError
from models.schema.table import SCHEMA
from producers.mapping import cells as csv_cells
from producers.mapping.block import Block, nothing, quoted
from producers.mapping.database import QueryError
from producers.mapping.options import LogOptions
from producers.mapping.paths import as_json, named, plain, reach, unwrapped
from producers.mapping.sql import expression

CONTEXT = "context"
UNFIT = "has values that do not fit {}, such as text where it needs a number"
_NAME = re.compile(r"[^\W\d][\w ]*")
_SQL_SIGN = re.compile(r"['<=>;]|\w\(")
_WORD = re.compile(r'"([^"]+)"|([^\W\d]\w*)')


class MissingColumn(StopoutError):
    """The file does not fit the mapping."""


class Cells(NamedTuple):
    values: pl.Series
    computed: bool = False  # by SQL, so no spreadsheet has touched the values
    failed: pl.Series | None = None  # the rows that give no value, for the following cause
    cause: str = UNFIT.format("its SQL")


class Columns:
    """This looks up cells, and remembers what it read, what it ignored and what it never found."""

    def __init__(self, options: LogOptions) -> None:
        self.options = options
        self.read: dict[str, str] = {}  # the source of each field
        self._names: dict[str, None] = {}
        self._used: set[str] = set()
        self._found: dict[tuple[str, str], bool] = {}  # by the user's text and the path in it

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def ignored(self) -> list[str]:
        return [name for name in self._names if name not in self._used and name.strip()]

    def select(self, block: Block) -> dict[str, Cells]:
        """Return the cells of each field that the block has."""
        options = self.options
        self._names |= dict.fromkeys(block.names)
        cells = {name: Cells(values) for name, values in (block.fields or {}).items()}
        own = [name for name in (*options.features, *options.extra) if name not in SCHEMA]
        taken = {plain(text) for text in options.columns.values()}
        if any(CONTEXT in mentions(text) for text in options.expressions):
            taken.add(CONTEXT)
        for name in () if block.fields else (*SCHEMA, CONTEXT):
            found = [column for column in block.columns if plain(column.name) == plain(name)]
            if found and plain(name) not in taken and name not in options.columns:
                cells[name] = self._one(name, found, block)
        for column in block.columns:
            if (key := context_key(column.name)) and options.columns.get(CONTEXT) != "":
                cells[f"{CONTEXT}.{key}"] = Cells(column)
        for name in own:
            if name not in cells and (found := named(block.columns, name)):
                cells[name] = self._one(name, found, block)
        for name, text in options.columns.items():
            if name not in block.needed:
                cells.pop(name, None)
            if text and (mapped := self.evaluate(text, block, name)):
                cells[name] = mapped
        self._used |= {each.values.name for each in cells.values()}
        self.read = {name: each.values.name for name, each in cells.items()} | self.read
        return cells

    def evaluate(self, text: str, block: Block, field: str = "") -> Cells | None:
        """Return the cells of the column that a text names, or else the values of the text as SQL."""
        found = named(block.columns, text)
        # Names are compared without punctuation, but `-score` is not the column `score`.
        is_name = found and (found[0].name.strip() == text or _NAME.fullmatch(text))
        try:
            sql = None if is_name else expression(text)
        except QueryError:
            sql = None
        operands = [reach(block, path) for path in sql.paths] if sql else []
        if found and (not sql or any(each is None for each in operands)):
            self._found[text, text] = True
            return self._one(field, found, block)
        if not sql:
            self._found.setdefault((text, text), False)
            return None
        for path, operand in zip(sql.paths, operands, strict=True):
            key = text, ".".join(map(str, path))
            if operand is None or len(block):
                seen = operand is not None and (not path[1:] or operand.count() > 0)
                self._found[key] = self._found.get(key, False) or seen
            self._used |= {
                each.name for name in (key[1], path[0]) for each in named(block.columns, str(name))
            }
        if sql.path:
            return None if operands[0] is None else Cells(operands[0].alias(text))
        ready = [nothing(block, pl.String) if each is None else _operand(each, block) for each in operands]
        values, failed = sql.evaluate(ready, len(block), self.options.decimal)
        return Cells(values.alias(text), computed=True, failed=failed)

    def _one(self, field: str, found: list[pl.Series], block: Block) -> Cells:
        """JSON records may each spell a key in their own way, as long as no row has two values."""
        self._used |= {column.name for column in found}
        if len(found) == 1:
            return Cells(found[0])
        twice = pl.select(pl.sum_horizontal(column.is_not_null() for column in found) > 1).to_series()
        names = listed([column.name for column in found])
        choose = f"Choose one with --map {field}=COLUMN"
        if twice.any() and block.texts is None:
            raise StopoutError(f"has several columns for `{field}` ({names}). {choose}")
        cause = f"stands under several keys ({names}). {choose}"
        return Cells(pl.select(pl.coalesce(found)).to_series(), failed=twice, cause=cause)

    def check(self, *, at_end: bool) -> None:
        """Give one message for a column that is not there, rather than one for each row."""
        names = self.names
        fields = {text: name for name, text in self.options.columns.items()}
        for (text, path), found in self._found.items():
            if not found and text not in self.read.values() and _NAME.fullmatch(text) and text in fields:
                raise lacks(fields[text], names, self.options)
            if not found and (at_end or "." not in path):
                flag = f"--map {fields[text]}" if text in fields else "--where"
                raise MissingColumn(f"has no column {quoted(path)}{_only(names)}. {flag} {_trouble(text)}")
        if not self.read and not names:
            return
        needed = ["learner_id"]
        if "type" not in self.read:
            needed += ["correct"] if "session_id" in self.read else ["correct", "time"]
        for name in needed:
            if name not in self.read:
                raise lacks(name, names, self.options)


def has_every_field(names: Iterable[str]) -> bool:
    """Tell whether these are the columns of a log that Stopout wrote, as no platform has them all."""
    return set(names) >= SCHEMA.keys()


def context_key(name: str) -> str:
    """Return the KEY of a column named `context.KEY`, or "" for any other."""
    prefix, _, key = name.strip().partition(".")
    return key if prefix.lower() == CONTEXT else ""


def is_header(cells: Sequence[str], options: LogOptions) -> bool:
    """Tell whether a row names the columns of a log. A title may mention one column, so it takes two."""
    found = set(map(plain, cells)) - {""}
    if options.record:
        return bool(found & mentions(options.record))
    known = {*map(plain, SCHEMA), *(word for text in options.expressions for word in mentions(text))}
    return names_learner(found, options) and len(found & known) > 1


def names_learner(plain_names: set[str], options: LogOptions) -> bool:
    return bool(plain_names & mentions(options.columns.get("learner_id") or "learner_id"))


def no_header(rows: Iterable[Sequence[str]], options: LogOptions) -> StopoutError:
    widest = max(rows, key=lambda row: sum(bool(cell.strip()) for cell in row), default=[])
    if not any(cell.strip() for cell in widest):
        return StopoutError("is empty")
    if options.record:
        return MissingColumn(f"has no column {quoted(options.record)} for --record{_only(widest)}")
    has_learner = names_learner(set(map(plain, widest)), options)
    return lacks("correct" if has_learner else "learner_id", widest, options)


def lacks(field: str, names: Sequence[str], options: LogOptions) -> MissingColumn:
    wanted = options.columns.get(field) or field
    if plain(wanted) in map(plain, names):
        cause = f"needs `{field}`, whose column --map leaves out or gives to another field"
    else:
        cause = f"has no column {quoted(wanted)}{_only(names)}"
    return MissingColumn(f"{cause}. Name the right one with --map {field}=COLUMN")


def check_sql(options: LogOptions, *, is_live: bool) -> None:
    """Refuse broken SQL at the start. A file can show later whether a text is only a column's odd name."""
    flags = {"--where": options.where} if options.where else {}
    if is_live:
        flags |= {f"--map {name}": text for name, text in options.columns.items() if _SQL_SIGN.search(text)}
    for flag, text in flags.items():
        try:
            expression(text)
        except QueryError as error:
            raise StopoutError(f"{flag} cannot use {quoted(text)} as SQL: {error}") from None


def listed(names: Sequence[str]) -> str:
    shown = [quoted(name.strip()) for name in names if name.strip()]
    return ", ".join(shown[:15]) + (", …" if len(shown) > 15 else "")


def _only(names: Sequence[str]) -> str:
    return f", only {listed(names)}" if any(names) else ""


def _trouble(text: str) -> str:
    try:
        expression(text)
    except QueryError as error:
        return f"cannot use it as SQL either: {error}"
    return "names it. In SQL, text goes in 'single' quotes, and a name with spaces in \"double\" ones"


@lru_cache(256)
def mentions(text: str) -> set[str]:
    """Return the names that a text may refer to, without the cost of parsing it."""
    parts = [*(quote or word for quote, word in _WORD.findall(text)), *re.findall(r"\w+(?:\.\w+)+", text)]
    return set(map(plain, [text, *parts]))


def _operand(cells: pl.Series, block: Block) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        return cells
    text = as_json(unwrapped(cells))
    return text if block.separator is None else csv_cells.recover(text, is_id=False).replace("", None)
