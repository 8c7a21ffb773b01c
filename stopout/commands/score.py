from pathlib import Path
from typing import Annotated

import typer

from stopout.flags.common import AlertRate, Json
from stopout.flags.reading import LogFlags, LogPaths, open_log, tracked


def command(
    logs: LogPaths,
    model: Annotated[Path, typer.Option(metavar="FILE", help="A model from `stopout train`.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .jsonl or .parquet file.")
    ],
    flags: LogFlags,
    alerts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the alerts, with their reasons, to this file."),
    ] = None,
    features: Annotated[
        bool,
        typer.Option("--features", help="Add each submission's features, and its label where it is known."),
    ] = False,
    alert_rate: AlertRate = None,
    as_json: Json = False,
) -> None:
    """Write the scores that a worker would emit for a log."""
    import time
    from contextlib import ExitStack

    from msgspec.json import encode

    from models.bundle import Bundle
    from models.errors import StopoutError
    from models.scoring import tables
    from models.training.examples import examples
    from producers.files import check_destination, table_writer
    from producers.files.write import holds_json
    from stopout.terminal import note, print_json, progress, say

    check_destination(output, *logs, model)
    if alerts:
        check_destination(alerts, *logs, model)
        if alerts.resolve() == output.resolve():
            raise StopoutError("--alerts and --output must name different files")
    bundle = Bundle.load(model)
    thresholds, events = bundle.thresholds(alert_rate), open_log(logs, flags, own_fields=bundle.own_fields)
    if bundle.invented and not events.invented:
        note("This model learned from invented data, so its scores say nothing about real learners.")
    if lacking := [field for field in bundle.fields if field not in events.fields]:
        note(f"The model learned from fields that this log lacks: {', '.join(lacking)}.")

    counts = {"scored": 0} | ({"alerts": 0} if alerts else {})
    with progress("Scoring") as report, ExitStack() as files:
        write_scores = files.enter_context(table_writer(output))
        write_alerts = alerts and files.enter_context(table_writer(alerts))
        labels = None
        if features:
            found = examples(events.batches(), time.time_ns() // 10**6, bundle.idle_ms)
            labels = found.labelled(bundle.horizon)
            del found  # it holds every feature of the log
        for scored in tables.scored(tracked(events, "Scoring", report), bundle, thresholds):
            counts["scored"] += len(scored.result.scored)
            if labels is not None:
                write_scores(scored.with_features(labels))
            else:
                write_scores(scored.score_lines() if holds_json(output) else scored.scores())
            if alerts and write_alerts:
                made = scored.alerts()
                write_alerts(list(map(encode, made)) if holds_json(alerts) else scored.alert_table(made))
                counts["alerts"] += sum(alert.type == "raised" for alert in made)
    if as_json:
        print_json({"output": str(output), "events": len(events), "model": bundle.id} | counts)
        return
    say(f"Wrote {counts['scored']:,} scores by model {bundle.id} to {output}.")
    if alerts:
        say(f"Wrote {counts['alerts']:,} raised alerts, and what became of each, to {alerts}.")
