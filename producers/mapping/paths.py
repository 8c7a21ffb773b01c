"""This module finds a column by its name, and reaches into the objects and arrays that its cells hold."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from producers.mapping import objects
from producers.mapping.block import NESTED, Block, nothing

# A path is a column's name, and then keys and places in arrays. As in SQL, places count from 1.
Path = tuple[str | int, ...]
# MongoDB's exports wrap plain values, as in {"$oid": "65f0"} and {"$date": {"$numberLong": "17"}}.
_WRAPPED = "^" + NESTED + r'(?:\{\s*"\$(?:oid|date|uuid|number\w+)"\s*:\s*)+"?([^"{}\s]*)"?[\s}]+$'


@lru_cache(4096)
def plain(name: str) -> str:
    """Drop letter case, spaces and punctuation, so that `Learner ID` and `learnerId` are `learner_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold() or name.strip()


def named(columns: Sequence[pl.Series], name: str) -> list[pl.Series]:
    """Return the columns of a name that the user typed. Exact spelling tells apart similar ones."""
    similar = [column for column in columns if plain(column.name) == plain(name)]
    return [column for column in similar if column.name == name] or similar


def reach(block: Block, path: Path) -> pl.Series | None:
    """Return the cells at a path, or None if the block has no such column."""
    for columns in (block.columns, block.outer):
        # A flattened export has a column with the whole path for its name.
        for depth in range(len(path), 0, -1):
            if found := named(columns, ".".join(map(str, path[:depth]))):
                cells = pl.select(pl.coalesce(found)).to_series() if found[1:] else found[0]
                for step in path[depth:]:
                    cells = child(cells, step)
                return cells
    return (block.fields or {}).get(str(path[0])) if len(path) == 1 else None


def child(cells: pl.Series, step: str | int) -> pl.Series:
    """Go one level down, whether a cell holds an object or its JSON as text."""
    if isinstance(cells.dtype, pl.Struct) and step in cells.struct.fields:
        return cells.struct.field(str(step))
    texts = as_json(cells)
    if isinstance(step, int):
        lists = (objects.items(text or "") or [] for text in texts)
        texts = pl.Series(
            [f'{{"{step}":{each[step - 1]}}}' if 0 < step <= len(each) else None for each in lists],
            dtype=pl.String,
        )
    columns, _ = objects.cut(texts, lambda key: plain(key) == plain(str(step)))
    found = named(columns, str(step))
    return found[0] if found else nothing(cells, pl.String)


def as_json(cells: pl.Series) -> pl.Series:
    """Return a column as text, in which objects and arrays are JSON."""
    if cells.dtype.is_nested():
        wrapped = pl.select(pl.struct(v=cells).struct.json_encode()).to_series()
        return wrapped.str.slice(len('{"v":')).str.strip_suffix("}").replace("null", None)
    return cells.cast(pl.String).str.strip_prefix(NESTED)


def unwrapped(cells: pl.Series) -> pl.Series:
    """Take plain values out of MongoDB's wrappers."""
    return cells.str.replace(_WRAPPED, "$1") if cells.dtype == pl.String else cells
