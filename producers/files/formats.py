"""This module unpacks a file, tells its format from its first bytes, and hands it to that format's reader."""

import codecs
import io
import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import PurePath
from typing import IO, Any

import polars as pl
from polars.exceptions import PanicException, PolarsError
from xopen import xopen

from models.errors import StopoutError
from producers.files import delimited, documents, pickles, workbook
from producers.files.sources import Source
from producers.mapping import records
from producers.mapping.block import MAX_CELLS, Block, numbered, without_filler
from producers.mapping.options import LogOptions

# Logs shrink to a tenth or a fiftieth. What shrinks far more than that is made to exhaust the memory.
_MOST_SHRINKAGE, _ANY_SHRINKAGE_BYTES = 200, 32 * 2**20
# Workbooks, pickles and Parquet are read whole when they come packed.
_MOST_WHOLE_BYTES = 2**30
# These are the bytes with which each format starts.
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PICKLE = b"\x80"
_FOREIGN = (b"7z\xbc\xaf", b"Rar!", b"\x04\x22\x4d\x18", b"Obj\x01", b"SQLite format", b"ARROW1", b"%PDF")


class _Unpacked(io.RawIOBase):
    """This passes on the unpacked bytes of a file, and stops at a limit."""

    def __init__(self, file: IO[bytes], packed_so_far: Callable[[], int]) -> None:
        self._file, self._packed_so_far, self._count = file, packed_so_far, 0
        self.limit: float = math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        except Exception as error:  # each compression library has errors of its own
            raise StopoutError(f"is damaged or cut short ({error})") from None
        self._count += size
        limit = min(self.limit, max(_ANY_SHRINKAGE_BYTES, _MOST_SHRINKAGE * self._packed_so_far()))
        if self._count > limit:
            raise StopoutError(f"unpacks to over {limit:,} bytes. If it is a real log, unpack it first")
        return size


def blocks(source: Source, options: LogOptions, report: Callable[[float], None]) -> Iterator[Block]:
    """Yield the file from start to end. `report` hears what share of it has been read."""
    try:
        with (
            source.open() as raw,
            closing(_read(source, raw, options)) as found,
            ThreadPoolExecutor(1) as pool,
        ):
            # The next block is cut into cells while the caller interprets this one.
            coming = pool.submit(next, found, None)
            while (block := coming.result()) is not None:
                report(1 if raw.closed else min(raw.tell() / max(source.size, 1), 1))
                coming = pool.submit(next, found, None)
                yield _with_partitions(block, source)
    except UnicodeError:
        raise StopoutError(
            f"is not {options.encoding} text. Save it as UTF-8, or name its encoding, as in "
            "--encoding cp1252 for Excel's plain CSV or --encoding utf-16 for its Unicode text"
        ) from None
    except (PolarsError, PanicException) as error:
        raise StopoutError(f"is damaged or cut short ({str(error).splitlines()[0][:200]})") from None


def _read(source: Source, raw: IO[bytes], options: LogOptions) -> Generator[Block]:
    opened = xopen(raw, "rb", threads=0)
    unpacked = _Unpacked(opened, lambda: min(raw.tell(), source.size))
    file = io.BufferedReader(unpacked, 2**16)
    start = file.peek()
    suffixes = set(PurePath(source.name.lower()).suffixes[-2:])
    if start.startswith(_FOREIGN) or start[257:262] == b"ustar":
        raise StopoutError(
            "is in a format that Stopout does not read. Unpack it, or save it as CSV or Parquet"
        )
    if start.startswith((_PARQUET, *_WORKBOOKS, _PICKLE)):
        unpacked.limit = _MOST_WHOLE_BYTES
    if start.startswith(_PARQUET):
        is_on_disk = opened is raw and isinstance(raw, io.BufferedReader)
        if is_on_disk:
            raw.seek(0)
        tables = _parquet(raw if is_on_disk else file.read(), source.size)
    elif start.startswith(_WORKBOOKS):
        tables = workbook.blocks(file.read(), options)
    elif start.startswith(_PICKLE) or suffixes & {".pkl", ".pickle"}:
        tables = pickles.blocks(file, options)
    else:
        encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
        is_json = start.decode(encoding, "ignore").lstrip().startswith(("{", "["))
        # Only where lines end in a lone carriage return, as on old Macs, may one inside a cell be changed.
        is_old_mac = start.count(b"\r") > 2 * start.count(b"\n")
        text = io.TextIOWrapper(file, encoding, newline=None if is_old_mac else "\n")
        if suffixes & {".json", ".jsonl", ".ndjson"} or (is_json and not suffixes & {".csv", ".tsv"}):
            yield from documents.blocks(text, options)
            return
        tables = delimited.blocks(text, options)
    for table in tables:
        yield from records.within(without_filler(table), options)


def _parquet(source: IO[bytes] | bytes, size: int) -> Iterator[Block]:
    table = pl.scan_parquet(source)
    rows = table.select(pl.len()).collect().item()
    step = 3 * MAX_CELLS // max(len(table.collect_schema()), 24)
    # Even a time that rises evenly takes a few bits a row.
    if rows > max(2_000_000, 20 * size):
        raise StopoutError(f"has {rows:,} rows in {size:,} bytes, as no real log does")
    for start in range(0, max(rows, 1), step):
        cells = table.slice(start, step).collect()
        yield Block(cells.get_columns(), numbered(start + 1, len(cells)))


def _with_partitions(block: Block, source: Source) -> Block:
    added = [
        pl.repeat(value, len(block), dtype=pl.String, eager=True).alias(name)
        for name, value in source.partitions.items()
        if name not in block.names
    ]
    return replace(block, columns=[*block.columns, *added]) if added else block
