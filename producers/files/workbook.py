"""This module reads Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from models.errors import StopoutError
from producers.files.delimited import TITLE_ROWS, is_log_header
from producers.files.workbook_size import check_size
from producers.mapping.block import Block, numbered, quoted
from producers.mapping.columns import listed, no_header
from producers.mapping.options import LogOptions

if TYPE_CHECKING:
    import fastexcel


def blocks(data: bytes, options: LogOptions) -> Iterator[Block]:
    import fastexcel

    try:
        if data.startswith(b"PK"):
            check_size(data)
        yield _log(fastexcel.read_excel(data), options)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise StopoutError(f"is not a workbook that can be read ({quoted(error)})") from None


def _log(book: fastexcel.ExcelReader, options: LogOptions) -> Block:
    """Return the one sheet that has a header."""
    if options.sheet not in (None, *book.sheet_names):
        raise StopoutError(f"has no sheet {quoted(options.sheet)}, only {listed(book.sheet_names)}")
    logs: dict[str, Block] = {}
    tried = []
    for name in book.sheet_names if options.sheet is None else [options.sheet]:
        cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for index, row in enumerate(cells.head(TITLE_ROWS).fill_null("").rows()):
            tried.append(row)
            if is_log_header(row, options):
                columns = [column[index + 1 :].alias(title) for column, title in zip(cells, row, strict=True)]
                logs[name] = Block(columns, numbered(index + 2, len(cells) - index - 1), separator="")
                break
    if not logs:
        raise no_header(tried, options)
    if len(logs) > 1:
        raise StopoutError(f"has logs on the sheets {listed(list(logs))}. Choose one with --sheet")
    return logs.popitem()[1]
