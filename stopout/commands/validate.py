import secrets
import time
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import typer

from stopout.flags.common import Json
from stopout.flags.reading import LogFlags, LogPaths, check_features, read_with_progress, tracked

if TYPE_CHECKING:
    from producers.files import Log
    from producers.mapping.block import Invalid

_SHOWN = 20
# No other field bears on which sessions there are, or on how they end.
_COUNTED = ("learner_id", "type", "event_id", "session_id", "time", "correct", "completed", "outcome")


def command(logs: LogPaths, flags: LogFlags, as_json: Json = False) -> None:
    """Say what a log holds, and name the line, field and cause for each row that is no event."""
    from models.errors import StopoutError
    from models.scoring.offline import count
    from stopout.terminal import print_json, progress

    flags = flags.merged()
    options = flags.options()
    # No hash leaves this verb, so any key will do.
    read = read_with_progress(logs, replace(options, key=options.key or secrets.token_bytes(32)))
    check_features(read, flags)
    with progress("Counting sessions") as report:
        counts = count(tracked(read.only(*_COUNTED), "Counting sessions", report), time.time_ns() // 10**6)
    first, last = read.span
    result: dict[str, Any] = asdict(counts) | {
        "duplicates": counts.duplicates + read.overlap,
        "invalid": read.invalid,
        "problems": [_problem(each) for each in read.first_invalid],
        "skipped": read.skipped,
        "columns": read.columns,
        "ignored": read.ignored,
        "row_kinds": read.row_kinds,
        "own_fields": {field.name: field.kind for field in read.own_fields},
        "notes": read.notes,
        "first": first,
        "last": last,
        "invented": read.invented,
    }
    if as_json:
        print_json(result)
    else:
        _show(read, result)
    if read.invalid and not (flags.skip_invalid and len(read)):
        raise typer.Exit(1)
    if not len(read) and not (read.has_statements and read.left_out):
        raise StopoutError(f"{read.name} has no events")


def _problem(row: Invalid) -> dict[str, Any]:
    places = {name: value for name in ("file", "item") if (value := getattr(row, name)) is not None}
    return {"line": row.line, "field": row.field, "cause": row.explanation} | places


def _show(log: Log, result: dict[str, Any]) -> None:
    from stopout.terminal import out, say, table

    names = ("events", "submissions", "learners", "sessions", "dropouts", "open", "duplicates", "invalid")
    out.print(table(("", ""), [(name.capitalize(), result[name]) for name in names]))
    if result["first"]:
        say(f"From {result['first']:%Y-%m-%d %H:%M:%S} to {result['last']:%Y-%m-%d %H:%M:%S} UTC.")
    read = [field if field == column else f"{field} (from {column})" for field, column in log.columns.items()]
    if read:
        say(f"Read: {', '.join(read)}.")
    if log.ignored:
        more = ", …" if log.ignored[_SHOWN:] else ""
        advice = "To read one, add --map FIELD=COLUMN or --feature COLUMN."
        say(f"Ignored: {', '.join(log.ignored[:_SHOWN])}{more}. {advice}")
    for name, kinds in log.row_kinds.items():
        shown = ", ".join(f"{kind} ({number:,})" for kind, number in kinds.items())
        say(f"The ignored column {name} has {shown}. If some of these are no answers, add --where.")
    if log.own_fields:
        say(f"Own fields: {', '.join(f'{field.name} ({field.kind})' for field in log.own_fields)}.")
    if log.skipped:
        say(f"Skipped: {', '.join(f'{kind} ({number:,})' for kind, number in log.skipped.items())}.")
    if log.invented:
        say("This log is invented.")
    for each in log.notes:
        say(each)
    advised = set[str]()
    for row in log.first_invalid[:_SHOWN]:
        say(str(row._replace(advice="") if row.advice in advised else row))
        advised.add(row.advice)
    if log.invalid > _SHOWN:
        say(f"… and {log.invalid - _SHOWN:,} more invalid rows.")
