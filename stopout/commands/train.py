import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stopout.flags.common import IDLE_MINUTES, AlertRate, Horizon, Json, Seed
from stopout.flags.reading import LogFlags, LogPaths, open_log, tracked

if TYPE_CHECKING:
    from models.bundle import Bundle

# Out-of-fold AUC below this is too close to a coin to act on.
_WEAK_AUC = 0.55


def command(
    logs: LogPaths,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The bundle to write.")],
    flags: LogFlags,
    seed: Seed = 0,
    horizon: Horizon = None,
    idle_minutes: Annotated[int, IDLE_MINUTES] = 45,
    alert_rate: AlertRate = None,
    as_json: Json = False,
) -> None:
    """Train a model on a log, and write it as one file."""
    from models.bundle.bundle import check_alert_rate
    from models.files import check_output
    from models.training.examples import examples
    from stopout.terminal import note, print_json, progress

    check_alert_rate(alert_rate)
    check_output(output, *logs)
    log = open_log(logs, flags)
    invented, unused = log.invented, log.ignored
    if unused:
        note(f"Columns not used: {', '.join(unused)}. `--feature COLUMN` gives one to the model.")
    from models.training.bundling import train
    from models.training.fitting import part

    with progress("Computing features") as report:
        batches = tracked(log, "Computing features", part(report, 0, 0.05))
        found = examples(batches, time.time_ns() // 10**6, idle_minutes * 60_000, own_fields=log.own_fields)
        del log, batches
        rest = part(report, 0.05, 1)
        bundle = train(
            found, seed=seed, horizon=horizon, invented=invented, alert_rate=alert_rate, progress=rest
        )
    bundle.save(output)
    if as_json:
        print_json(_result(bundle, output) | {"unused_columns": unused})
    else:
        _show(bundle, output)
    for caution in _cautions(bundle):
        note(caution)


def _result(bundle: Bundle, output: Path) -> dict[str, Any]:
    from msgspec import to_builtins

    return {
        "output": str(output),
        "model": bundle.id,
        **to_builtins(bundle.provenance),
        **to_builtins(bundle.summary),
        "features": bundle.model.features,
        "own_fields": {field.name: field.kind for field in bundle.own_fields},
        "invented": bundle.invented,
        "horizon": bundle.horizon,
        "idle_minutes": bundle.idle_ms // 60_000,
        "mix": bundle.mix,
        "alert_rate": bundle.alert_rate(),
        "thresholds": bundle.thresholds()._asdict(),
    }


def _show(bundle: Bundle, output: Path) -> None:
    from stopout.terminal import say

    data, summary = bundle.provenance, bundle.summary
    say(f"Wrote model {bundle.id} to {output}.")
    say(
        f"It learned from {data.submissions:,} scored submissions in {data.sessions:,} sessions "
        f"({data.dropouts:,} abandoned) by {data.learners:,} learners."
    )
    if bundle.own_fields:
        say(f"Own fields: {', '.join(f'{field.name} ({field.kind})' for field in bundle.own_fields)}.")
    say(f"Chose {summary.selection} ({len(bundle.model.features)} features).")
    measure = f"risk^{1 - bundle.mix:g} * leaving_soon^{bundle.mix:g}" if bundle.mix else "the risk"
    start, rate = bundle.thresholds().elevated, bundle.alert_rate()
    say(f"An alert comes when {measure} reaches {start:.3f}, which is in {rate:.1%} of scored sessions.")
    if summary.alerts and rate:
        say(
            f"On out-of-fold learners, {summary.alerts['right']:.0%} of first alerts were right, and after "
            f"{summary.alerts['in_time']:.0%} the learner left within three answers."
        )
    say(f"AUC on out-of-fold learners: {summary.auc:.3f}. `stopout evaluate` tests it properly.")


def _cautions(bundle: Bundle) -> list[str]:
    wanted, cautions = bundle.budgets.default, []
    for name, auc in bundle.summary.too_good.items():
        cautions.append(
            f"{name} alone predicts so well (AUC {auc:.2f}) that it probably knows the future. Leave it out "
            "unless its value is known at the moment of the answer."
        )
    for field in bundle.own_fields:
        if field.name not in bundle.fields:
            cautions.append(
                f"{field.name} is not used, since it hardly varies or only repeats another field."
            )
    if abs(bundle.alert_rate() - wanted) > wanted / 5:
        cautions.append(f"Tied risks, the cooldown and the cap allow nothing nearer to {wanted:.1%}.")
    if bundle.summary.auc < _WEAK_AUC:
        cautions.append("This model is hardly better than chance. More fields or more learners may help.")
    if bundle.invented:
        cautions.append("The log is invented, so this model says nothing about real learners.")
    return cautions
