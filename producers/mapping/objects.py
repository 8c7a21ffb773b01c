"""This module cuts JSON objects into columns of text. Every JSON value that is mapped passes here."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import orjson
import polars as pl
from msgspec.structs import astuple

from models.errors import StopoutError
from producers.mapping.block import NESTED, mask

# Keys may be countless, as when each record brings its own, and each would cost a whole column.
MOST_KEYS = 200
MAX_ITEMS = 4_000_000
# Valid JSON has neither of these characters, so they can stand between its values and its rows.
_CELL, _ROW = b"\x1f", b"\x1e"
_BROKEN = (msgspec.DecodeError, RecursionError)
_any_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_text = msgspec.json.Decoder(str).decode


def cut(
    texts: pl.Series, is_wanted: Callable[[str], bool] = lambda key: False
) -> tuple[list[pl.Series], pl.Series]:
    """Return a column for each of the first MOST_KEYS keys, and for any later one that `is_wanted`.

    A number keeps its digits, however many. An object or an array is its JSON behind the mark NESTED.
    The second result marks the texts that are no object, whose cells are null.
    """
    keys: dict[str, None] = {}
    rows: list[bytes] = []
    broken: list[int] = []
    each = texts.fill_null("{}").to_list()
    waiting = iter(each)
    while len(rows) < len(each):
        try:
            rows.extend(map(_CELL.join, map(astuple, map(_decoder(tuple(keys)), waiting))))
        except _BROKEN:  # or it only has a key that is new
            try:
                found = _any_object(each[len(rows)])
            except _BROKEN:
                found = {}
                broken.append(len(rows))
            for key in found:
                if len(keys) < MOST_KEYS or is_wanted(key):
                    keys[key] = None
            if len(keys) > 2 * MOST_KEYS:
                raise StopoutError(f"has over {2 * MOST_KEYS} different keys") from None
            rows.append(_CELL.join(found.get(key, b"") for key in keys))
    return _columns(rows, list(keys)) if keys else [], mask(len(texts), broken)


def items(text: str) -> list[str] | None:
    """Return the JSON of each item of an array, or None if the text is no array."""
    try:
        found = _array(text)
    except _BROKEN:
        return None
    if len(found) > MAX_ITEMS:
        raise StopoutError(f"has an array of over {MAX_ITEMS:,} items. Save one record on each line")
    return [str(item, "utf-8") for item in found]


def parsed(text: str | bytes) -> Any:
    """Return a whole JSON value, or None if it is broken, holds NaN or is nested too deeply."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


@lru_cache(256)
def _decoder(keys: tuple[str, ...]) -> Callable[[str], Any]:
    """Return a decoder for objects with no other keys than these, which is twice as quick as one for any."""
    # A Struct cannot have every name. An object with such a key is left to the other decoder.
    names = {
        f"key{n}": f"\ufdd0{n}" if re.search(r'[\0-\x1f"\\\ufdd0]', key) else key
        for n, key in enumerate(keys)
    }
    fields = [(name, msgspec.Raw, b"") for name in names]
    shape = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(shape).decode


def _columns(rows: Sequence[bytes], keys: Sequence[str]) -> list[pl.Series]:
    # A first row of the full width tells Polars how many columns there are.
    data = _ROW.join([_CELL.join([b"0"] * len(keys)), *rows, b""])
    raw = pl.read_csv(
        data,
        has_header=False,
        separator=_CELL.decode(),
        eol_char=_ROW.decode(),
        quote_char=None,
        null_values="null",
        schema={str(number): pl.String for number in range(len(keys))},
    )[1:]
    # The number 7.0 is the id 7. A text that loses a quote of its own here has an escape, and is read anew.
    cells = raw.select(pl.all().str.strip_suffix(".0").str.strip_chars('"')).get_columns()
    if any(mark in data for mark in (b"{", b"[", b"\\")):
        cells = [_exact(*pair) for pair in zip(cells, raw, strict=True)]
    return [column.alias(key) for key, column in zip(keys, cells, strict=True)]


def _exact(cells: pl.Series, raw: pl.Series) -> pl.Series:
    """Mark the objects and arrays, and undo the escapes in texts."""
    if (is_nested := raw.str.contains(r"^[\[{]")).any():
        cells = (NESTED + raw).zip_with(is_nested.fill_null(False), cells)
    if (is_escaped := raw.str.contains("\\", literal=True) & ~is_nested).any():
        rows = is_escaped.arg_true()
        escaped = raw.gather(rows)
        cells = cells.scatter(rows, escaped.replace({each: _text(each) for each in escaped.unique()}))
    return cells
