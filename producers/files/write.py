"""This module writes a table as CSV, Parquet or JSON Lines, one frame at a time."""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from models.errors import StopoutError
from models.files import check_output, explain_failure, replacing
from models.schema.table import TIME_FORMAT
from producers.mapping.cells import protect

_ENDINGS = (".csv", ".jsonl", ".ndjson", ".csv.gz", ".jsonl.gz", ".ndjson.gz", ".parquet")

# A file that `holds_json` also takes lines that are JSON already.
Write = Callable[[Any], None]


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Do as `check_output`, and also refuse a name that gives no format."""
    if not path.name.lower().endswith(_ENDINGS):
        raise StopoutError(
            f"cannot tell a format from {path}: end it in .csv, .jsonl, .csv.gz, .jsonl.gz or .parquet"
        )
    check_output(path, *inputs)


def holds_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the frames with `table_writer`, and count their rows."""
    rows = 0
    with table_writer(path) as write:
        for frame in frames:
            write(frame)
            rows += len(frame)
    return rows


@contextmanager
def table_writer(path: Path) -> Iterator[Write]:
    """Yield a function that takes frames of one schema. The file appears when the block ends well.

    With no frame at all the file has no columns, so pass an empty frame to get a header.
    """
    check_destination(path)
    name = path.name.lower()
    # A table is about children, so a new file is private.
    with replacing(path, private=True) as file, ExitStack() as stack:
        append = stack.enter_context(_parquet(file)) if name.endswith(".parquet") else _text(file, name)

        def write(frame: pl.DataFrame) -> None:
            with explain_failure(path):
                append(frame)

        yield write
        with explain_failure(path):
            stack.close()


def _text(file: IO[bytes], name: str) -> Write:
    is_first = True

    def append(frame: pl.DataFrame | list[bytes]) -> None:
        nonlocal is_first
        text = io.BytesIO()
        if isinstance(frame, list):
            text.write(b"\n".join([*frame, b""]))
        elif name.removesuffix(".gz").endswith(".csv"):
            protect(frame).write_csv(text, include_header=is_first, datetime_format=TIME_FORMAT)
        else:
            frame.with_columns(pl.col(pl.Datetime).dt.to_string(TIME_FORMAT)).write_ndjson(text)
        # A gzip file may consist of several members, one after the other.
        file.write(gzip.compress(text.getbuffer(), 3, mtime=0) if name.endswith(".gz") else text.getbuffer())
        is_first = False

    return append


@contextmanager
def _parquet(file: IO[bytes]) -> Iterator[Write]:
    """Polars pulls its frames and blocks meanwhile, so it gets a thread, and ours stays open to signals."""
    waiting: Queue[pl.DataFrame | None] = Queue(2)
    sink: Future[None] | None = None

    def frames(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    def run_sink(schema: pl.Schema) -> None:
        try:
            register_io_source(frames, schema=schema).sink_parquet(file, row_group_size=250_000)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).rpartition(": ")[2]) from error

    def append(frame: pl.DataFrame) -> None:
        nonlocal sink
        sink = sink or thread.submit(run_sink, frame.schema)
        if not hand_over(frame):
            sink.result()

    def hand_over(frame: pl.DataFrame | None) -> bool:
        while sink and not sink.done():
            with suppress(Full):
                waiting.put(frame, timeout=0.1)
                return True
        return False

    with ThreadPoolExecutor(1) as thread:
        try:
            yield append
        finally:
            hand_over(None)
            with suppress(Full):  # a sink that failed may have left its reader waiting
                waiting.put_nowait(None)
    if sink:
        sink.result()
    else:
        pl.DataFrame().write_parquet(file)
