from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stopout.flags.common import Json
from stopout.flags.kafka import KafkaFlags, Partitions
from stopout.flags.reading import LogFlags

if TYPE_CHECKING:
    from stream.kafka.broker import Broker
    from stream.kafka.topics import Topics

_BATCH_ROWS = 50_000


def command(
    kafka: KafkaFlags,
    flags: LogFlags,
    app: Annotated[
        str,
        typer.Option(
            help="Has no default and no variable, so that a replay never meets live traffic by accident.",
            allow_from_autoenv=False,
        ),
    ],
    logs: Annotated[list[Path] | None, typer.Argument(metavar="LOG", show_default=False)] = None,
    speed: Annotated[float | None, typer.Option(metavar="X", help="X times as fast as it happened.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="N", help="N events a second.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also send the own fields that this bundle reads.")
    ] = None,
    partitions: Partitions = None,
    rejected: Annotated[
        bool, typer.Option("--rejected", help="In place of a log, send the rejected records again.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Send a log to the events topic, by default as fast as possible. What the app has had is left out."""
    import time

    from models.bundle import Bundle
    from models.errors import StopoutError
    from producers.replay import Schedule, replay
    from producers.survey.unsent import Unsent
    from stopout import terminal
    from stopout.flags.reading import open_log
    from stream.kafka.topics import Topics, prepare_input

    if rejected == bool(logs):
        raise StopoutError("give either a LOG or --rejected")
    broker, topics, schedule = kafka.connect(), Topics(app), Schedule(speed, rate)
    if not logs:
        _resend(broker, topics, as_json)
        return
    log = open_log(logs, flags, own_fields=Bundle.load(model).own_fields if model else ())
    if log.ignored:
        terminal.note(
            f"These columns are not sent, unless --feature or --model names them: {', '.join(log.ignored)}."
        )
    first, last = log.span
    if speed and first and last and (hours := (last - first).total_seconds() / speed / 3600) >= 0.1:
        terminal.note(
            f"At this speed, the log takes about {hours:,.1f} hours. Its nights are waited out too."
        )
    started = time.monotonic()
    # A slow replay gets small batches, so that its progress bar moves.
    rows = min(max(int(rate), 100), _BATCH_ROWS) if rate else 2000 if speed else _BATCH_ROWS
    with terminal.progress("Connecting") as report:
        broker.run(prepare_input(broker, topics, partitions))
        unsent = Unsent(broker, topics, log.batches, report)

        async def show(sent: int) -> None:
            report(f"Sending to {topics.events}", sent / (len(log) - unsent.repeats))

        batches = (part for batch in unsent for part in batch.iter_slices(rows))
        broker.run(replay(broker, topics, batches, schedule, show, log.own_fields))
    seconds = time.monotonic() - started
    if as_json:
        counts = {"sent": unsent.count, "repeats": unsent.repeats, "erased": unsent.erased}
        terminal.print_json({**counts, "seconds": round(seconds, 3), "topic": topics.events})
        return
    terminal.say(f"Sent {unsent.count:,} events to {topics.events} in {seconds:.1f} s.")
    if unsent.repeats:
        terminal.say(f"Left out {unsent.repeats:,} that the app has had already.")
    if unsent.erased:
        terminal.say(f"Left out {unsent.erased:,} of erased learners.")


def _resend(broker: Broker, topics: Topics, as_json: bool) -> None:
    from stopout import terminal
    from stopout.admin.resend import resend

    counts = broker.run(resend(broker, topics))
    if as_json:
        terminal.print_json(dict(counts))
    else:
        terminal.say(
            f"Sent {counts['sent']:,} records again. Left out {counts['erased']:,} of erased learners, "
            f"and {counts['unavailable']:,} whose originals are not at hand."
        )
