"""This module measures a workbook before it is read.

The library reserves memory for the whole rectangle up to a sheet's farthest cell, and aborts the process
if it cannot. One stray cell is enough for that.
"""

import io
import zipfile
from collections.abc import Iterator

import polars as pl

from models.errors import StopoutError

MAX_UNPACKED = 2**30
MAX_AREA = 20_000_000
_PLACE = r"""r=["'](?P<column>[A-Za-z]{1,4})(?P<row>[0-9]{1,10})["']"""
_FILLED_CELL = rf"<(?:\w+:)?c\s(?:[^>]*\s)?{_PLACE}(?:[^>]*[^>/])?>"
# A sheet that stays within column AZ and row 299,999 is small enough, and most do.
_FAR_CELL = r"""r=["'](?i:(?:[B-Z][A-Z]|[A-Z]{3,})[0-9]|[A-Z]+(?:[3-9][0-9]{5}|[0-9]{7}))[0-9]*["']"""


def check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limit = min(MAX_UNPACKED, max(2**25, 200 * len(data)))
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise StopoutError(f"unpacks to over {limit:,} bytes. Save it as CSV")
        for member in archive.namelist():
            measure = _open_document_extents if member == "content.xml" else _excel_extents
            for rows, columns in measure(archive, member):
                if rows * columns > MAX_AREA:
                    raise StopoutError(
                        f"has cells as far as row {rows:,} and column {columns:,}, and the limit is "
                        f"{MAX_AREA:,} cells, empty ones included. Delete any stray cell, or save it as CSV"
                    )


def _excel_extents(archive: zipfile.ZipFile, member: str) -> Iterator[tuple[int, int]]:
    """Yield the rows and columns of a sheet, unless it is plainly small. Each cell names its place."""
    if any(piece.str.contains(_FAR_CELL).item() for piece in _pieces(archive, member)):
        rows = columns = 0
        for piece in _pieces(archive, member):
            cells = piece.str.extract_all(_FILLED_CELL).explode().drop_nulls().str.extract_groups(_PLACE)
            rows = max(rows, *cells.struct.field("row").cast(pl.Int64).top_k(1), 0)
            columns = max(columns, *map(_column_number, cells.struct.field("column").unique()), 0)
        yield rows, columns


def _open_document_extents(archive: zipfile.ZipFile, member: str) -> Iterator[tuple[int, int]]:
    """Yield the rows and columns of each sheet. Here a row or a cell says how often it repeats."""

    def count(tag: str, what: str) -> pl.Expr:
        repeats = pl.first().str.extract_all(rf"{what}-repeated=.[0-9]{{1,12}}")
        more = repeats.list.eval(pl.element().str.extract("([0-9]+)").cast(pl.Int64) - 1).list.sum()
        return (pl.first().str.count_matches(tag, literal=True) + more).max().fill_null(0)

    for sheet in archive.read(member).decode("latin-1").split("<table:table ")[1:]:
        # What follows the last value is empty, and the library passes over it.
        filled = sheet.rpartition("office:value-type")[0]
        rows = [row.rpartition("office:value-type")[0] for row in sheet.split("<table:table-row")]
        yield (
            pl.DataFrame([[filled]]).select(count("<table:table-row", "rows")).item(),
            pl.DataFrame([rows]).select(count("<table:table-cell", "columns")).item(),
        )


def _pieces(archive: zipfile.ZipFile, member: str) -> Iterator[pl.Series]:
    """Yield a part of a workbook as texts that overlap, so that no cell's tag is cut in two."""
    with archive.open(member) as file:
        tail = b""
        while piece := file.read(2**22):
            yield pl.Series([(tail + piece).decode("latin-1")])
            tail = piece[-1000:]


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))
