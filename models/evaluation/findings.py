"""This module puts the result into plain sentences, for the terminal, the page and the JSON alike."""

from collections.abc import Iterator

from models.evaluation.baselines import BASELINES
from models.evaluation.fairness import FLAGS, GAPS
from models.evaluation.formats import Json, with_interval
from models.evaluation.giving_up import PLACES
from models.evaluation.groups import MIN_LEARNERS, group_name
from models.evaluation.headline import headline, judged

INVENTED = "The log is invented, so these figures say nothing about real learners."
_WELL_CALIBRATED = 0.03
# The share of the silences past `quiet_at` that end a sitting should lie in this range.
_QUIET_MEANS = (0.45, 0.65)


def findings(result: Json) -> list[Json]:
    """Return the sentences in order. Only a warning about the test itself comes before the alerts."""
    origin = list(_origin(result))
    parts = (
        (each for each in origin if each[0]),
        headline(result),
        _other_models(result),
        (each for each in origin if not each[0]),
        _baselines(result["baselines"]),
        _calibration(result),
        _silence(result["silence"]),
        _giving_up(result["giving_up"]),
        _fairness(result["fairness"]),
    )
    return [{"warning": warning, "text": text} for part in parts for warning, text in part]


def _origin(result: Json) -> Iterator[tuple[bool, str]]:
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
        for model in (split, *result["other_models"]):
            yield from _given(model, f"model {model['file']}" if result["other_models"] else "model")


def _given(model: Json, name: str) -> Iterator[tuple[bool, str]]:
    share, error = model["known_learners"], model["known_learners_error"]
    if model["trained_on_these_learners"]:
        who = f"about {share:.0%} (± {2 * error:.0%}) of these learners" if error else "these very learners"
        yield (
            True,
            f"The {name} trained on {who}, going by their ids, so its figures flatter it. The baselines had "
            "no such help. For a fair test, leave out --model or use a log of other learners.",
        )
    elif share + 2 * error > 0.5:
        yield True, f"These learners are too few to tell whether the {name} trained on them."
    else:
        yield (
            False,
            f"There is no sign that the {name} trained on these learners: at most about "
            f"{share + 2 * error:.0%} of them can have been in its log.",
        )
    if model["invented_model"]:
        yield True, f"The {name} learned from invented data."
    if lacking := model["lacking_fields"]:
        yield True, f"The {name} learned from fields that this log lacks: {', '.join(lacking)}."


def _other_models(result: Json) -> Iterator[tuple[bool, str]]:
    for other in result["other_models"]:
        first, gain = result["split"]["file"], with_interval(other["auc_gain"], "+.3f")
        standing = {
            "better": f"{first} is better than {other['file']}",
            "worse": f"{other['file']} is better than {first}",
        }.get(other["verdict"], f"there is no clear difference between {first} and {other['file']}")
        yield (
            False,
            f"By AUC, {standing}. {first} has {result['auc']:.3f} and {other['file']} has "
            f"{other['auc']['value']:.3f}, a difference of {gain}.",
        )
        yield (
            False,
            judged(
                result["alerts"]["served"],
                other["alerts"],
                f"those of {other['file']}",
                f"The alerts of {first}",
            )[1],
        )


def _baselines(baselines: Json) -> Iterator[tuple[bool, str]]:
    for verdict, ending in (
        ("worse", ""),
        ("no better", ": the 95% interval of its gain includes 0"),
        ("better", ""),
    ):
        names = [name for name, each in baselines.items() if each["verdict"] == verdict]
        if names:
            joined = _listed([*map(_in_a_sentence, names)], "or" if verdict == "no better" else "and")
            # The other baselines are the model's own members, and a tie with one of those is to be expected.
            outsiders = {"base_rate", "papers"} & {*names}
            warning = verdict == "worse" or (verdict == "no better" and bool(outsiders))
            yield warning, f"By AUC, the model is {verdict} than {joined}{ending}."
    if len(baselines) == 1:
        yield True, "The log has too little to train the other baselines on."


def _calibration(result: Json) -> Iterator[tuple[bool, str]]:
    soon = "leaving_soon, the chance of giving up within three answers,"
    for key, name in (("calibration", "risk"), ("leaving_soon", soon)):
        if found := result[key]:
            off = f"The model's {name} is off by {found['error']:.3f} on average"
            if found["error"] > max(_WELL_CALIBRATED, found["chance_error"]):
                yield True, f"{off}, more than chance explains."
            elif key == "leaving_soon":
                yield False, f"{off}."


def _silence(silence: Json | None) -> Iterator[tuple[bool, str]]:
    if silence and (share := silence["never_answered"]["value"]) is not None:
        yield (
            not _QUIET_MEANS[0] <= share <= _QUIET_MEANS[1],
            f"Apart from the alerts, a learner stayed silent past quiet_at {silence['passed']:,} times. In "
            f"{share:.0%} of these they never answered again in that sitting. The aim is 45% to 65%.",
        )


def _giving_up(fields: list[Json]) -> Iterator[tuple[bool, str]]:
    for field in fields:
        places = [
            each
            for each in field["groups"]
            if each["verdict"] == "more" and each["holds"] != "smaller groups"
        ]
        kind = PLACES[field["column"]].lower()
        if places:
            worst = [
                f"{group_name(each)} ({each['gave_up']:,} times against {each['expected']:,.0f})"
                for each in places[:3]
            ]
            where = (
                f"{len(places)} {kind}s, above all"
                if len(places) > 3
                else f"the {kind}{'s' * (len(places) > 1)}"
            )
            yield False, f"Learners give up more often than expected at {where} {_listed(worst, 'and')}."
        elif len(field["groups"]) > 1:
            yield False, f"At no {kind} do learners give up clearly more often than expected."


def _fairness(audits: list[Json]) -> Iterator[tuple[bool, str]]:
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
