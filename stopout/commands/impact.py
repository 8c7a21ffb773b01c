from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from stopout.flags.common import Json
from stopout.flags.kafka import DEFAULT_APP, App, KafkaFlags


def _moment(description: str) -> object:
    return typer.Option(formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M"], metavar="DATE", help=description)


def command(
    kafka: KafkaFlags,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="Outcomes as JSON Lines, in place of the topic."),
    ] = None,
    app: App = DEFAULT_APP,
    since: Annotated[datetime | None, _moment("Only sessions that ended from then on, in UTC.")] = None,
    until: Annotated[datetime | None, _moment("Only sessions that ended before then, in UTC.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also compare within each value of this context.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the learners who get alerts, and each variant of the nudge, with the holdout."""
    from models.errors import StopoutError
    from models.evaluation.impact.result import impact
    from stopout import terminal
    from stopout.admin.impact_tables import show_trial
    from stopout.admin.outcomes import from_file, from_topic
    from stream.kafka.topics import Topics

    if since and until and since >= until:
        raise StopoutError("--since must be before --until")
    keys = list(dict.fromkeys(name.removeprefix("context.") for name in group or ()))
    if file:
        outcomes, strays = from_file(file, keys), 0
    else:
        broker = kafka.connect()
        outcomes, strays = broker.run(from_topic(broker, Topics(app).outcomes, keys))
    if (since or until) and outcomes["time"].has_nulls():
        raise StopoutError(f"{file} has outcomes without a time, so --since and --until cannot place them")
    columns = [f"context.{key}" for key in keys]
    for key, column in zip(keys, columns, strict=True):
        if 0 < len(outcomes) == outcomes[column].null_count():
            raise StopoutError(f"--group takes a key of the events' context, and no outcome has {key!r}")
    result = impact(
        outcomes, since and since.replace(tzinfo=UTC), until and until.replace(tzinfo=UTC), columns
    )
    if as_json:
        terminal.print_json(result | {"invalid": strays})
        return
    for trial in result["earlier_trials"]:
        show_trial(trial, named=True)
        terminal.say("")
    show_trial(result, named=bool(result["earlier_trials"] or result["trial"]))
    if result["replayed"]:
        terminal.note(
            f"Left out {result['replayed']:,} sessions that were replayed, or began under another salt."
        )
    if strays:
        terminal.note(f"Left out {strays:,} records that are not outcomes.")
