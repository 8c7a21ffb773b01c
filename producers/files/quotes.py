"""This module mends the quotes of a CSV file, since Polars would join or shorten rows without a word."""

import re
from typing import TextIO

import polars as pl

from models.errors import StopoutError
from producers.files.lines import MAX_LINE, next_line, split_lines

_INSIDE = r'(?:[^"]|"")*'


class Quotes:
    def __init__(self, separator: str, width: int = 0) -> None:
        self._separator, self._width = separator, width
        mark = re.escape(separator)
        # Programs that write tabs often escape nothing, so there a quoted tab is suspect too.
        quoted = r'"(?:[^"\t]|"")*"' if separator == "\t" else f'"{_INSIDE}"'
        self._regular = rf'^(?:{quoted}|[^"{mark}]*)(?:{mark}(?:{quoted}|[^"{mark}]*))*\r?$'
        self._cell = re.compile(rf'(?: *"({_INSIDE}+)" *|([^{mark}]*)){mark}')
        self._open = re.compile(
            rf'(?>(?: *"{_INSIDE}+" *|(?! *"{_INSIDE}+$)[^{mark}]*+){mark})*+ *"{_INSIDE}+'
        )

    def cells(self, row: str) -> list[str]:
        """Return the cells of a row. A quote that does not enclose a whole cell is part of its text."""
        found = self._cell.findall(row.rstrip("\r\n") + self._separator)
        return [quoted.replace('""', '"') or bare for quoted, bare in found]

    def _is_open(self, row: str) -> bool:
        """Tell whether a line ends inside a quoted cell."""
        return bool(self._open.fullmatch(row))

    def rows(self, piece: str, rest: TextIO, first: int) -> tuple[pl.Series, pl.Series, int]:
        """Return a piece's rows with standard quotes, their line numbers, and the number of the next line.

        A quoted cell may run on past the end of the piece, so more lines may be taken from `rest`.
        """
        rows = split_lines(piece)
        irregular = (~rows.str.contains(self._regular)).arg_true()
        if irregular.is_empty():
            return rows, pl.int_range(first, first + len(rows), eager=True), first + len(rows)
        lines: list[str | None] = list(piece.removesuffix("\n").split("\n"))
        own = len(lines)
        for index in irregular:
            self._mend(lines, index, rest, first)
        while own < len(lines):  # the lines that were looked at ahead
            self._mend(lines, own, rest, first)
            own += 1
        mended = pl.Series(lines, dtype=pl.String)
        return mended.drop_nulls(), mended.is_not_null().arg_true() + first, first + len(lines)

    def _mend(self, lines: list[str | None], index: int, rest: TextIO, first: int) -> None:
        """Respell the row that starts at a line. The other lines that it takes up become None."""

        def line(number: int) -> str | None:
            if number == len(lines) and (more := next_line(rest)):
                lines.append(more.removesuffix("\n"))
            return lines[number] if number < len(lines) else None

        def is_row(number: int) -> bool:
            return (line(number) or "").count(self._separator) == self._width - 1

        if not (text := lines[index]) or '"' not in text:
            return
        is_tabs = self._separator == "\t"
        is_open = self._is_open(text)
        if is_open:
            # A line break in a cell seldom leaves whole rows on both sides. In narrow files it takes three.
            is_unescaped = all(map(is_row, range(index, index + (2 if self._width > 5 else 3))))
            if is_tabs:
                # Tabs are so rare in text that one whole row is enough, even if the other is cut short.
                after = (line(index + 1) or "").strip("\r") or line(index + 2) or "\t"
                is_whole = after.count("\t") == self._width - 1 and "\t" in text
                is_unescaped = is_whole or (is_row(index) and "\t" in after)
        else:
            is_unescaped = is_tabs and is_row(index)
        if is_unescaped and self._width > 2:
            cells = [self.cells(cell)[0] for cell in text.split(self._separator)]
        else:
            parts, size = [text], len(text)
            while is_open:
                more = line(index + len(parts))
                is_stray = more is not None and not re.match(
                    rf'{_INSIDE}+(?:$|" *(?:\r?$|[{self._separator}]))', more
                )
                if more is None or is_stray or size > MAX_LINE:
                    raise StopoutError(
                        f"has a quote out of place, or a huge cell, in the row at line {first + index}"
                    )
                lines[index + len(parts)] = None
                parts.append(more)
                size += len(more) + 1
                is_open = self._is_open('"' + more)
            cells = self.cells("\n".join(parts))
        lines[index] = self._separator.join(
            '"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells
        )
