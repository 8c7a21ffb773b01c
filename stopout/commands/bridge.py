from typing import Annotated

import typer

from stopout.flags.common import Json
from stopout.flags.kafka import DEFAULT_APP, App, KafkaFlags
from stopout.flags.mapping import MappingFlags
from stopout.flags.registry import RegistryFlags


def command(
    kafka: KafkaFlags,
    source: Annotated[
        str,
        typer.Option("--from", metavar="TOPIC", envvar="STOPOUT_FROM", help="The platform's own topic."),
    ],
    flags: MappingFlags,
    registry: RegistryFlags,
    app: App = DEFAULT_APP,
    as_json: Json = False,
) -> None:
    """Turn a topic of JSON, Avro, Protobuf, xAPI or Caliper records into events, until stopped."""
    from collections import Counter

    from producers.bridge import bridge
    from stopout import terminal
    from stream.kafka.topics import Topics
    from stream.memory import tune_memory
    from stream.monitoring.logs import start_logging
    from stream.monitoring.vitals import stop_on_signal

    broker, topics, options, schemas = kafka.connect(), Topics(app), flags.options(), registry.connect()
    start_logging()
    tune_memory()

    async def run() -> Counter[str]:
        return await bridge(broker, source, topics, options, schemas, stop_on_signal())

    counts = broker.run(run())
    if as_json:
        terminal.print_json(dict(counts))
