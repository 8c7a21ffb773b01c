from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from models.errors import StopoutError
from stopout.flags.common import IDLE_MINUTES, AlertRate, Horizon, Json, Seed
from stopout.flags.reading import LogFlags, LogPaths, open_log

if TYPE_CHECKING:
    from models.bundle import Bundle


def command(
    logs: LogPaths,
    flags: LogFlags,
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Test this model on the whole log. Repeat it to compare models."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="An .html report. Its JSON goes beside it."),
    ] = None,
    split: Annotated[
        Literal["learner", "time"], typer.Option(help="Test on other learners, or on later days.")
    ] = "learner",
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Compare the groups of this column, or of this key of the context."
        ),
    ] = None,
    seed: Seed = 0,
    horizon: Horizon = None,
    idle_minutes: Annotated[int | None, IDLE_MINUTES] = None,
    alert_rate: AlertRate = None,
    as_json: Json = False,
) -> None:
    """Test a model and its alerts on learners or days that it has not seen, against baselines."""
    from models.bundle.bundle import Bundle, check_alert_rate
    from models.files import check_output
    from models.schema.events import IDLE_MS
    from stopout.terminal import note, print_json, printable, progress, say

    check_alert_rate(alert_rate)
    paths = list(dict.fromkeys(model or ()))
    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            raise StopoutError(f"The report is a web page, so end its name in .html, not as in {output}.")
        for path in (output, output.with_suffix(".json")):
            check_output(path, *logs, *paths)
    # A report gets passed on, so it names a model's folder only where that tells two apart.
    distinct = len({path.name for path in paths}) == len(paths)
    bundles = {printable(path.name if distinct else str(path)): Bundle.load(path) for path in paths}
    idle_ms = idle_minutes * 60_000 if idle_minutes else IDLE_MS
    if bundles:
        _check_agree(bundles, split, horizon, idle_minutes)
        first, *_ = bundles.values()
        horizon, idle_ms = first.horizon, first.idle_ms
    read = [field for bundle in bundles.values() for field in bundle.own_fields]
    log = open_log(logs, flags, group or [], read)
    if bundles and (unread := [field.name for field in log.own_fields if field not in read]):
        note(f"--feature adds nothing to a trained model, so these are not used: {', '.join(unread)}.")
    groups = list(dict.fromkeys(["gender"] * ("gender" in log.fields) + (group or [])))

    from models.evaluation.backtest import Settings
    from models.evaluation.findings import findings
    from models.evaluation.plan import Plan, evaluate

    plan = Plan(Settings(seed, horizon, alert_rate), idle_ms, split, bundles, groups)
    with progress("Computing features") as bar:
        result = {"log": printable(log.name), "invented": log.invented} | evaluate(log, plan, bar)
    result["findings"] = findings(result)
    if output:
        from models.evaluation import report

        report.write(result, output, output.with_suffix(".json"))
    if as_json:
        print_json(result)
        return
    _show(result)
    if output:
        say(f"Wrote {output} and {output.with_suffix('.json')}.")
    else:
        say("-o report.html writes the whole report, with plots.")


def _check_agree(
    bundles: dict[str, Bundle], split: str, horizon: int | None, idle_minutes: int | None
) -> None:
    if split == "time":
        raise StopoutError(
            "--model is tested on the whole log. Leave out --split time, or leave out --model."
        )
    for flag, asked, own in (
        ("--horizon", horizon, [bundle.horizon for bundle in bundles.values()]),
        ("--idle-minutes", idle_minutes, [bundle.idle_ms // 60_000 for bundle in bundles.values()]),
    ):
        trained = [f"with {flag} {value}" if value else f"without {flag}" for value in own]
        if len(set(own)) > 1:
            each = ", and ".join(f"{name} {how}" for name, how in zip(bundles, trained, strict=True))
            raise StopoutError(
                f"The models predict different things, so they cannot be compared. You trained {each}."
            )
        if asked not in (None, own[0]):
            raise StopoutError(f"The model was trained {trained[0]}, and is tested so. Leave out {flag}.")
    kinds: dict[str, str] = {}
    for field in (field for bundle in bundles.values() for field in bundle.own_fields):
        if (kind := kinds.setdefault(field.name, field.kind)) != field.kind:
            raise StopoutError(
                f"One model reads {field.name} as a {kind} and another as a {field.kind}. Test them apart."
            )


def _show(result: dict[str, Any]) -> None:
    from models.evaluation.baselines import BASELINES
    from models.evaluation.formats import as_percent, figure_of, with_interval
    from models.evaluation.headline import SHARES, legend, ways_to_alert
    from models.evaluation.metrics import METRICS
    from stopout.terminal import out, say, table

    say(
        f"Tested on {result['submissions']:,} submissions in {result['sessions']:,} sessions "
        f"({result['dropouts']:,} abandoned) by {result['learners']:,} learners."
    )
    ways = ways_to_alert(result)
    alerts = [
        (name, way["count"], *(as_percent(way["intervals"][key]) for key in SHARES)) for name, way in ways
    ]
    say("")
    out.print(table(("", "Alerts", *SHARES.values()), alerts))
    say(f"{legend(result)} The brackets hold 95% intervals.")
    metrics = [(METRICS[name], with_interval(result["metrics"][name])) for name in ("auc", "pr_auc", "brier")]
    others = {each["file"]: each for each in result["other_models"]}
    others |= {BASELINES[name]: each for name, each in result["baselines"].items()}
    gains = [
        (name, figure_of(each["auc"]["value"]), with_interval(each["auc_gain"], "+.3f"))
        for name, each in others.items()
    ]
    for headers, rows in (
        (("Risk", ways[0][0]), metrics),
        (("Compared with", "AUC", "The model's gain"), gains),
    ):
        say("")
        out.print(table(headers, rows))
    say("")
    for finding in result["findings"]:
        say(("Warning: " if finding["warning"] else "") + finding["text"])
