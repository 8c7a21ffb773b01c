"""Applies one event to one learner's row: to its session, its features and the alert policy.

`apply` is the way in. In all of these functions, `i` is the event's index in `events` and in `steps`, `slot`
is a session's index in the row, and `out` collects alerts and outcomes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.engine import admission, policy, sessions, totals
from models.engine import columns as c
from models.engine.columns import LABEL, NO_TIME, VALUE, Bytes, Columns, Floats, Hashes, Ints
from models.engine.notices import BY_ANSWER, BY_END, OPEN, RECOVERED, Outbox, note, publish
from models.engine.policy import ALERT_LIFE_MS, CALM, CLEARED, NOTHING, RAISED, Thresholds
from models.engine.row import TEXT_BYTES, TEXT_LABELS, Row
from models.engine.text import copy
from models.engine.trial import is_held_out
from models.jit import inner

APPLIED, SCORED, RESENT = range(3)
# An event that is older than this when it arrives is history, unless its learner's clock runs in real time.
REPLAYED_AFTER_MS = 24 * 3_600_000

_completion_time = inner(sessions.completion_time)


class Rules(NamedTuple):
    idle_ms: int
    holdout: float
    thresholds: Thresholds
    salt: int = 0


class Prediction(NamedTuple):
    """This is what a model says of some submissions. NaN stands for what it does not predict."""

    risk: Floats
    leaving_soon: Floats
    urgency: Floats  # what the policy's thresholds apply to
    quiet_after: Floats  # seconds


class Steps(NamedTuple):
    """Each array has one entry for each event. All but `status` mean something only for a submission."""

    status: Bytes
    erasure_count: NDArray[np.uint32]  # in: see Engine.erasure_counts
    predicted: Prediction  # in: empty while the features are still being made
    id_seed: Hashes
    sitting: Ints
    position: Ints
    clock: Ints  # the time as the policy sees it
    holdout: NDArray[np.bool_]
    alert: Bytes  # the kind of alert that it caused and that is sent, or NOTHING
    features: Floats  # empty if they are not wanted


@inner
def apply(out: Outbox, steps: Steps, row: Row, events: Columns, i: int, rules: Rules, now: int) -> None:
    steps.status[i] = APPLIED
    if events.kind[i] == c.ERASE:
        admission.erase(out, row, events, i, now)
    elif not admission.admit(row, events, i, steps.erasure_count[i]):
        steps.status[i] = RESENT
    elif row.learner[0].version and not row.learner[0].erased:
        time = _credible_time(row, events, i, rules.idle_ms)
        # Two events must agree on the time before a closed sitting is given up, since one could be a stray.
        sessions.retire_settled(row, min(time, row.learner[0].last_time), rules.idle_ms)
        if events.kind[i] == c.SUBMISSION:
            _submit(out, steps, row, events, i, time, rules, now)
        else:
            _end(out, row, events, i, rules.idle_ms)
        row.learner[0].seen = now // 1000


@inner
def _submit(
    out: Outbox, steps: Steps, row: Row, events: Columns, i: int, time: int, rules: Rules, now: int
) -> None:
    """Add an answer to its sitting. Then close the sitting, or make the answer's features and alert on it."""
    learner = row.learner[0]
    key = events.hashes[LABEL.session_id, i]
    sessions.close_idle(out, row, time, rules.idle_ms)
    slot = sessions.find(out, row, key, time, rules.idle_ms)
    if slot < 0:
        slot = sessions.add(out, row, key)
    session = row.sessions[slot]
    arrival = events.arrival[i]
    if not session.sitting:  # this is its first answer
        learner.sittings += 1
        session.sitting = learner.sittings
        session.live = arrival != NO_TIME and (time == NO_TIME or arrival - time <= ALERT_LIFE_MS)
    # A sitting that a backfill began gets its arm from the worker that goes on with it.
    if not session.scored:
        session.salt = rules.salt
        session.holdout = is_held_out(events.hashes[LABEL.learner_id, i], rules.salt, rules.holdout)
    # The sweep goes by these to tell when the sitting is idle.
    _watch_clock(row, time, now)
    session.due = (now + rules.idle_ms) // 1000 + 1
    session.replayed = arrival == NO_TIME or (arrival - time > REPLAYED_AFTER_MS and not learner.real_time)

    completes = events.values[VALUE.completed, i] == 1
    wants_features = len(steps.features) > 0 and not completes
    totals.observe(row, slot, events, i, time, rules.idle_ms, wants_features)
    _keep_texts(row, slot, events, i)
    session.revision += 1
    session.touched = learner.submissions
    steps.id_seed[i] = learner.id_seed
    steps.sitting[i], steps.position[i] = session.sitting, session.position
    if completes:
        sessions.close(out, row, slot, BY_ANSWER, False, time)
        return

    steps.status[i] = SCORED
    steps.clock[i] = policy.clock(learner, time)
    steps.holdout[i] = session.holdout
    steps.alert[i] = NOTHING
    if wants_features:
        totals.describe(steps.features[i], row, slot, events, i)
    if len(steps.predicted.risk):
        _apply_policy(out, steps, row, slot, i, rules.thresholds)
    if session.closed_by:  # the answer came late, and revises the outcome
        publish(out, row, slot)


@inner
def _end(out: Outbox, row: Row, events: Columns, i: int, idle: int) -> None:
    """The platform's word closes a sitting however late it comes, and waits for answers that it overtook."""
    key = events.hashes[LABEL.session_id, i]
    time = events.time[i]
    abandoned = events.kind[i] == c.END_ABANDONED
    slot = sessions.find(out, row, key, time, idle)
    if slot < 0 and time == NO_TIME:
        return
    if slot < 0:
        slot = sessions.add_slot_for(row, key)
    session = row.sessions[slot]
    if session.closed_by:
        # Of two ends the earlier holds, and of two at one moment the completion.
        overtaken = session.last_time <= time and (time < session.ended_at or not abandoned)
        if not overtaken or abandoned == session.abandoned:
            return
    elif session.previous_break and NO_TIME < time < session.started_at:
        return  # it is about the sitting that was broken off before this one
    session.revision += 1
    _keep_texts(row, slot, events, i)
    sessions.close(out, row, slot, BY_END, abandoned, time)


@inner
def _apply_policy(out: Outbox, steps: Steps, row: Row, slot: int, i: int, thresholds: Thresholds) -> None:
    """Keep the answer's risk, and raise, escalate or clear the session's alert."""
    session = row.sessions[slot]
    risk = steps.predicted.risk[i]
    session.scored += 1
    session.risk, session.leaving_soon = risk, steps.predicted.leaving_soon[i]
    session.risk_sum += risk
    session.peak_risk = max(session.peak_risk, risk)
    if session.closed_by:
        return
    change, level = policy.decide(
        session.level, row.learner[0], steps.predicted.urgency[i], steps.clock[i], thresholds
    )
    if change == NOTHING:
        return
    if change == RAISED and not session.alerted_at:
        session.alerted_at = session.position
    # A clearing message names the level that it clears.
    session.level = max(level, session.level)
    if not session.muted:
        note(out, row, slot, change, RECOVERED if change == CLEARED else OPEN, i)
        steps.alert[i] = NOTHING if session.holdout else change
    if change == CLEARED:
        session.level, session.muted = CALM, False


@inner
def _credible_time(row: Row, events: Columns, i: int, idle: int) -> int:
    """Return the event's time, unless it completes a sitting with a time that cannot be right."""
    time, arrival = int(events.time[i]), int(events.arrival[i])
    completes = arrival != NO_TIME and events.values[VALUE.completed, i] == 1
    slot = sessions.find_open(row, events.hashes[LABEL.session_id, i]) if completes else -1
    return time if slot < 0 else _completion_time(time, arrival, row.sessions[slot].last_time, idle)


@inner
def _watch_clock(row: Row, time: int, now: int) -> None:
    """Tell a device whose date is wrong from a replay, by whether its clock keeps pace with ours."""
    learner = row.learner[0]
    theirs = time - learner.last_time
    ours = now - 1000 * learner.seen
    if time != NO_TIME and learner.last_time != NO_TIME:
        keeps_pace = ours >= 2000 and abs(theirs - ours) <= ours // 2 + 1000
        learner.real_time = keeps_pace or (learner.real_time and theirs <= 2 * ours + 60_000)


@inner
def _keep_texts(row: Row, slot: int, events: Columns, i: int) -> None:
    session = row.sessions[slot]
    for text in range(len(TEXT_LABELS)):
        start = events.starts[TEXT_LABELS[text], i]
        size = events.ends[TEXT_LABELS[text], i] - start
        if size:
            session.text_sizes[text] = size
            copy(session.texts, text * TEXT_BYTES, events.texts, start, size)
