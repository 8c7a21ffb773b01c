from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stopout.flags.common import Json
from stopout.flags.kafka import DEFAULT_APP, App, InputTopic, KafkaFlags
from stopout.flags.reading import LogFlags

if TYPE_CHECKING:
    from producers.backfill.from_app import Copied
    from producers.backfill.from_log import Backfilled


def command(
    kafka: KafkaFlags,
    flags: LogFlags,
    logs: Annotated[list[Path] | None, typer.Argument(metavar="LOG", show_default=False)] = None,
    app: App = DEFAULT_APP,
    from_app: Annotated[
        str | None, typer.Option(metavar="APP", help="In place of a log, copy this app's rows and position.")
    ] = None,
    input_topic: InputTopic = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The workers' bundle, for its idle limit and own fields."),
    ] = None,
    partitions: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Of topics that must be created; with --from-app, to grow to."),
    ] = None,
    partitioner: Annotated[
        Literal["murmur2", "crc32", "fnv1a"] | None,
        typer.Option(
            help="The platform's: Java's, librdkafka's or Sarama's. By default its events show which."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Give learners their history, from a log or from another app, and publish nothing."""
    from dataclasses import asdict

    from models.errors import StopoutError
    from stopout import terminal
    from stream.kafka.topics import Topics

    if bool(logs) == bool(from_app):
        raise StopoutError("give either a LOG or --from-app")
    broker, topics = kafka.connect(), Topics(app, input_topic)
    result: Copied | Backfilled
    if from_app:
        from producers.backfill.from_app import copy_app

        with terminal.progress(f"Copying the rows of {from_app}"):
            result = broker.run(copy_app(broker, from_app, app, input_topic, partitions, partitioner))
        lines = _about_copy(result, app)
    else:
        from functools import partial

        from models.bundle import Bundle
        from models.schema.events import IDLE_MS
        from models.scoring.offline import history_rows
        from producers.backfill.from_log import backfill
        from stopout.flags.reading import open_log, tracked
        from stream.kafka.sender import now_ms

        bundle = Bundle.load(model) if model else None
        log = open_log(logs or [], flags, own_fields=bundle.own_fields if bundle else ())
        idle_ms = bundle.idle_ms if bundle else IDLE_MS
        make_rows = partial(history_rows, now_ms=now_ms(), idle_ms=idle_ms, own_fields=log.own_fields)
        with terminal.progress("Connecting") as report:
            batches = tracked(log, "Computing the rows", report)
            result = backfill(broker, topics, batches, make_rows, partitions, partitioner, report)
        lines = _about_backfill(result, app)
    if as_json:
        terminal.print_json(asdict(result))
    else:
        for line in lines:
            terminal.say(line)


def _about_backfill(done: Backfilled, app: str) -> list[str]:
    lines = [
        f"Gave {done.installed:,} of the log's {done.learners:,} learners their history in the app {app}."
    ]
    if done.installed < done.learners:
        lines.append("For the others, the app already has a row that is as new, or newer.")
    if done.erased:
        lines.append(f"Left out {done.erased:,} events of erased learners.")
    if done.installed and len(done.partitioners) > 1:
        lines.append(
            "No events show yet how the platform chooses partitions, so the rows lie wherever Java's client "
            "or librdkafka would send a learner. That is safe, and only takes more memory."
        )
    waiting = "Workers take the rows when they start, before any event."
    return [*lines, "The workers have stored the rows." if done.confirmed else waiting]


def _about_copy(done: Copied, app: str) -> list[str]:
    lines = [f"Wrote {done.rows:,} rows to the app {app}, in {done.partitions} partitions."]
    if done.kept:
        lines.append(f"It was further on in {done.kept} of them, which stay as they were.")
    reads = "" if done.input_topic == f"{app}.events" else f" --input-topic {done.input_topic}"
    return [*lines, f"Start its workers with --app {app}{reads}."]
