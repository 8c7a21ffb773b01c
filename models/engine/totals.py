"""Shows an answer to the declared features, and collects their values."""

import math

from models.engine import sessions
from models.engine.catalog import PHASE_CODES, WIDTH
from models.engine.columns import NO_TIME, Columns, Floats, code_of
from models.engine.features import compute, own
from models.engine.features.declare import Known
from models.engine.row import Row
from models.jit import inner


@inner
def observe(row: Row, slot: int, events: Columns, i: int, time: int, idle: int, wants_features: bool) -> None:
    """Add a submission to the running totals. Only its features need the history at hand."""
    answer, session = row.answer[0], row.sessions[slot]
    for field in range(len(events.values)):
        row.answer_fields[field] = events.values[field, i]
    for field in range(len(events.hashes)):
        row.answer_fields[len(events.values) + field] = code_of(events.hashes[field, i])
    answer.wrong, answer.timed = answer.correct == 0, time != NO_TIME
    answer.pause, answer.new_visit = sessions.advance_learner(row.learner[0], time, idle)
    answer.gap = sessions.advance(session, time, idle)
    answer.log_gap = math.log1p(answer.gap)
    answer.others_open = 0
    for other in range(row.learner[0].slots):
        answer.others_open += other != slot and not row.sessions[other].closed_by
    if wants_features or not session.position:
        sessions.gather_history(row)
    compute.observe(Known(answer, session, row.learner[0], row.whole_history[0]))
    own.observe(session, events, i)


@inner
def describe(out: Floats, row: Row, slot: int, events: Columns, i: int) -> None:
    """Write the features of the submission that was observed last."""
    session = row.sessions[slot]
    compute.describe(out, Known(row.answer[0], session, row.learner[0], row.whole_history[0]))
    for column in range(WIDTH - PHASE_CODES):
        out[PHASE_CODES + column] = session.phases[column]
    own.describe(out[WIDTH:], session, events, i)
