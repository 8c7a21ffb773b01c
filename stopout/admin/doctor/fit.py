"""Whether the live input is like the log that the model was trained on."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from models.bundle import Bundle
from models.engine.columns import NO_TIME
from models.engine.engine import NO_ALERTS
from models.engine.notices import BY_ANSWER, BY_END, CLOSINGS
from models.engine.step import Rules
from models.schema.decode import Batch
from models.schema.table import ERASES, to_frame
from models.scoring.offline import outcome_table, settle
from models.scoring.run import Run
from producers.simulate import INVENTED
from stopout.admin.doctor.findings import Finding
from stream.kafka.sender import now_ms

_LEAST_EVENTS, _LEAST_SESSIONS = 200, 30
# Shares of sessions that would have to close another way for the input to be like training.
_ODD, _WRONG = 0.3, 0.6
_RETRAIN = "train on the platform's own traffic, which `stopout export` saves"


def check(bundle: Bundle, batch: Batch) -> Iterator[Finding]:
    events = to_frame(batch, bundle.own_fields).filter(~ERASES)
    if bundle.invented:
        real = not events["learner_id"].str.starts_with(INVENTED).all()
        message = "the model was trained on invented data, so its scores say nothing about real learners"
        yield Finding("invented", "problem" if real else "warning", message, _RETRAIN.capitalize())
    if len(events) < _LEAST_EVENTS:
        message = f"{len(events)} events are too few to compare with training"
        yield Finding("fields", "warning", message, f"Run this again once there are {_LEAST_EVENTS}")
        return
    if absent := [name for name in bundle.fields if not events[name].count()]:
        message = f"the model reads {', '.join(absent)}, which none of {len(events):,} events has"
        yield Finding("fields", "problem", message, f"Send these fields, or {_RETRAIN}")
    else:
        yield Finding("fields", "ok", "every field that the model reads arrives")
    yield _closings(bundle, events)


def _closings(bundle: Bundle, frame: pl.DataFrame) -> Finding:
    run = Run(Rules(bundle.idle_ms, 0.0, NO_ALERTS), now_ms())
    outcomes = [outcome_table(result.notices) for *_, result in run.over([frame], features=False)]
    # Training never sees a session whose only answer completed it.
    sessions = settle(run, outcomes)[0].filter((pl.col("length") > 1) | (pl.col("closed_by") != BY_ANSWER))
    ways: Sequence[str] = CLOSINGS[:2]
    # An idle session shows itself late, so idle ones count only among sessions old enough to tell.
    settled = sessions.filter(pl.col("last_time").is_between(NO_TIME + 1, run.end - bundle.idle_ms - 1))
    if len(settled) >= _LEAST_SESSIONS:
        sessions, ways = settled, CLOSINGS
    names = {BY_ANSWER: "completed", BY_END: "session_end"}
    closed = [names.get(how, "idle") for how in sessions["closed_by"]]
    counts = {how: closed.count(how) for how in ways}
    if (total := sum(counts.values())) < _LEAST_SESSIONS:
        message = f"only {total} of the sample's sessions have closed, too few to compare with training"
        remedy = "If learners do finish, send `completed` or a session_end. Otherwise run this again later"
        return Finding("closings", "warning", message, remedy)
    live = {how: count / total for how, count in counts.items()}
    comparable = sum(bundle.closed_by[how] for how in ways) or 1
    distance = 1 - sum(min(live[how], bundle.closed_by[how] / comparable) for how in ways)
    message = f"sessions close by {_shares(live)}; in training by {_shares(bundle.closed_by)}"
    if distance < _ODD:
        return Finding("closings", "ok", message)
    # A submission with `completed` is never scored, but the one before a session_end is.
    remedy = f"Close sessions the way the training log did, or {_RETRAIN}"
    return Finding("closings", "problem" if distance > _WRONG else "warning", message, remedy)


def _shares(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{how} {share:.0%}" for how, share in shares.items() if share)
