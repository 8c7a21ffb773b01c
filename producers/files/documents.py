"""This module finds the JSON texts in a file, which may stand one on each line or be laid out over many."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TextIO

import msgspec
import polars as pl

from models.errors import StopoutError
from producers.files.lines import MAX_LINE, next_piece, split_lines
from producers.mapping import records
from producers.mapping.block import Block, numbered
from producers.mapping.options import LogOptions

MAX_DOCUMENT = 256 * 2**20
# Each value costs memory, however few characters it has.
MAX_VALUES, MAX_OBJECTS = 16_000_000, 4_000_000
_documents = msgspec.json.Decoder(msgspec.Raw).decode_lines


def blocks(text: TextIO, options: LogOptions) -> Iterator[Block]:
    start = text.read(MAX_LINE)
    if not start.strip():
        raise StopoutError("is empty")
    if _is_laid_out(start):
        yield from _whole(start + text.read(MAX_DOCUMENT), options)
        return
    line = 1
    for piece in chain([start + next_piece(text)], iter(lambda: next_piece(text), "")):
        lines = split_lines(piece)
        filled = lines.str.contains(r"\S")
        yield from records.blocks(lines.filter(filled), numbered(line, len(lines)).filter(filled), options)
        line += len(lines)


def _is_laid_out(start: str) -> bool:
    """Tell whether lines mean nothing in this file. One broken line at its top does not make it so."""
    lines = [line.strip() for line in start.lstrip().split("\n", 20)[:20] if line.strip()]
    if len(lines) == 1 or lines[0] in ("[", "{"):
        return True
    try:
        return len(_documents("\n".join(lines))) < len(lines)
    except (msgspec.DecodeError, RecursionError) as error:
        # The lines go on as one value, and it is not only the last of them that is cut short.
        return "truncated" in str(error) and lines[0][-1] not in "}]"


def _whole(text: str, options: LogOptions) -> Iterator[Block]:
    if (
        len(text) > MAX_DOCUMENT
        or text.count(",") > MAX_VALUES
        or text.count("{") + text.count("[") > MAX_OBJECTS
    ):
        raise StopoutError("is too large for JSON that is not one record a line. Save it as JSON Lines")
    try:
        found = [str(document, "utf-8") for document in _documents(text)]
    except (msgspec.DecodeError, RecursionError) as error:
        raise StopoutError(f"is not valid JSON, or is cut short: {error}") from None
    del text
    for block in records.blocks(pl.Series(found), numbered(1, len(found)), options):
        yield _by_item(block) if len(found) == 1 and not block.are_statements else block


def _by_item(block: Block) -> Block:
    """In a file that is one array, an item's number says more than that of its line."""
    places = block.places.select(line=pl.col("item").fill_null(0) + 1, item=pl.lit(None, pl.Int64))
    invalid = [each._replace(line=(each.item or 0) + 1, item=None) for each in block.invalid]
    return replace(block, places=places, invalid=invalid)
