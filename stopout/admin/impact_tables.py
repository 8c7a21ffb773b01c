"""Prints what `impact` has found about one trial."""

from typing import Any

from models.evaluation.groups import MIN_LEARNERS, group_name
from models.evaluation.impact import wording
from models.evaluation.impact.sessions import MEASURES, WITH_SET_END, WITHOUT_SET_END
from stopout.terminal import out, say, table


def show_trial(trial: dict[str, Any], named: bool) -> None:
    if named:
        first, last = trial["first_session"], trial["last_session"]
        salt = "no salt" if trial["trial"] is None else f"the salt {trial['trial']}"
        say(f"The trial with {salt}" + (f", from {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else ""))
        say("")
    if obstacle := wording.obstacle(trial):
        _show_arms(trial, "all_sessions")
        say(obstacle)
        return
    if not trial["set_end"]:
        say("Hardly any session is completed, so they have no set end, and dropout says nothing.")
        say("")
    measures = list(WITH_SET_END if trial["set_end"] else WITHOUT_SET_END)
    if trial["all_sessions"]["verdict"] == "too_little_data":
        del measures[1:]
    for name in measures:
        if name != measures[0]:
            say("")
        _show_arms(trial, name)
        _show_conclusions(trial, name)
    for grouping in trial["groups"]:
        for name in measures[:1] if trial["set_end"] else measures:
            say("")
            _show_groups(grouping, name)


def _arms(found: dict[str, Any], name: str) -> dict[str, dict[str, Any]]:
    """Return the comparisons on one measure by the name of their treated arm."""
    variants = {f"variant {variant}": each[name] for variant, each in found["variants"].items()}
    return {"treatment": found[name]} | variants


def _show_arms(trial: dict[str, Any], name: str) -> None:
    measure = MEASURES[name]
    arms = {label: each["treatment"] for label, each in _arms(trial, name).items()}
    rows = [
        (label, arm["learners"], arm["sessions"], arm[measure.total], wording.mean(arm, measure))
        for label, arm in (arms | {"holdout": trial[name]["holdout"]}).items()
    ]
    say(wording.TITLES[name])
    out.print(table(("arm", "learners", "sessions", measure.total, measure.mean), rows))


def _show_conclusions(trial: dict[str, Any], name: str) -> None:
    say(wording.conclusion("Alerts", trial[name], MEASURES[name]))
    if trial[name]["interval"]:
        for variant, each in trial["variants"].items():
            say(wording.conclusion(f"Variant {variant}", each[name], MEASURES[name]))


def _show_groups(grouping: dict[str, Any], name: str) -> None:
    measure = MEASURES[name]
    rows = [
        (
            group_name(group) if label == "treatment" else f"  {label}",
            each["treatment"]["learners"],
            each["holdout"]["learners"],
            wording.difference(each, measure),
            wording.interval(each, measure),
            wording.short_verdict(each),
        )
        for group in grouping["groups"]
        for label, each in _arms(group, name).items()
        if label == "treatment" or group[name]["interval"]
    ]
    say(f"{wording.TITLES[name]}, by {grouping['column']}")
    if rows:
        out.print(table(("group", "treated", "held out", "difference", "interval", "alerts"), rows))
        say("The intervals allow for the number of groups and variants.")
    else:
        say(f"No group has {MIN_LEARNERS} learners.")
