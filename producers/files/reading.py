"""This module reads the valid rows of each file of a log, in that file's order."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl
from polars.exceptions import PolarsError

from models.errors import StopoutError
from models.schema.fields import Kind
from models.schema.table import SCHEMA
from producers.files import formats, zenodo
from producers.files.sources import Source, sources
from producers.mapping import advice
from producers.mapping.block import EMPTY, Block, is_pattern, quoted
from producers.mapping.columns import MissingColumn, check_sql, has_every_field
from producers.mapping.options import LogOptions
from producers.mapping.records import NO_RECORD
from producers.mapping.rows import RowReader
from producers.standards import Standards

Report = Callable[[float], None]
# A file that has given no event by then will give none, and need not be read to its end.
_HOPELESS_ROWS = 1_000_000


@dataclass
class File:
    source: Source
    events: pl.DataFrame
    reader: RowReader
    has_statements: bool = False
    kind_counts: dict[str, Counter[str]] = field(default_factory=dict)
    separator: str | None = None


@dataclass
class FileReader:
    """The files of one log share a reader, so that they agree on kinds and codes."""

    kinds: dict[str, Kind | None]  # of the own fields
    with_leak: bool = False
    # Texts that repeat are held as codes, which is what lets tens of millions of rows fit in memory.
    _codes: dict[str, pl.Categorical] = field(default_factory=dict)

    def read_all(
        self, paths: Sequence[Path], options: LogOptions, report: Report = lambda share: None
    ) -> list[File]:
        """Read a platform's history with its mapping, and Stopout's own exports beside it without."""
        check_sql(options, is_live=False)
        if pattern := next(filter(is_pattern, (*options.extra, *options.features)), None):
            raise StopoutError(f"cannot use a column named {quoted(pattern)}. Rename it")
        files: list[File] = []
        misfits: list[MissingColumn] = []
        mapped_exports: list[int] = []
        with ExitStack() as cleanup:
            found = sources(paths, cleanup)
            for number, (source, progress) in enumerate(zip(found, _progress(found, report), strict=True)):
                try:
                    files.append(self._read(source, options, progress))
                    if has_every_field(files[number].reader.columns.names):
                        mapped_exports.append(number)
                except MissingColumn as error:
                    misfits.append(error)
                    if len(misfits) == len(found):
                        raise misfits[0] from None
                    if not (export := self._read_if_export(source, options, progress)):
                        raise
                    files.append(export)
            # A mapping that happens to fit an export would change its answers, or drop its erasures.
            has_history = len(misfits) + len(mapped_exports) < len(found)
            if has_history and _unmapped(options) != options:
                for number in mapped_exports:
                    files[number] = self._read(found[number], _unmapped(options), lambda share: None)
        return files

    def _read_if_export(self, source: Source, options: LogOptions, report: Report) -> File | None:
        try:
            file = self._read(source, _unmapped(options), report)
        except StopoutError:
            return None
        return file if "type" in file.reader.columns.read and not file.reader.findings.invalid else None

    def _read(self, source: Source, options: LogOptions, report: Report) -> File:
        try:
            file = self._read_once(source, options, report)
            if corrected := file.reader.conventions.corrected(file.separator):
                del file  # so that the two readings are not in memory together
                return self._read_once(source, corrected, report)
        except StopoutError as error:
            raise type(error)(f"{source.name} {error}") from None
        except PolarsError as error:
            raise StopoutError(f"{source.name} has a column that cannot be read ({quoted(error)})") from None
        return file

    def _read_once(self, source: Source, options: LogOptions, report: Report) -> File:
        reader = RowReader(options, self.kinds, Standards(options.key) if options.key else None)
        file = File(source, self._coded(SCHEMA.to_frame()), reader)
        frames: list[pl.DataFrame] = []
        first: Block | None = None  # the top rows, in which a wrong mapping's advice looks for an envelope
        is_zenodo = has_events = False
        for block in formats.blocks(source, options, report):
            if first is None or not len(first):
                first = block.take(pl.int_range(min(len(block), 20), eager=True))
                is_zenodo = zenodo.recognises(block.names, options)
            file.separator = block.separator
            block = reader.wanted(block)
            if is_zenodo:
                block = zenodo.with_fields(block, reader.conventions, with_leak=self.with_leak)
            frames.append(self._coded(reader.events(block)[1]))
            advice.count_kinds(block, reader.columns.ignored, file.kind_counts)
            file.has_statements |= block.are_statements
            has_events |= len(frames[-1]) > 0
            if block.texts is None and len(block):
                _check(reader, first, at_end=False)
            if not has_events and _rows_lost(reader) > _HOPELESS_ROWS:
                _check(reader, first, at_end=True)
                cause = f"; see {reader.findings.first_invalid[0]}" if reader.findings.invalid else ""
                raise StopoutError(f"has no event in its first {_HOPELESS_ROWS:,} rows{cause}")
        findings = reader.findings
        if first is None or not (first.names or first.are_statements or findings.invalid or findings.skipped):
            return file  # such as the last page of a store, which is empty
        if not has_events and not findings.invalid and set(+findings.skipped) == {NO_RECORD}:
            raise MissingColumn(f"has nothing at --record {options.record}")
        _check(reader, first, at_end=True)
        file.events = pl.concat(frames, how="diagonal_relaxed")
        if zenodo.ORDER in file.events:
            file.events = zenodo.sessions(file.events)
        return file

    def _coded(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = [name for name, dtype in frame.schema.items() if dtype == pl.String and name != "event_id"]
        for name in names:
            self._codes.setdefault(name, pl.Categorical(pl.Categories.random()))
        return frame.cast({name: self._codes[name] for name in names})


def _unmapped(options: LogOptions) -> LogOptions:
    """Return the options for an export. A field that is left out stays so, unless an export needs it."""
    left_out = {name for name, text in options.columns.items() if not text} - {"type", "outcome", "context"}
    columns = dict.fromkeys(left_out, "")
    return replace(options, columns=columns, where=None, record=None, epoch_seconds=False, pass_mark=None)


def _progress(found: list[Source], report: Report) -> Iterator[Report]:
    """Yield a function for each file, which reports a share of that file as a share of all."""
    total, done = sum(source.size for source in found) or 1, 0
    for source in found:
        yield partial(lambda start, size, share: report((start + share * size) / total), done, source.size)
        done += source.size


def _rows_lost(reader: RowReader) -> int:
    """Count the rows that gave no event although nobody asked for that, as blank lines do."""
    return reader.findings.invalid + reader.findings.skipped[EMPTY]


def _check(reader: RowReader, first: Block, *, at_end: bool) -> None:
    try:
        reader.columns.check(at_end=at_end)
    except MissingColumn:
        path = advice.record_path(first.columns, reader.options.record, is_only_row=len(first) == 1)
        if path and "learner_id" not in reader.columns.read:
            raise MissingColumn(advice.IN_ENVELOPE.format(path)) from None
        raise
