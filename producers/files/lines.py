"""This module reads a text file in pieces that end with a line."""

from typing import TextIO

import polars as pl

from models.errors import StopoutError

PIECE = 8 * 2**20
MAX_LINE = 16 * 2**20


def next_piece(text: TextIO) -> str:
    return text.read(PIECE) + next_line(text)


def next_line(text: TextIO) -> str:
    line = text.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise StopoutError(f"has a line of over {MAX_LINE:,} characters")
    return line


def split_lines(piece: str) -> pl.Series:
    # Polars takes bytes that start with `x^` for a zlib stream, so an empty line goes first.
    return pl.read_lines(b"\n" + piece.encode()).to_series()[1:]
