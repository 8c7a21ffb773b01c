from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models.errors import StopoutError
from stopout.flags.common import AlertRate
from stopout.flags.kafka import DEFAULT_APP, App, InputTopic, KafkaFlags, Partitions

if TYPE_CHECKING:
    from models.engine.trial import Trial

_MOST_VARIANTS, _LONGEST_NAME = 16, 64


def command(
    kafka: KafkaFlags,
    model: Annotated[Path, typer.Option(help="The bundle. Replace the file to swap the model.")],
    app: App = DEFAULT_APP,
    input_topic: InputTopic = None,
    alert_rate: AlertRate = None,
    holdout: Annotated[
        float, typer.Option(metavar="SHARE", help="Of learners who get no alerts, for `impact` to compare.")
    ] = 0.1,
    variants: Annotated[
        str | None, typer.Option(metavar="A,B", help="Split the other learners evenly among these nudges.")
    ] = None,
    salt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names the trial. A new one draws new controls.")
    ] = None,
    retention_days: Annotated[float, typer.Option(help="Forget learners unseen for this long.")] = 365,
    partitions: Partitions = None,
    http_host: Annotated[str, typer.Option(help="For the probes and metrics.")] = "127.0.0.1",
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default the first free one from 9464 on.")
    ] = None,
) -> None:
    """Score events and publish alerts, until stopped."""
    import signal
    import sys

    # Until it has joined its group, a worker has nothing to finish.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from stream.kafka.topics import Topics
    from stream.monitoring.logs import start_logging
    from stream.serving import Serving
    from stream.worker import work

    trial = _trial(holdout, variants, salt)
    if not 0 < retention_days <= 36_500:
        raise StopoutError(f"--retention-days must be above 0 and at most 36500, not {retention_days:g}")
    broker, topics = kafka.connect(), Topics(app, input_topic)
    start_logging()
    serving = Serving(model, alert_rate, trial)
    broker.run(
        work(broker, topics, serving, partitions, int(retention_days * 86_400_000), http_host, http_port)
    )


def _trial(holdout: float, variants: str | None, salt: str | None) -> Trial:
    from models.engine.trial import Trial

    if not 0 <= holdout <= 1:
        raise StopoutError(f"--holdout is a share of learners from 0 to 1, not {holdout:g}")
    names = () if variants is None else tuple(name.strip() for name in variants.split(","))
    if names and not 2 <= len(set(names)) == len(names) <= _MOST_VARIANTS:
        raise StopoutError(f"--variants takes 2 to {_MOST_VARIANTS} different names with commas, such as A,B")
    for flag, text in [*(("--variants", name) for name in names), *([("--salt", salt)] if salt else [])]:
        if not (0 < len(text) <= _LONGEST_NAME and text.isprintable()):
            raise StopoutError(
                f"a name in {flag} has 1 to {_LONGEST_NAME} printable characters, unlike {text!r}"
            )
    # The order decides who gets which, so workers that list the names differently must still agree.
    return Trial(holdout, tuple(sorted(names)), salt or None)
