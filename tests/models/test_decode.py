import json
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from models.engine.columns import LABELS, VALUES, as_bytes, hash_texts
from models.engine.engine import process
from models.schema.decode import ENVELOPE, REGISTRY_PREFIX, decode
from models.schema.events import MAX_BYTES, MAX_DEPTH, MAX_TEXT
from models.schema.fields import names_of
from models.schema.table import texts_of, to_frame
from tests.kit.events import Offline, answer, batch_of, pick


def event(**changes):
    return json.dumps(answer(0) | changes).encode()


def epoch_ms(time):
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def nested(depth):
    return event()[:-1] + b',"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("value", "code", "named"),
    [
        (None, "empty", "no value"),
        (b"", "empty", "no value"),
        (b"{", "not_json", "truncated"),
        (b"null", "invalid", "object"),
        (b"[]", "invalid", "object"),
        (b"{}", "invalid", "learner_id"),
        (event(learner_id=""), "invalid", "learner_id"),
        (event(learner_id=True), "invalid", "learner_id"),
        (event(correct=None), "invalid", "correct"),
        (event(correct="false"), "invalid", "correct"),
        (event(correct=0.5), "invalid", "correct"),
        (event(type="login"), "invalid", "type"),
        (event(type="session_end"), "invalid", "outcome"),
        (event(time=1_600_000_000), "invalid", "seconds"),
        (event(time=1.6e15), "invalid", "time"),
        (event(time="9999-12-31T23:00:00-02:00"), "invalid", "year 9000"),
        (event(time="2020-01-01T00:00:00"), "invalid", "timezone"),
        (event(time=None, session_id=None), "invalid", "session_id"),
        (event(time=None, session_id=""), "invalid", "session_id"),
        (event(difficulty=float("nan")), "not_json", "malformed"),
        (event(difficulty=1e300), "invalid", "difficulty"),
        (event(retries=10**400), "invalid", "retries"),
        (event(event_id=10**30), "invalid", "event_id"),
        (event(topic="x" * (MAX_TEXT + 1)), "invalid", "topic"),
        (event(topic="\ud800"), "not_json", ""),
        (event(other="x" * MAX_BYTES), "too_large", str(MAX_BYTES)),
        (event(other="?").replace(b"?", b"\xff"), "not_utf8", "UTF-8"),
        (nested(MAX_DEPTH + 1), "too_deep", str(MAX_DEPTH)),
        (nested(30_000), "too_deep", str(MAX_DEPTH)),
        (event(learner_id="bo"), "wrong_key", "key"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_record_is_refused_with_its_cause(value, code, named):
    batch, refusals = decode([b"ada"] * 3, [event(event_id=1), value, event(event_id=2)])
    assert list(refusals) == [1] and refusals[1].code == code and named in refusals[1].reason
    assert list(batch.places) == [0, 2] and list(to_frame(batch)["event_id"]) == ["1", "2"]


@pytest.mark.parametrize(
    "key", [None, b"", b'"ada"', b"ad", b"adb", b"a" * 70_000], ids=lambda key: str(key)[:9]
)
def test_the_key_must_be_the_plain_id(key):
    assert decode([key], [event()])[1][0].code == "wrong_key"


@pytest.mark.parametrize(
    "value",
    [
        nested(MAX_DEPTH),
        event(topic="[{" * 200),
        event(Fehler=3, correct=1),
        event(time="0001-01-01T00:00:00+01:00"),
    ],
)
def test_what_is_within_the_limits_is_accepted(value):
    assert decode([b"ada"], [value])[0].learners == [b"ada"]


@pytest.mark.parametrize("time", [1_600_000_000_123, 1_600_000_000_123.9, "2020-09-13T14:26:40.123999+02:00"])
def test_every_spelling_of_a_time_gives_the_same_millisecond(time):
    assert pick(Offline().feed(answer(0) | {"time": time}).scores, "time") == ["2020-09-13T12:26:40.123Z"]


def test_columns_hold_what_each_event_said_whatever_its_size():
    chance = random.Random(2)
    edges = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    edges += [10**digits + step for digits in range(19) for step in (-1, 0)] + [-(2**63), 2**63 - 1]
    ids = [*edges, *("ü😀a"[size % 3] * size for size in (1, 15, 16, 31, 32, 127, 255, 256, MAX_TEXT))]
    events = []
    for id_ in ids:
        seconds = chance.choice([-1, 1, 1]) * chance.randrange(2 ** chance.randrange(28, 36))
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(0, seconds, chance.choice([0, 999, 999_999]))
        zone = timezone(timedelta(hours=chance.choice([0, -11, 5.5])))
        events.append(
            {name: chance.choice([None, "", *ids]) for name in names_of("label")}
            | {name: chance.choice([None, True, False, 0, 1]) for name in names_of("flag")}
            | {name: chance.choice([None, 0, -3, 0.1, 1e9]) for name in names_of("number")}
            | {
                "learner_id": id_,
                "correct": 1,
                "time": time.astimezone(zone).isoformat(),
                "ms": epoch_ms(time),
            }
        )
    columns = batch_of(events).columns
    assert columns.time.tolist() == pick(events, "ms")
    np.testing.assert_array_equal(columns.values.T, np.array(pick(events, *VALUES), "f4"))
    for name, hashes in zip(LABELS[:-1], columns.hashes, strict=False):
        spelled = [b"" if value is None else str(value).encode() for value in pick(events, name)]
        text, ends = b"".join(spelled), np.cumsum(list(map(len, spelled)))
        assert hashes.tolist() == hash_texts(as_bytes(text), ends).tolist()
        assert [(columns.text(LABELS.index(name), i) or "").encode() for i in range(len(ids))] == spelled


@pytest.mark.parametrize("count", [0, 15, 16, 2**16])
def test_a_batch_may_have_any_size(count):
    batch, refusals = decode([b"ada"] * count, [event()] * count)
    assert not refusals and batch.columns.time.tolist() == [answer(0)["time"]] * count


def test_no_bytes_crash_the_decoder_or_the_engine():
    chance, accepted = random.Random(1), 0
    pieces = [
        b'"',
        b"{",
        b"}",
        b"[",
        b"\\",
        b"\\u0000",
        b"\xf0\x9f",
        b"-",
        b"e99",
        b"9" * 25,
        b"null",
        b",",
        b"\xc3\xa9",
        b"",
    ]
    seeds = [event(difficulty=1.5, topic="t", event_id=7), event(time="0001-01-01T00:00:00+23:00"), nested(5)]
    run = Offline()
    for _ in range(20_000):
        value = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(value))
            value[at : at + chance.randint(0, 2)] = chance.choice([*pieces, chance.randbytes(1)])
        batch, refusals = decode([b"ada"], [bytes(value)])
        assert len(batch.keys) + len(refusals) == 1
        accepted += len(process([run.engine.segment({})], batch.learners, batch.columns, run.rules).stored)
    assert accepted > 500


def test_each_text_stays_with_its_event_between_refused_ones_and_times_that_overflow():
    far, early = "9999-12-31T23:00:00-02:00", "0001-01-01T00:00:00+01:00"
    ending = event(type="session_end", outcome="abandoned", topic="", context={"a": 1})
    values = [
        event(topic="ü" * 20),
        b"{",
        event(time=far),
        event(time=early, topic=7, gender="f"),
        None,
        ending,
    ]
    batch, refused = decode([b"ada"] * len(values), values)
    assert (list(refused), batch.places) == ([1, 2, 4], [0, 3, 5])
    assert to_frame(batch).select("topic", "gender", "type", "outcome").rows() == [
        ("ü" * 20, None, None, None),
        ("7", "f", None, None),
        (None, None, "session_end", "abandoned"),
    ]
    assert list(texts_of(batch, ["context"])["context"]) == [None, None, '{"a":"1"}']


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\0\0\0\0\7" + json.dumps(answer(0)).encode(), REGISTRY_PREFIX),
        (b"\0\0\0\0\xc8\x06ada", REGISTRY_PREFIX),
        (json.dumps({"schema": {}, "payload": answer(0)}).encode(), ENVELOPE),
        (json.dumps({"before": None, "after": answer(0), "op": "c"}).encode(), ENVELOPE),
    ],
)
def test_a_framed_or_wrapped_event_is_pointed_to_the_bridge(value, reason):
    assert decode([b"ada"], [value])[1][0].reason == reason
