from pathlib import Path
from typing import Annotated

import typer

from stopout.kafka import DEFAULT_APP, App, InputTopic, KafkaFlags
from stopout.options import Json


def command(
    kafka: KafkaFlags,
    output: Annotated[Path, typer.Option("-o", "--output", help="A .csv, .parquet or .jsonl file.")],
    app: App = DEFAULT_APP,
    input_topic: InputTopic = None,
    as_json: Json = False,
) -> None:
    """Save the events topic as a log, without erased learners."""
    from producers.export import export
    from stopout import terminal
    from stream.topics import Topics

    broker = kafka.connect()
    with terminal.progress("Connecting") as report:
        counts = broker.run(export(broker, Topics(app, input_topic).events, output, report))
    if as_json:
        terminal.print_json(dict(counts))
    else:
        left_out = f"{counts['erased']:,} records of erased learners and {counts['invalid']:,} rejected ones"
        terminal.say(f"Wrote {counts['events']:,} events to {output}. Left out {left_out}.")
