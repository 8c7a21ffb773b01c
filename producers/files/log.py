"""This module reads a whole log from its files, checks it and puts it in order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from models.errors import StopoutError
from models.schema.events import FIELDS
from models.schema.fields import Field
from models.schema.table import CONTEXT, context_columns, schema_of
from producers.files import attempts, erasures, overlap, zenodo
from producers.files.order import processing_order
from producers.files.overlap import EXPORT
from producers.files.reading import File, FileReader, Report
from producers.mapping import advice
from producers.mapping.block import EMPTY, HEADER, Invalid, quoted
from producers.mapping.options import LogOptions
from producers.mapping.rows import EXPLAINED_ROWS
from producers.simulate import INVENTED

ERASED = "erased"
_DEFAULTS = LogOptions()


@dataclass
class Log:
    name: str
    invalid: int
    first_invalid: list[Invalid]
    skipped: dict[str, int]  # what is valid in its format, but no event, by kind
    columns: dict[str, str]  # the source of each field
    ignored: list[str]
    row_kinds: dict[str, dict[str, int]]  # the values of ignored columns that may say what a row is
    has_statements: bool
    notes: list[str] = field(default_factory=list)  # what the reader mended, which the user should hear
    overlap: int = 0  # rows left out because another file has the same event
    invented: bool = False
    own_fields: tuple[Field, ...] = ()
    _events: pl.DataFrame = field(default_factory=pl.DataFrame)
    _order: pl.Series | None = None

    def __len__(self) -> int:
        return len(self._events)

    def batches(self, rows: int = 250_000) -> Iterator[pl.DataFrame]:
        """Yield every valid event in the order of processing. Fields that never have a value are left out."""
        events, order = self._events, self._order
        texts = {
            name: pl.String for name, dtype in events.schema.items() if isinstance(dtype, pl.Categorical)
        }
        for start in range(0, len(self), rows):
            batch = events.slice(start, rows) if order is None else events[order.slice(start, rows)]
            yield batch.cast(pl.Schema(texts))

    def only(self, *fields: str) -> Log:
        """Return the log without its other columns, which makes its batches cheaper."""
        return replace(self, _events=self._events.select(name for name in self.fields if name in fields))

    @property
    def fields(self) -> list[str]:
        """These are the columns that `batches` gives."""
        return self._events.columns

    @property
    def left_out(self) -> dict[str, int]:
        """These are the skipped rows that had something in them."""
        return {kind: count for kind, count in self.skipped.items() if kind not in (EMPTY, HEADER)}

    @property
    def span(self) -> tuple[datetime | None, datetime | None]:
        """These are the earliest and the latest time."""
        if "time" not in self._events:
            return None, None
        return self._events.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)


def read_log(
    paths: Path | Sequence[Path], options: LogOptions = _DEFAULTS, report: Report = lambda share: None
) -> Log:
    """Read files and folders of any format as one log. The caller decides what to do about `Log.invalid`."""
    paths = [paths] if isinstance(paths, Path) else paths
    reader = FileReader(dict(options.features))
    files = reader.read_all(paths, options, report)
    log = _findings(paths, files)
    exports = list(dict.fromkeys(file.source.export for file in files))
    events = pl.concat(
        (
            file.events.with_columns(pl.lit(exports.index(file.source.export), pl.UInt32).alias(EXPORT))
            for file in files
        ),
        how="diagonal_relaxed",
    )
    del files
    events = erasures.dated(events)
    if len(exports) > 1:
        again = overlap.repeated(events)
        events = events.filter(~again)
        log.overlap = int(again.sum())
    if (erased := erasures.erased(events)) is not None and erased.any():
        events = events.filter(~erased)
        log.skipped[ERASED] = int(erased.sum())
    events, log._order = _in_order(events, log.notes)
    log.notes += _warnings(events, log)
    log.own_fields = _own_fields(events, options, reader)
    columns = _final_columns(events, options, log)
    del events
    if log._order is not None:
        # Gathering is quickest from one piece. Column by column, only one is ever held twice.
        for index, column in enumerate(columns):
            columns[index] = column.rechunk()
    log._events = pl.DataFrame(columns)
    is_invented = columns[0].unique().cast(pl.String).str.contains(rf"^{INVENTED}[0-9]+-[0-9]")
    log.invented = is_invented.sum() > len(is_invented) / 2
    return log


def read_final_mistakes(paths: Path | Sequence[Path], options: LogOptions = _DEFAULTS) -> pl.DataFrame | None:
    """Return the Zenodo table's `Fehler` by `event_id`, or None if the log has no such column.

    It knows how each session ends. It is only for reproducing the papers, never for a model to serve.
    """
    paths = [paths] if isinstance(paths, Path) else paths
    # A pipe has been read to its end by now.
    on_disk = [path for path in paths if path.is_file() or path.is_dir()]
    files = FileReader({}, with_leak=True).read_all(on_disk, replace(options, extra=(), features={}))
    found = [file.events.select("event_id", zenodo.LEAK) for file in files if zenodo.LEAK in file.events]
    return (
        pl.concat(found).drop_nulls().unique("event_id", keep="first", maintain_order=True) if found else None
    )


def _findings(paths: Sequence[Path], files: list[File]) -> Log:
    skipped: Counter[str] = Counter()
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    invalid: list[Invalid] = []
    for file in files:
        skipped += file.reader.findings.skipped
        for name, found in file.kind_counts.items():
            counts[name] += found
        named = file.source.name if files[1:] else None
        invalid += [each._replace(file=named) for each in file.reader.findings.first_invalid]
    read = {name: source for file in reversed(files) for name, source in file.reader.columns.read.items()}
    ignored = list(dict.fromkeys(name for file in files for name in file.reader.columns.ignored))
    first = "standard input" if paths[0] == Path("-") else paths[0].name or str(paths[0])
    return Log(
        name=first + (f" and {len(paths) - 1} more" if paths[1:] else ""),
        invalid=sum(file.reader.findings.invalid for file in files),
        first_invalid=invalid[:EXPLAINED_ROWS],
        skipped=dict(skipped.most_common()),
        columns={name: source for name, source in read.items() if name != zenodo.ORDER},
        ignored=ignored,
        row_kinds=advice.row_kinds({name: found for name, found in counts.items() if name in ignored}),
        has_statements=any(file.has_statements for file in files),
    )


def _in_order(events: pl.DataFrame, notes: list[str]) -> tuple[pl.DataFrame, pl.Series | None]:
    """Return the events and their order. The whole table is put in that order only if it needs mending."""
    order = processing_order(events)
    by_outcome = attempts.with_outcome_on_answers(events)
    by_completed = attempts.repeating_completed(events)
    if order is not None and (by_outcome or by_completed):
        events, order = events[order], None
    if by_completed:
        notes.append("`completed` stands on every answer of a session, so it counts on the last one only.")
        events = attempts.completed_last(events, by_completed)
    if by_outcome:
        notes.append("`outcome` stands on answers, so each session ends as its last answer says.")
        events = attempts.ended_by_outcome(events, by_outcome)
    return events, order


def _warnings(events: pl.DataFrame, log: Log) -> Iterator[str]:
    if log.overlap:
        yield f"{log.overlap:,} events are in more than one file, and count once."
    if events.is_empty():
        return
    if not events["completed"].any() and not (events["outcome"] == "completed").any():
        if log.has_statements:
            marks = "Open edX, for one, reports no end outside timed exams"
        else:
            marks = "A log marks those with `completed`, or with a session_end"
        yield (
            f"No session is completed, so all that have ended count as dropouts. {marks}. "
            "That is right if sessions have no set end, and then a model needs --horizon K."
        )
    if attempts.may_repeat_completed(events):
        yield (
            "Most answers with `completed` follow another, so each is a session of its own. If the column "
            "holds the result of a whole attempt, name the attempt with --map session_id=COLUMN."
        )
    if log.has_statements and not events["time"].count():
        yield (
            "The statements have no `timestamp`, as H5P's do not, so the file's order stands in for time. "
            "If the export has the time of arrival, name it with --map time=PATH."
        )


def _own_fields(events: pl.DataFrame, options: LogOptions, reader: FileReader) -> tuple[Field, ...]:
    found = []
    for name, given in options.features.items():
        if not (kind := reader.kinds[name]):
            cause = "no value in the column" if name in events else "no column"
            raise StopoutError(f"the log has {cause} {quoted(name)}, which --feature names")
        is_flag = not given and kind == "number" and events[name].drop_nulls().is_in([0.0, 1.0]).all()
        found.append(Field(name, "flag" if is_flag else kind))
    return tuple(found)


def _final_columns(events: pl.DataFrame, options: LogOptions, log: Log) -> list[pl.Series]:
    asked = ("learner_id", *options.extra)
    names = [*FIELDS, *context_columns(events.columns)]
    columns = {name: events[name] for name in names if name in asked or events[name].count()}
    for name, dtype in schema_of(log.own_fields).items():
        if name in events:
            columns[name] = events[name].cast(dtype) if dtype == pl.Boolean else events[name]
    for name in options.extra:
        # A report may name a key of the context without its prefix.
        source = name if name in events else CONTEXT + name
        if source not in events:
            raise StopoutError(f"{log.name} has no column {quoted(name)}")
        columns.setdefault(name, events[source].alias(name))
    return list(columns.values())
