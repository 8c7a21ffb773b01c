from pathlib import Path
from typing import Annotated

import typer

from stopout.flags.common import Json
from stopout.flags.kafka import DEFAULT_APP, App, InputTopic, KafkaFlags


def command(
    kafka: KafkaFlags,
    output: Annotated[Path, typer.Option("-o", "--output", help="A .csv, .parquet or .jsonl file.")],
    app: App = DEFAULT_APP,
    input_topic: InputTopic = None,
    as_json: Json = False,
) -> None:
    """Save the events topic as a log, without erased learners."""
    from stopout import terminal
    from stopout.admin.export import export
    from stopout.terminal import counted
    from stream.kafka.topics import Topics
    from stream.memory import tune_memory

    tune_memory()
    broker = kafka.connect()
    with terminal.progress("Connecting") as report:
        counts = export(broker, Topics(app, input_topic), output, report)
    if as_json:
        terminal.print_json(counts)
    else:
        erased, invalid = counted(counts["erased"], "record"), counted(counts["invalid"], "rejected one")
        left_out = f"{erased} of erased learners and {invalid}"
        terminal.say(f"Wrote {counted(counts['events'], 'event')} to {output}. Left out {left_out}.")
        if counts["erasures"]:
            erasures = counted(counts["erasures"], "erasure")
            terminal.say(
                f"It also holds {erasures}. An erasure names nobody, and applies to older files too."
            )
