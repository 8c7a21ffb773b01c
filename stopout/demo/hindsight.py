"""The alerts that a worker raised, against how the log says that those sessions ended."""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import polars as pl

from models.engine.engine import NO_ALERTS
from models.engine.step import Rules
from models.schema.messages import Alert
from models.scoring import outputs
from models.scoring.run import Run


@dataclass(frozen=True)
class Hindsight:
    """Of the chosen learners' scored sessions that have an outcome."""

    sessions: int
    dropouts: int
    alerted: int
    caught: int
    warning: float | None  # the median number of submissions from a first alert until the learner left


def hindsight(
    log: pl.DataFrame, learners: Collection[str], alerts: Iterable[Alert], idle_ms: int, now_ms: int
) -> Hindsight:
    run = Run(Rules(idle_ms, 0.0, NO_ALERTS), now_ms)
    notices = [result.notices for _, _, result in run.over([log], features=False)]
    outcomes = {
        (outcome.learner_id, outcome.sitting): outcome
        for each in (*notices, *run.finish())
        for outcome in outputs.outcomes(each)
        if outcome.learner_id in learners and (outcome.submissions > 1 or outcome.outcome == "abandoned")
    }
    for each in run.finish(everything=True):  # a late event has opened some of them again
        for outcome in outputs.outcomes(each):
            outcomes.pop((outcome.learner_id, outcome.sitting), None)
    first: dict[tuple[str, int], int] = {}
    for alert in alerts:
        if alert.type == "raised" and (alert.learner_id, alert.sitting) in outcomes:
            first.setdefault((alert.learner_id, alert.sitting), alert.position)
    left = {session for session, outcome in outcomes.items() if outcome.outcome == "abandoned"}
    warnings = [outcomes[session].submissions - first[session] for session in left & first.keys()]
    return Hindsight(
        len(outcomes), len(left), len(first), len(warnings), statistics.median(warnings) if warnings else None
    )
