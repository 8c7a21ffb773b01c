import json
import math
import random
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest

from models.engine.catalog import catalog
from models.engine.engine import NO_ALERTS
from models.engine.policy import Thresholds
from models.engine.step import Rules
from models.errors import StopoutError
from models.schema.events import IDLE_MS, MAX_CONTEXT_BYTES, MAX_CONTEXT_KEYS
from models.schema.fields import Field
from models.schema.messages import Score
from models.schema.table import context_json, to_frame
from models.scoring.run import Run
from models.scoring.stamps import moments
from tests.kit.events import MINUTE, START, Offline, answer, batch_of, decoded, pick

ALERTING = Thresholds(0.4, 0.6, 0.8)
OWN = HINT, SPEED, KIND = Field("hint used", "flag"), Field("speed", "number"), Field("kind", "label")
AWKWARD = 'ü "quoted" \\ \n \x00 \x1f 😀 </script>'


def test_context_comes_back_on_every_message_of_the_session_also_from_the_sweep():
    run = Offline(thresholds=ALERTING)
    run.feed(
        answer(0, class_level=0.7, topic="commas", item_id=4, context={"class": "7b", "seat": 3, "x": None})
    )
    run.feed(answer(1, class_level=0.7, item_id=5)).sweep(START + 99 * MINUTE)
    assert pick(run.alerts, "type") == ["raised", "cleared"]
    assert pick([run.scores[0], *run.alerts, *run.outcomes], "context") == [{"class": "7b", "seat": "3"}] * 4
    assert pick(run.outcomes, "topic", "item_id") == [("commas", "5")]
    assert run.headers == [
        {"arm": b"treatment", "alert": run.alerts[0]["id"].encode()},
        {"arm": b"treatment"},
    ]


def test_any_text_stays_what_it_was_live_and_in_a_table():
    event = answer(0, AWKWARD, AWKWARD, topic=AWKWARD, event_id=AWKWARD, context={AWKWARD: AWKWARD})
    (score,) = Offline().feed(event).scores
    assert {score[name] for name in ("learner_id", "session_id", "topic", "event_id")} == {AWKWARD}
    assert (
        msgspec.to_builtins(msgspec.convert(score, Score)) == score and score["context"] == event["context"]
    )
    table = pl.DataFrame({f"context.{AWKWARD}": [AWKWARD, None], "context.empty": ["", None]})
    spelled, none = table.select(context_json(table.columns)).to_series()
    assert (json.loads(spelled), none) == (event["context"], None)


def test_long_texts_of_an_earlier_event_fit_on_many_later_alerts():
    first = answer(0, topic="😀" * 512)
    later = [answer(n * 40, class_level=0.9 * (n % 2)) for n in range(1, 200)]
    assert set(pick(Offline(thresholds=ALERTING).feed(first, *later).alerts, "topic")) == {first["topic"]}


@pytest.mark.parametrize(
    "context",
    [
        "7b",
        {"a": {"b": 1}},
        {"a": True},
        dict.fromkeys(range(MAX_CONTEXT_KEYS + 1), "x"),
        {"a": "x" * (MAX_CONTEXT_BYTES - 7)},
    ],
)
def test_a_context_past_its_limits_is_refused_by_name(context):
    assert "context" in decoded([answer(0, context=context)])[1][0].reason
    assert not decoded([answer(0, context={"a": "x" * (MAX_CONTEXT_BYTES - 8)})])[1]


def test_times_are_spelled_as_python_spells_them():
    chance, epoch = random.Random(0), datetime(1970, 1, 1, tzinfo=UTC)
    times = [chance.randrange(-62_135_596_800_000, 221_845_392_000_000) for _ in range(20_000)]
    expected = [
        (epoch + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds")[:-6] + "Z" for ms in times
    ]
    assert moments(np.array(times)) == expected


def own_answers():
    values = [(True, 2, "a"), (False, None, "b"), (True, 4.0, 7)]
    return [answer(n) | dict(zip((f.name for f in OWN), each, strict=True)) for n, each in enumerate(values)]


def test_an_own_field_gets_its_value_its_sessions_total_or_mean_and_its_recent_average():
    _, second, third = map(vars, Offline(own_fields=OWN).feed(*own_answers()).features)
    expected = {"hint used": 1, "hint used.total": 2, "hint used.recent": 2 / 3, "speed": 4, "speed.mean": 3}
    assert {name: third[name] for name in expected} == pytest.approx(expected)
    assert math.isnan(second["speed"]) and second["speed.recent"] == 2 and second["kind"] != third["kind"]


def test_own_fields_give_the_same_features_live_and_in_a_table():
    batch, run = batch_of(own_answers(), OWN), Run(Rules(IDLE_MS, 0.0, NO_ALERTS), own_fields=OWN)
    ((_, _, result),) = run.over([to_frame(batch, OWN)])
    live = Offline(own_fields=OWN).feed(*own_answers()).features
    np.testing.assert_array_equal(
        result.features[:, list(catalog(OWN).columns.values())], [list(vars(each).values()) for each in live]
    )


def test_an_own_fields_totals_outlast_a_swap_to_a_model_with_other_fields():
    first, second, third = own_answers()
    run = Offline(own_fields=(KIND, HINT)).feed(first, second)
    run.own_fields = (SPEED, HINT, KIND)
    features = vars(run.feed(third).features[-1])
    assert (features["hint used.total"], features["speed.mean"]) == (2, 4)


@pytest.mark.parametrize(("field", "value"), [(HINT, "yes"), (SPEED, "fast"), (KIND, 0.5)])
def test_an_own_field_of_the_wrong_type_is_refused_by_name(field, value):
    assert field.name in decoded([answer(0) | {field.name: value}], OWN)[1][0].reason


@pytest.mark.parametrize("name", ["position", "topic", "gender", "risk"])
def test_an_own_field_cannot_take_one_of_our_names(name):
    with pytest.raises(StopoutError, match=name):
        catalog((Field(name, "number"),))
