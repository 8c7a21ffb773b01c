"""Records go in, and encoded messages and changed rows come out. Nothing here waits or sends.

The partitions go through as one batch. Under light load each brings only a few events, and a batch's
fixed cost is that of some thirty.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise, starmap

import msgspec
import numpy as np

from models.engine import engine
from models.engine.columns import Ints
from models.schema.decode import Batch, decode
from models.schema.messages import Alert, Outcome
from models.scoring import outputs
from stream.context import Context
from stream.faustfix.records import Headers, keys_and_values
from stream.kafka.sender import Encoded, now_ms
from stream.rejects import rejection
from stream.state.partition import Fetched, Partition
from stream.state.store import LearnerTable

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class Output:
    """This is what one partition's records, or its sweep, lead to."""

    partition: int
    rows: dict[bytes, bytes] = field(default_factory=dict)
    scores: Encoded = ((), ())
    score_headers: Sequence[Headers] = ()
    alerts: Encoded = ((), ())
    outcomes: Encoded = ((), ())
    rejected: Encoded = ((), ())


def score(context: Context, table: LearnerTable, fetched: Sequence[Fetched]) -> list[Output]:
    """Return one output for each partition's records."""
    records = list(chain.from_iterable(each.records for each in fetched))
    # All partitions' records, events, learners and messages lie end to end, between such boundaries.
    boundaries = [0, *accumulate(len(each.records) for each in fetched)]
    timestamps = np.array([record.timestamp for record in records], np.int64)
    batch, refusals = decode(
        *keys_and_values(records), boundaries, context.serving.model.own_fields, timestamps
    )
    by_partition = [Output(each.partition.number) for each in fetched]
    if batch.keys:
        _score_events(context, table, fetched, batch, by_partition)
    if refusals:
        topic, room = context.topics.events, context.rejected_bytes
        for output, (start, end) in zip(by_partition, pairwise(boundaries), strict=True):
            refused = filter(refusals.__contains__, range(start, end))
            messages = [rejection(topic, output.partition, records[i], refusals[i], room) for i in refused]
            output.rejected = [message.key for message in messages], list(map(_encode, messages))
            context.metrics.count_rejections(messages)
    return by_partition


def sweep(context: Context, table: LearnerTable, partition: Partition, quiet: bool) -> Output:
    """Close the idle sessions, and expire the old rows, in the next slice of a partition."""
    model = context.serving.model
    rows = table.read(partition.number)
    swept = partition.sweeper.step(
        rows, partition.engine, model.rules.idle_ms, now_ms(), partition.caught_up, quiet
    )
    output = Output(partition.number, swept.rows)
    alerts = [alert for _, alert in outputs.alerts(swept.notices, model.id, model.trial)]
    _add_notices(context, [output], alerts, swept.notices, [0, len(swept.notices.learners)])
    return output


def _score_events(
    context: Context,
    table: LearnerTable,
    fetched: Sequence[Fetched],
    batch: Batch,
    by_partition: list[Output],
) -> None:
    model = context.serving.model
    # 1. The engine applies each partition's events to that partition's rows, and the model scores them.
    segments = []
    for (partition, *_), events, learners in zip(
        fetched, _slices(batch.event_boundaries), _slices(batch.learner_boundaries), strict=True
    ):
        segments.append(partition.engine.segment(table.read(partition.number), events, learners))
        partition.sweeper.note_times(batch.keys[events], batch.columns.time[events])
    result = engine.process(
        segments, batch.learners, batch.columns, model.rules, model.scorer.predict, now=now_ms()
    )
    # 2. Each partition gets its changed rows and its scores.
    keys = list(map(batch.keys.__getitem__, result.scored.tolist()))
    scores = outputs.scores(result, batch.columns, model.id)
    headers = outputs.score_headers(result)
    parts = _slices(result.scored.searchsorted(batch.event_boundaries).tolist())
    for output, segment, part in zip(by_partition, segments, parts, strict=True):
        output.rows = result.rows(segment.learners)
        output.scores = keys[part], scores[part]
        output.score_headers = headers[part]
    # 3. It also gets its alerts, with their reasons, and its outcomes.
    if len(result.notices.records):
        pending = outputs.alerts(result.notices, model.id, model.trial)
        outputs.explain(pending, result, batch.columns, model.scorer)
        alerts = [alert for _, alert in pending]
        _add_notices(context, by_partition, alerts, result.notices, batch.learner_boundaries)
    oldest = min(each.records[0].timestamp for each in fetched if each.records)
    context.metrics.count_events(result, oldest, model)


def _add_notices(
    context: Context,
    by_partition: list[Output],
    alerts: list[Alert],
    notices: engine.Notices,
    learner_boundaries: Sequence[int],
) -> None:
    model = context.serving.model
    outcomes = outputs.outcomes(notices, model.trial)
    alert_parts = _split(alerts, notices.alerts["learner"].searchsorted(learner_boundaries))
    outcome_parts = _split(outcomes, notices.outcomes["learner"].searchsorted(learner_boundaries))
    for output, its_alerts, its_outcomes in zip(by_partition, alert_parts, outcome_parts, strict=True):
        output.alerts, output.outcomes = its_alerts, its_outcomes
    context.metrics.count_notices(alerts, notices, model)


def _split(messages: Sequence[Alert | Outcome], boundaries: Ints) -> list[Encoded]:
    """Encode the messages, and give each partition its part."""
    keys = [message.learner_id.encode() for message in messages]
    values = list(map(_encode, messages))
    return [(keys[part], values[part]) for part in _slices(boundaries.tolist())]


def _slices(boundaries: Sequence[int]) -> Iterator[slice]:
    return starmap(slice, pairwise(boundaries))
