"""The result in plain sentences, the same for the terminal, the page and the JSON."""

from collections.abc import Iterator

from models.evaluation.baselines import BASELINES
from models.evaluation.fairness import FLAGS, GAPS
from models.evaluation.metrics import MIN_LEARNERS, Record

INVENTED = "The log is invented, so these figures say nothing about real learners."
_WELL_CALIBRATED = 0.03


def findings(result: Record) -> list[Record]:
    parts = _origin(result), _baselines(result["baselines"]), _use(result), _fairness(result["fairness"])
    return [{"warning": warning, "text": text} for part in parts for warning, text in part]


def _origin(result: Record) -> Iterator[tuple[bool, str]]:
    split = result["split"]
    if result["invented"]:
        yield True, INVENTED
    if split["by"] == "learner":
        yield (
            False,
            f"Tested on learners that the model did not train on: {split['tested_folds']} of "
            f"{split['folds']} folds, each scored by a model trained on the other folds.",
        )
    elif split["by"] == "time":
        yield (
            False,
            f"Trained on the days before {split['cut']} (UTC), and tested on the sessions that start later. "
            f"It trained on earlier sessions of {split['known_learners']:.0%} of the tested learners.",
        )
    else:
        yield from _given(split)


def _given(split: Record) -> Iterator[tuple[bool, str]]:
    share, error = split["known_learners"], split["known_learners_error"]
    if split["trained_on_these_learners"]:
        who = f"about {share:.0%} (± {2 * error:.0%}) of these learners" if error else "these very learners"
        yield (
            True,
            f"The model trained on {who}, going by their ids, so its figures flatter it. The baselines had "
            "no such help. For a fair test, leave out --model or use a log of other learners.",
        )
    elif share + 2 * error > 0.5:
        yield True, "These learners are too few to tell whether the model trained on them."
    else:
        yield (
            False,
            f"There is no sign that the model trained on these learners: at most about "
            f"{share + 2 * error:.0%} of them can have been in its log.",
        )
    if split["invented_model"]:
        yield True, "The model learned from invented data."
    if split["lacking_fields"]:
        yield (
            True,
            f"The model learned from fields that this log lacks: {', '.join(split['lacking_fields'])}.",
        )


def _baselines(baselines: Record) -> Iterator[tuple[bool, str]]:
    for verdict, ending in (
        ("worse", ""),
        ("no better", ": the 95% interval of its gain in AUC includes 0"),
        ("better", ""),
    ):
        names = [_in_a_sentence(name) for name, each in baselines.items() if each["verdict"] == verdict]
        if names:
            joined = _listed(names, "or" if verdict == "no better" else "and")
            yield verdict != "better", f"The model is {verdict} than {joined}{ending}."
    if len(baselines) == 1:
        yield True, "The log has too little to train the other baselines on."


def _use(result: Record) -> Iterator[tuple[bool, str]]:
    served, calibration = result["alerts"]["served"], result["calibration"]
    if served["median_warning"] is None:
        yield True, "At its threshold the model alerts no session that is then abandoned."
    else:
        yield (
            False,
            f"It alerts {served['alerts_per_100']:.1f} in 100 sessions and catches {served['caught']:.0%} of "
            "the dropouts. Submissions from the alert until the learner leaves: "
            f"{served['median_warning']:g} (median).",
        )
    if calibration["error"] > max(_WELL_CALIBRATED, calibration["chance_error"]):
        yield (
            True,
            f"Its risks are off by {calibration['error']:.3f} on average, more than chance explains.",
        )


def _fairness(audits: list[Record]) -> Iterator[tuple[bool, str]]:
    for audit in audits:
        column, gaps = audit["column"], {name: gap for name, gap in audit["gaps"].items() if gap}
        if not gaps:
            yield False, f"By {column}, there are no two groups with {MIN_LEARNERS} learners to compare on."
        elif not any(gap["flag"] for gap in gaps.values()):
            yield False, f"By {column}, no gap that could be measured is above {FLAGS['notable']}."
        for real, ending in ((True, "more than chance explains"), (False, "chance alone could give that")):
            flagged = [
                f"{_lowered(GAPS[name])} ({gap['value']:.3f}, {gap['flag']})"
                for name, gap in gaps.items()
                if gap["flag"] and gap["beyond_chance"] == real
            ]
            if flagged:
                joint = ", which is" if real else ", but with groups of this size"
                yield real, f"By {column}, groups differ in {_listed(flagged, 'and')}{joint} {ending}."


def _in_a_sentence(baseline: str) -> str:
    return "chance (the base rate)" if baseline == "base_rate" else _lowered(BASELINES[baseline])


def _lowered(title: str) -> str:
    return title[0].lower() + title[1:] if title[1:].islower() else title


def _listed(names: list[str], last: str) -> str:
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), names[-1])))
