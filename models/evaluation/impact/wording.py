"""This module puts a trial's comparisons into words."""

from models.evaluation.formats import Json
from models.evaluation.impact.comparison import MIN_ARM_LEARNERS, MIN_EXPECTED, POWER, Measure

TITLES = {
    "all_sessions": "Dropout in all sessions",
    "alerted_sessions": "Dropout in the sessions that were alerted, or would have been",
    "answers_after_alert": "Answers given in the session after its alert",
    "return_within_week": "Learners who were back within a week of their first alerted session",
}
_EFFECTS = {
    "less_dropout": "lowered dropout",
    "more_dropout": "RAISED dropout",
    "more_answers": "led to more answers",
    "fewer_answers": "led to FEWER answers",
    "more_returns": "brought more learners back",
    "fewer_returns": "brought FEWER learners back",
}


def obstacle(trial: Json) -> str | None:
    """Say why none of a trial's arms can be compared, if that is so."""
    verdict = trial["all_sessions"]["verdict"]
    if verdict == "no_holdout":
        return "There is no holdout to compare with. Start every worker with --holdout 0.1."
    if verdict != "holdout_changed":
        return None
    first, last = trial["first_holdout"], trial["last_holdout"]
    span = f" It has sessions from {first:%Y-%m-%dT%H:%M} to {last:%Y-%m-%dT%H:%M}." if first else ""
    return (
        f"The holdout changed, so the arms cannot be compared: {trial['learners_in_both_arms']:,} learners "
        f"are in both.{span} Choose a period with one --holdout share, by --since and --until."
    )


def conclusion(subject: str, comparison: Json, measure: Measure) -> str:
    """Say what the alerts, or one variant of them, did to a measure."""
    verdict, more = comparison["verdict"], comparison["more_learners"]
    if verdict == "variants_changed":
        return (
            f"{subject} cannot be compared, because the variants changed during the trial. Choose a period "
            "with one --variants list, by --since and --until."
        )
    if verdict == "too_little_data":
        needed = f" That takes about {more:,} more learners in all." if more else ""
        return (
            f"{subject}: Too little data to compare. Each arm needs {MIN_ARM_LEARNERS} learners who count "
            f"here, and enough sessions to expect {MIN_EXPECTED} cases of each outcome.{needed}"
        )
    unit = "percentage points" if measure.is_share else "answers"
    figures = f"{difference(comparison, measure)} {unit}, {_level(comparison)} interval "
    figures += interval(comparison, measure)
    if verdict in _EFFECTS:
        return f"{subject} {_EFFECTS[verdict]}. The difference from the holdout is {figures}."
    sought = f"{_signed(comparison['effect_sought'], measure)[1:]} {unit}"
    outlook = (
        f"About {more:,} more learners in all would give an {POWER:.0%} chance to show an effect of {sought}."
        if more
        else f"The trial is large enough that it would probably have shown an effect of {sought}."
    )
    return f"{subject}: No clear difference from the holdout ({figures}). {outlook}"


def short_verdict(comparison: Json) -> str:
    verdict: str = comparison["verdict"]
    return "unclear" if verdict == "no_clear_difference" else _EFFECTS.get(verdict, verdict.replace("_", " "))


def mean(arm: Json, measure: Measure) -> str:
    return (
        "" if arm[measure.mean] is None else format(arm[measure.mean], ".1%" if measure.is_share else ".2f")
    )


def difference(comparison: Json, measure: Measure) -> str:
    return "" if comparison["difference"] is None else _signed(comparison["difference"], measure)


def interval(comparison: Json, measure: Measure) -> str:
    return " to ".join(_signed(end, measure) for end in comparison["interval"] or ())


def _signed(value: float, measure: Measure) -> str:
    return f"{100 * value:+.1f}" if measure.is_share else f"{value:+.2f}"


def _level(comparison: Json) -> str:
    return f"{100 * comparison['confidence']:.4g}%"
