"""This module reads an event's context, from the columns `context.NAME` or from an object."""

import polars as pl

from models.errors import StopoutError
from models.schema.events import MAX_CONTEXT_BYTES, MAX_CONTEXT_KEYS
from models.schema.table import context_columns, context_json
from producers.mapping import objects
from producers.mapping.block import Block, mask
from producers.mapping.columns import CONTEXT, Cells
from producers.mapping.paths import as_json

ADVICE = "If it means something else, leave it out with --map context="


def spread(cells: dict[str, Cells], block: Block) -> pl.Series:
    """Put a column for each key in place of the object. Return which rows hold anything but an object."""
    if CONTEXT not in cells:
        return mask(len(block))
    columns, broken = objects.cut(as_json(cells.pop(CONTEXT).values))
    if len(columns) >= objects.MOST_KEYS:
        raise StopoutError(f"has {objects.MOST_KEYS} or more different keys in `context`. {ADVICE}")
    for column in columns:
        cells.setdefault(f"{CONTEXT}.{column.name}", Cells(column.alias(CONTEXT), computed=True))
    # A table may have a column of that name for anything, but a worker refuses such a record.
    return mask(len(block)) if block.texts is None else broken


def oversized(events: pl.DataFrame) -> pl.Series:
    """Tell which rows have more context than a worker takes."""
    names = context_columns(events.columns)
    if not names:
        return mask(len(events))
    keys = pl.sum_horizontal(pl.col(names).is_not_null())
    size = context_json(names).str.len_bytes()
    return events.select((keys > MAX_CONTEXT_KEYS) | (size > MAX_CONTEXT_BYTES)).to_series().fill_null(False)
