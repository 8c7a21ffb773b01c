"""Turns the engine's arrays into the messages that go out: scores, outcomes and alerts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from models.engine import policy
from models.engine.columns import LABEL, NO_TIME, Columns, as_bytes, cut_apart
from models.engine.engine import Notices, Result
from models.engine.notices import CAUSES, OUTCOME
from models.engine.text import MOST_ESCAPED
from models.engine.trial import Trial
from models.schema.messages import Alert, Outcome, Reason
from models.scoring import Scorer
from models.scoring.reasons import needs_help
from models.scoring.score_json import MOST_BYTES, write_scores
from models.scoring.stamps import SITTING_DIGITS, message_ids, millionths, moments, quiet_times, rounded

_TYPES: dict[int, Any] = {policy.RAISED: "raised", policy.ESCALATED: "escalated", policy.CLEARED: "cleared"}
_LEVELS: dict[int, Any] = {policy.ELEVATED: "elevated", policy.HIGH: "high"}
_CAUSES: Sequence[Any] = CAUSES
_ARMS = [("arm", b"treatment")], [("arm", b"holdout")]
_NO_TRIAL = Trial()
# An event dated further than this past its record's timestamp comes from a broken clock.
_CREDIBLE_LEAD_MS = 24 * 3_600_000


def scores(result: Result, events: Columns, model: str) -> list[bytes]:
    """Return each score as JSON."""
    scored, predicted = result.scored, result.predicted
    if not len(scored):
        return []
    numbers = np.empty((3, len(scored)), np.int64)
    numbers[0] = millionths(predicted.risk)
    numbers[1] = np.fmax(millionths(predicted.leaving_soon), -1)  # -1 is written as null
    numbers[2] = quiet_times(events.time[scored], predicted.quiet_after)
    out = np.empty(len(scored) * (MOST_BYTES + len(model)) + MOST_ESCAPED * len(events.texts), np.uint8)
    ends = np.empty(len(scored), np.int64)
    write_scores(events, result.steps, scored, numbers, as_bytes(model.encode()), out, ends)
    return cut_apart(out, ends)


def score_headers(result: Result) -> list[list[tuple[str, bytes]]]:
    """Return each score's `arm`, and the id of the `alert` that it caused, if it caused one.

    These are headers because they depend on the workers' settings. A score itself depends only on its
    learner's events and the model.
    """
    steps, scored = result.steps, result.scored
    headers = list(map(_ARMS.__getitem__, steps.holdout[scored].tolist()))
    if len(rows := steps.alert[scored].nonzero()[0]):
        at = scored[rows]
        ids = message_ids(steps.id_seed[at], steps.sitting[at], steps.position[at], steps.alert[at])
        for row, id_ in zip(rows.tolist(), ids, strict=True):
            headers[row] = [*headers[row], ("alert", id_.encode())]
    return headers


def outcomes(notices: Notices, trial: Trial = _NO_TRIAL) -> list[Outcome]:
    records = notices.outcomes
    salt = trial.salt_code
    if not len(records):
        return []
    ids = message_ids(records["id_seed"], records["sitting"], records["revision"], OUTCOME)
    times = zip(moments(records["started_at"]), moments(records["last_time"]), strict=True)
    numbers = records[
        ["sitting", "cause", "position", "scored", "alerted_at", "holdout", "revision", "live", "salt"]
    ]
    made = []
    for id_, texts, (started_at, time), peak, fields in zip(
        ids, _texts(notices, records), times, rounded(records["peak_risk"]), numbers.tolist(), strict=True
    ):
        learner, session, topic, item, context = texts
        sitting, cause, position, scored, alerted_at, holdout, revision, live, salt_at_start = fields
        made.append(
            Outcome(
                id=id_,
                sitting_id=id_[:SITTING_DIGITS],
                learner_id=learner,
                session_id=session,
                sitting=sitting,
                time=time,
                outcome=_CAUSES[cause],
                submissions=position,
                peak_risk=peak if scored else None,
                alerted=alerted_at > 0,
                alerted_at=alerted_at or None,
                arm="holdout" if holdout else "treatment",
                revision=revision,
                started_at=started_at,
                topic=topic,
                item_id=item,
                context=context,
                variant=None if holdout else trial.variant(learner.encode()),
                trial=trial.salt,
                live=live and salt_at_start == salt,
            )
        )
    return made


def alerts(notices: Notices, model: str, trial: Trial = _NO_TRIAL) -> list[tuple[int, Alert]]:
    """Return the alerts, each with the index of the submission behind it or -1. `explain` completes them."""
    records = notices.alerts
    if not len(records):
        return []
    ids = message_ids(records["id_seed"], records["sitting"], records["position"], records["kind"])
    risks = zip(rounded(records["risk"]), rounded(records["leaving_soon"]), strict=True)
    numbers = records[["event", "sitting", "position", "kind", "level", "cause"]].tolist()
    made = []
    for id_, texts, time, (risk, soon), fields in zip(
        ids, _texts(notices, records), moments(records["last_time"]), risks, numbers, strict=True
    ):
        learner, session, topic, _, context = texts
        event, sitting, position, kind, level, cause = fields
        alert = Alert(
            *(id_, learner, session, None, time, sitting, position, risk, model, soon, topic, context),
            type=_TYPES[kind],
            level=_LEVELS[level],
            cause=_CAUSES[cause],
            variant=trial.variant(learner.encode()),
        )
        made.append((event, alert))
    return made


def explain(pending: list[tuple[int, Alert]], result: Result, events: Columns, scorer: Scorer) -> None:
    """Add what an intervention needs to the alerts that a submission caused."""
    caused = [(event, alert) for event, alert in pending if event >= 0]
    times = moments(events.time[[event for event, _ in caused]])
    for (event, alert), time in zip(caused, times, strict=True):
        alert.event_id = events.text(LABEL.event_id, event)
        alert.time = time

    active = [(event, alert) for event, alert in caused if alert.type != "cleared"]
    if not active:
        return
    places = [event for event, _ in active]
    features = result.steps.features[places]
    time_ms, arrival = events.time[places], events.arrival[places]
    # An alert's life counts from its event's time, or from its arrival if that time is missing or wrong.
    doubted = (time_ms == NO_TIME) | ((arrival != NO_TIME) & (time_ms > arrival + _CREDIBLE_LEAD_MS))
    start = np.where(doubted, arrival, time_ms)
    expiries = moments(np.where(start == NO_TIME, NO_TIME, start + policy.ALERT_LIFE_MS))
    found = scorer.reasons(features)
    for (_, alert), reasons, expiry, stuck in zip(
        active, found, expiries, needs_help(features, found), strict=True
    ):
        alert.intervention = "subject_specific" if stuck else "motivational"
        alert.reasons = tuple(Reason(*reason) for reason in reasons)
        alert.expires_at = expiry


def _texts(notices: Notices, records: NDArray[Any]) -> list[tuple[Any, ...]]:
    """Return each notice's learner, and its session's id, topic, item and context."""
    data, found = notices.texts.data, []
    bounds = np.column_stack([records["texts_at"], records["text_sizes"]]).cumsum(axis=1).tolist()
    for learner, ends in zip(records["learner"].tolist(), bounds, strict=True):
        *labels, context = (str(data[start:end], "utf-8") or None for start, end in pairwise(ends))
        found.append((notices.learners[learner].decode(), *labels, context and orjson.loads(context)))
    return found
