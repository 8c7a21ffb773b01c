"""This module gathers the steps' results into the papers' tables, as plain data."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from models.errors import StopoutError
from models.evaluation.findings import INVENTED
from models.evaluation.formats import Json
from models.evaluation.metrics import number
from models.evaluation.papers.printed import COSTS, EXPERIMENTS
from models.evaluation.papers.protocols import BALANCED, BY_LEARNER, THEIRS, Step

PRINTED = "printed"
COLUMNS = {
    PRINTED: "As printed",
    THEIRS: "Their protocol on this log",
    BY_LEARNER: "By learner, without Fehler",
}
MEASURED = (THEIRS, BY_LEARNER)
# With fewer held-out learners who left, an AUC is uncertain by more than about 0.05.
_STEADY = 100


def gathered(settings: Json, results: Mapping[Step, Json]) -> Json:
    """`settings` describes the run. Each table has the means over the positions that could be run."""
    steps = [step._asdict() | results[step] for step in sorted(results)]
    if all(step["skipped"] for step in steps):
        raise StopoutError(f"None of the experiments can run on this log. {steps[-1]['skipped']}")
    tables = {
        name: {
            line.model: {
                measure: {PRINTED: line.printed.get(measure)}
                | {side: _mean([*curve(steps, side, line.model, measure).values()]) for side in MEASURED}
                for measure in experiment.measures
            }
            for line in experiment.lines
        }
        for name, experiment in EXPERIMENTS.items()
    }
    costs = {
        model: {
            name: {PRINTED: getattr(cost, model)}
            | {side: _cost(steps, side, model, name) for side in MEASURED}
            for name, cost in COSTS.items()
        }
        for model in ("stack", "mlp")
    }
    result = settings | {"tables": tables, "costs": costs, "steps": steps}
    return result | {"findings": [{"warning": warning, "text": text} for warning, text in _findings(result)]}


def curve(steps: Sequence[Json], protocol: str, model: str, measure: str) -> dict[int, float]:
    ran = (step for step in steps if step["protocol"] == protocol and model in step["models"])
    return {step["position"]: step["models"][model][measure] for step in ran}


def _mean(values: Sequence[float]) -> float | None:
    return number(fmean(values)) if values else None


def _cost(steps: Sequence[Json], protocol: str, model: str, name: str) -> float | None:
    costs = [step["costs"][model] for step in steps if step["protocol"] == protocol and step["costs"]]
    if name == "total_seconds":
        return number(sum(each["seconds"] for each in costs)) if costs else None
    return _mean([each[name] for each in costs])


def _findings(result: Json) -> Iterator[tuple[bool, str]]:
    if result["invented"]:
        yield True, INVENTED
    printed, theirs, fair = result["tables"]["balancing"][BALANCED]["auc"].values()
    if theirs is not None and fair is not None:
        yield (
            False,
            f"The balanced stack has an AUC of {printed:.2f} in print, {theirs:.2f} under the papers' "
            f"protocol on this log, and {fair:.2f} on learners that it has not seen.",
        )
    leaks = "their protocol puts rows of one session on both sides of the split"
    if result["has_fehler"]:
        leaks += ", and reads Fehler, the session's final number of mistakes"
    yield True, f"Only the figures by learner tell what to expect in use: {leaks}."
    if 0 < (left := max(step.get("test_learners_who_left") or 0 for step in result["steps"])) < _STEADY:
        yield (
            True,
            f"Only {left} of the held-out learners abandon a session, so the figures by learner are noisy, "
            "and can fall below chance. Another --seed shows by how much.",
        )
    if not result["has_fehler"]:
        yield (
            False,
            "The log has no Fehler, the papers' other leak, so both protocols count the mistakes so far.",
        )
    if result["submissions"] < result["log_submissions"]:
        yield (
            False,
            f"The experiments ran on a sample of whole learners, with {result['submissions']:,} of the "
            f"{result['log_submissions']:,} scored submissions. --sample takes more.",
        )
    if result["positions"] != result["asked_positions"]:
        last = result["positions"][-1]
        yield (
            False,
            f"No scored submission lies beyond position {last}, so it stands for the later positions.",
        )
    skipped: dict[str, set[int]] = {}
    for step in result["steps"]:
        if step["skipped"]:
            skipped.setdefault(step["skipped"], set()).add(step["position"])
    for reason, positions in skipped.items():
        yield True, f"Steps were left out at position {', '.join(map(str, sorted(positions)))}. {reason}"
