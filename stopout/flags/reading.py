"""The argument of every verb that takes logs, and how those verbs open them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models.errors import StopoutError
from stopout.flags.mapping import LogFlags, MappingFlags

if TYPE_CHECKING:
    import polars as pl

    from models.schema.fields import Field
    from producers.files import Log, LogOptions

__all__ = ["LogFlags", "LogPaths", "MappingFlags", "open_log", "read_with_progress", "tracked"]

LogPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG",
        show_default=False,
        help="Files or folders of CSV, JSON, Parquet, workbooks, xAPI or Caliper; - is standard input.",
    ),
]
LogsOrInvented = Annotated[
    list[Path] | None, typer.Argument(metavar="LOG", help="By default an invented one.")
]


def read_with_progress(paths: Sequence[Path], options: LogOptions) -> Log:
    from producers.files import read_log
    from stopout.terminal import progress

    with progress("Reading") as report:
        return read_log(paths, options, lambda share: report("Reading", share))


def open_log(
    paths: Sequence[Path], flags: LogFlags, extra: Sequence[str] = (), own_fields: Sequence[Field] = ()
) -> Log:
    """Return a log to work on. It has events, and no invalid row unless the user said to skip them."""
    from stopout.terminal import counted, note

    flags = flags.merged()
    log = read_with_progress(paths, flags.options(extra, own_fields))
    rows = counted(log.invalid, "invalid row")
    if log.invalid and not (flags.skip_invalid and len(log)):
        advice = "; --skip-invalid goes on without them" if len(log) else ""
        raise StopoutError(
            f"{log.name} has {rows}, first at {log.first_invalid[0]}. `stopout validate` lists them{advice}"
        )
    if not len(log):
        raise StopoutError(
            f"{log.name} has no events" + (". `stopout validate` says what it has" if log.skipped else "")
        )
    check_features(log, flags, own_fields)
    if log.invalid:
        note(f"Left out {rows}, first at {log.first_invalid[0]}.")
    if skipped := log.left_out:
        kinds = ", ".join(list(skipped)[:5]) + (", …" if len(skipped) > 5 else "")
        note(f"Skipped {counted(sum(skipped.values()), 'row')} ({kinds}).")
    for each in log.notes:
        note(each)
    return log


def check_features(log: Log, flags: LogFlags, own_fields: Sequence[Field] = ()) -> None:
    """A log may lack a field that a model knows, but not one that only the user names."""
    if lacking := flags.features().keys() - {*log.fields, *(field.name for field in own_fields)}:
        raise StopoutError(f"{log.name} has no column {min(lacking)!r}, which --feature names")


def tracked(log: Log, step: str, report: Callable[[str, float], None]) -> Iterator[pl.DataFrame]:
    """Yield the log's batches, and move a progress bar."""
    done = 0
    for batch in log.batches():
        yield batch
        done += len(batch)
        report(step, done / len(log))
