"""This module reads cells as the values of a field, and gives the cause for each cell that has none."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from models.errors import StopoutError
from models.schema.events import MAX_NUMBER, MAX_TEXT
from models.schema.fields import Kind
from producers.mapping import cells as csv_cells
from producers.mapping.block import NESTED, quoted
from producers.mapping.conventions import Conventions, Unreadable
from producers.mapping.paths import as_json, plain

NOT_PLAIN = "is an object or an array"

_MISSING = {"", "n/a", "none", "nat", "<na>", *(word.lower() for word in csv_cells.MISSING)}
_TRUE = "true t yes y wahr ja vrai oui verdadero sí si correct right"
_FALSE = "false f no n falsch nein faux non falso incorrect wrong"
_WORDS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_TWO_WAYS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_NUMBER = {
    way: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?"  # noqa: RUF001
    )
    for way, mark, group in (("point", ".", ","), ("comma", ",", "."))
}


class Parsed(NamedTuple):
    values: pl.Series
    causes: pl.Series | None = None  # null for a cell that is fine

    def refusing(self, wrong: pl.Series, cause: str) -> Parsed:
        if not wrong.any():
            return self
        causes = causes_at(wrong, cause)
        return Parsed(self.values, causes if self.causes is None else self.causes.fill_null(causes))


def causes_at(wrong: pl.Series, cause: str) -> pl.Series:
    return pl.select(pl.when(wrong).then(pl.lit(cause))).to_series()


def readable(cells: pl.Series) -> pl.Series:
    """Return the column with cells that can be cast to text."""
    if cells.dtype in (pl.Object, pl.Duration):
        raise StopoutError(f"has neither text, numbers nor times in the column {quoted(cells.name)}")
    if cells.dtype.is_nested():
        return (NESTED + as_json(cells)).alias(cells.name)
    if cells.dtype == pl.Binary:
        try:
            cells = cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise StopoutError(f"has bytes that are not text in the column {quoted(cells.name)}") from None
    return cells


def are_missing(text: pl.Series) -> pl.Series:
    """Tell which cells are null, or hold a word for nothing."""
    return text.str.strip_chars().str.to_lowercase().is_in(list(_MISSING)).fill_null(True)


def one_by_one(cells: pl.Series, read: Callable[[str], Any], known: pl.Series) -> Parsed:
    """Fill the gaps in `known` by reading each distinct cell that is left, of which there are few."""
    if known.null_count() == cells.null_count():
        return Parsed(known)
    values: dict[str, Any] = {}
    causes: dict[str, str] = {}
    for cell in cells.filter(known.is_null()).drop_nulls().unique(maintain_order=True).to_list():
        try:
            if cell.strip().lower() not in _MISSING:
                values[cell] = read(cell)
        except Unreadable as error:
            causes[cell] = str(error)
    if values:
        known = known.fill_null(cells.replace_strict(values, default=None, return_dtype=known.dtype))
    return Parsed(known, cells.replace_strict(causes, default=None) if causes else None)


def kind_of(cells: pl.Series) -> Kind | None:
    """Tell the kind of an own field from nine in ten of its values. The others are then invalid."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase().drop_nulls()
    text = text.filter(~text.is_in(list(_MISSING)))
    if text.is_empty():
        return None
    # A code such as 007 is a label. A column of 0 and 1 counts as numbers until its end shows no other.
    is_number = text.str.contains(r"^[+\-−]?(?:(?:0|[1-9][0-9 ]*)(?:[.,][0-9]+)*|\.[0-9]+)(?:e[+-]?[0-9]+)?$")  # noqa: RUF001
    is_word = text.is_in(list(_WORDS))
    if is_word.any() and (is_word | text.is_in(["0", "1"])).sum() >= 0.9 * len(text):
        return "flag"
    return "number" if is_number.sum() >= 0.9 * len(text) else "label"


def texts(cells: pl.Series, *, is_id: bool, from_sheet: bool) -> Parsed:
    if cells.dtype.is_float():
        # A data frame turns whole numbers into floats as soon as one is missing.
        inexact = cells.abs() > (2**53 if cells.dtype == pl.Float64 else 2**24)
        whole = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return Parsed(whole).refusing(
            inexact & cells.is_not_nan(), "is too large for a float to hold exactly"
        )
    text = cells.cast(pl.String)
    parsed = Parsed(csv_cells.recover(text, is_id=is_id) if from_sheet else text)
    if is_id and from_sheet:
        rounded = text.str.contains(f"^{csv_cells.ROUNDED}$")
        parsed = parsed.refusing(rounded, "was rounded by a spreadsheet: export the column as text")
    sizes = parsed.values.str.len_bytes()
    if (sizes > MAX_TEXT).any():
        parsed = parsed.refusing(parsed.values.str.len_chars() > MAX_TEXT, f"has over {MAX_TEXT} characters")
    return parsed._replace(values=parsed.values.replace("", None)) if (sizes == 0).any() else parsed


def choices(cells: pl.Series, dtype: pl.Enum) -> Parsed:
    names: dict[str, str] = {plain(name): name for name in dtype.categories}

    def read(cell: str) -> str:
        if plain(cell) not in names:
            raise Unreadable(f"is not one of {', '.join(names.values())}")
        return names[plain(cell)]

    text = cells.cast(pl.String)
    return one_by_one(text, read, text.cast(dtype, strict=False))


def flags(cells: pl.Series, conventions: Conventions, *, is_grade: bool, from_csv: bool) -> Parsed:
    if cells.dtype == pl.Boolean:
        return Parsed(cells)
    pass_mark = conventions.options.pass_mark if is_grade else None

    def read(cell: str) -> bool:
        if (word := _WORDS.get(cell.strip().lower())) is not None:
            return word
        try:
            number = _number(cell.strip().removesuffix("%") if is_grade else cell, conventions, from_csv)
        except Unreadable:
            raise Unreadable("is neither true nor false") from None
        if pass_mark is not None:
            return number >= pass_mark
        if number not in (0, 1) or "%" in cell:
            raise Unreadable("is neither true nor false")
        return number == 1

    text = cells.cast(pl.String)
    yes, no = pl.first() == "true", pl.first() == "false"
    if pass_mark is None:
        yes, no = yes | (pl.first() == "1"), no | (pl.first() == "0")
    return one_by_one(text, read, text.to_frame().select(pl.when(yes | no).then(yes)).to_series())


def numbers(cells: pl.Series, conventions: Conventions, *, from_csv: bool) -> Parsed:
    if cells.dtype.is_numeric():
        parsed = Parsed(cells.cast(pl.Float64))
    else:
        text = cells.cast(pl.String)
        known = text.cast(pl.Float64, strict=False)
        if from_csv and (pointed := text.str.contains(".", literal=True) & known.is_not_null()).any():
            two_ways = text.str.contains(_TWO_WAYS)
            if (pointed & ~two_ways).any():
                conventions.decimal.seen.add("point")
            if two_ways.any() and conventions.points.way(text.filter(two_ways)[0]) == "comma":
                known = known.set(two_ways.fill_null(False), None)
        parsed = one_by_one(text, lambda cell: _number(cell, conventions, from_csv), known)
    values = parsed.values.fill_nan(None)
    parsed = parsed.refusing(values.abs() > MAX_NUMBER, f"is beyond ±{MAX_NUMBER:,}")
    return parsed._replace(values=values.cast(pl.Float32))


def _number(cell: str, conventions: Conventions, from_csv: bool) -> float:
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\N{MINUS SIGN}", "-")
    ways = [way for way, pattern in _NUMBER.items() if pattern.fullmatch(text)]
    if not ways or not re.search("^[^e]*[0-9]", text):
        raise Unreadable("is not a number")
    way = ways[0]
    if len(ways) == 1:
        conventions.decimal.seen.add(way)
    elif "," in text:
        way = conventions.decimal.way(cell)
    elif "." in text and from_csv:
        way = conventions.points.way(cell)
    mark = "." if way == "point" else ","
    return float(re.sub(rf"[^0-9e+\-{mark}]", "", text).replace(mark, "."))
