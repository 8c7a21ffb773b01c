"""This module reads CSV, with any usual separator."""

from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from models.errors import StopoutError
from producers.files import zenodo
from producers.files.lines import next_line, next_piece, split_lines
from producers.files.quotes import Quotes
from producers.mapping import advice
from producers.mapping.block import MAX_CELLS, Block, at_lines, numbered
from producers.mapping.columns import MissingColumn, is_header, no_header
from producers.mapping.options import LogOptions

TITLE_ROWS = 100
MAX_COLUMNS = 10_000
_SEPARATORS = ",;\t|"
_TOO_WIDE = "has more cells than the header: put quotes around a value that holds the separator"


def blocks(text: TextIO, options: LogOptions) -> Iterator[Block]:
    names, separator, line = _header(text, options)
    quotes = Quotes(separator, len(names))
    step = MAX_CELLS // len(names)
    yield _block("", numbered(line, 0), names, separator)
    while piece := next_piece(text):
        count = piece.count("\n") + (not piece.endswith("\n"))
        if count * len(names) > max(MAX_CELLS, 10 * len(piece)):
            raise StopoutError(f"has {len(names):,} columns, but hardly any cells from line {line} on")
        if '"' not in piece and count <= step:
            parts = [(piece, numbered(line, count))]
            line += count
        else:
            rows, lines, line = quotes.rows(piece, text, line)
            starts = range(0, len(rows), step)
            parts = [
                ((rows[at : at + step] + "\n").str.join("")[0], at_lines(lines[at : at + step]))
                for at in starts
            ]
        for part, places in parts:
            block = _block(part, places, names, separator)
            if _is_cut_short(piece, separator, len(names)):
                is_last = block.places["line"] == line - 1
                block = block.refusing(is_last, "ends before its last cell, as in a file cut short")
            yield block


def is_log_header(cells: Sequence[str], options: LogOptions) -> bool:
    return is_header(cells, options) or zenodo.recognises(cells, options)


def _header(text: TextIO, options: LogOptions) -> tuple[list[str], str, int]:
    """Return the column names, the separator and the number of the next line."""
    tried = []
    for number in range(1, TITLE_ROWS + 1):
        line = next_line(text)
        if max(map(line.count, _SEPARATORS)) >= MAX_COLUMNS:
            raise StopoutError(f"has over {MAX_COLUMNS:,} columns in line {number}")
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            quotes = Quotes(separator)
            cells = quotes.cells(line[:1_000_000])
            if is_log_header(cells, options):
                if "\0" in line:
                    raise UnicodeError  # UTF-16 without its mark passes for UTF-8
                # A header cell may hold a line break, as a survey's questions do.
                rows, _, after = quotes.rows(line, text, number)
                names = quotes.cells(rows[0])
                if len(names) > MAX_COLUMNS:
                    raise StopoutError(f"has over {MAX_COLUMNS:,} columns in line {number}")
                return [name.lstrip() for name in names], separator, after
            tried.append(cells)
    # A database may keep each record as JSON in one column. Each line was tried with every separator.
    names, cells = tried[0], tried[len(_SEPARATORS)]
    if path := advice.record_path(pl.Series(name, [cell]) for name, cell in zip(names, cells, strict=False)):
        raise MissingColumn(advice.IN_ENVELOPE.format(path))
    raise no_header(tried, options)


def _block(rows: str, places: pl.DataFrame, names: list[str], separator: str) -> Block:
    def cut(*, ragged: bool) -> Block:
        # A first row of the full width tells Polars how many columns there are.
        data = (separator.join("0" * len(names)) + "\n" + rows).encode()
        schema = {str(index): pl.String for index in range(len(names))}
        cells = pl.read_csv(
            data, separator=separator, has_header=False, schema=schema, truncate_ragged_lines=ragged
        )
        columns = [column[1:].alias(name) for column, name in zip(cells, names, strict=True)]
        return Block(columns, places, separator=separator)

    try:
        return cut(ragged=False)
    except pl.exceptions.PolarsError:
        # Some row is too long, which does no harm if its extra cells are empty.
        bare = pl.Series([rows]).str.replace_all('""', "").str.replace_all(r'"[^"]*"', "x")[0]
        lines = split_lines(bare).str.strip_chars_end(separator + " ")
        return cut(ragged=True).refusing(
            lines.str.count_matches(separator, literal=True) >= len(names), _TOO_WIDE
        )


def _is_cut_short(piece: str, separator: str, width: int) -> bool:
    """Some programs leave out empty cells at the end of a row, but they do end the line."""
    before, _, last = piece[-100_000:].rpartition("\n")
    if not before or not last.strip(f" \t{separator}") or "\r" in last or last.count('"') % 2:
        return False
    return last.count(separator) < width - 1 <= before.rpartition("\n")[2].count(separator)
