import json

import polars as pl
import pytest

from models.schema.fields import Field
from models.schema.table import to_frame
from producers.files import LogOptions, read_log
from producers.mapping.messages import Message, Translator
from tests.kit.events import batch_of

EVENT = {"learner_id": "a", "time": 1_772_442_000_000, "correct": True}


def translate(*values, options=None, **settings):
    messages = [Message(json.dumps(value).encode(), "", 1_772_442_099_000) for value in values]
    return Translator(options or LogOptions(), **settings).translate(messages)


def events(*values, **settings):
    return [each.event for each in translate(*values, **settings).events]


def test_a_mapping_gives_the_same_events_from_a_file_and_from_messages_however_they_are_batched(tmp_path):
    rows = [
        {"user": 7, "at": 1_772_442_000_000_001, "got": 9, "of": 10, "hint": "yes"},
        {"user": "007", "at": "2026-03-02 10:00:30", "got": "10", "of": 9.5, "hint": None},
        {"user": 7, "at": 1_772_442_060_000, "got": "many", "of": 1},
        {"user": 7, "at": 1_772_442_090_000, "got": 1, "of": 1, "hint": 0},
    ]
    changes = [{"payload": {"op": "c", "after": row}} for row in rows]
    changes += [{"payload": {"op": "u", "after": rows[0]}}, {"payload": {"op": "d", "after": None}}]
    columns = {"learner_id": "user", "time": "at", "correct": "got >= of"}
    options = LogOptions(columns, "op = 'c'", "payload.after", {"hint": "flag"}, timezone="Europe/Berlin")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, changes)))
    log = read_log(tmp_path / "a.jsonl", options)
    from_file = pl.concat(log.batches())
    assert from_file.select("learner_id", "correct", "hint").rows() == [
        ("7", False, True),
        ("007", True, None),
        ("7", True, False),
    ]
    together = translate(*changes, options=options)
    alone = [event for change in changes for event in events(change, options=options)]
    assert alone == [each.event for each in together.events]
    assert to_frame(batch_of(alone)).select(from_file.columns[:-1]).equals(from_file.drop("hint"))
    assert [event.get("hint") for event in alone] == from_file["hint"].to_list()
    assert (len(together.problems), together.skipped) == (log.invalid, log.skipped)
    assert log.own_fields == (Field("hint", "flag"),)


def test_a_plain_event_means_the_same_beside_one_that_needs_translating():
    odd = {"learnerId": "b", "time": "2026-03-02 09:00:00 UTC", "correct": "no", "Topic": "x"}
    plain = EVENT | {"context": {"class": "7b"}, "difficulty": 0.1}
    quick, mixed = events(plain), events([plain, odd])
    assert to_frame(batch_of(quick)).equals(to_frame(batch_of(mixed[:1])))
    assert mixed[0]["context"] == {"class": "7b"}
    assert mixed[1] == {"learner_id": "b", "time": "2026-03-02T09:00:00.000Z", "correct": False, "topic": "x"}


@pytest.mark.parametrize("correct", [True, "yes"])
def test_unknown_keys_stay_behind_unless_they_are_asked_for(correct):
    event = EVENT | {"correct": correct, "hints": 2, "name": "Kim", "notes": {"a": 1}}
    assert events(event)[0].keys() == EVENT.keys()
    assert events(event, keep_unknown=True)[0].keys() == {*EVENT, "hints", "name"}
    (named,) = events(event, options=LogOptions(features={"hints": None}))
    assert (named.keys(), named["hints"]) == ({*EVENT, "hints"}, 2)


def test_every_bad_record_is_named_by_its_place_and_no_value_is_quoted():
    bad = [
        EVENT | {"correct": "secret"},
        "secret",
        EVENT | {"learnerId": "secret"},
        EVENT | {"time": "01/02/2026 10:00Z"},
        EVENT | {"context": {"class": "secret" * 80, "school": "x" * 40}},
        EVENT | {"context": "secret"},
    ]
    done = translate(EVENT, [EVENT, *bad * 30, EVENT])
    assert [(each.message, each.index) for each in done.events] == [(0, 0), (1, 0), (1, 181)]
    assert [(each.message, each.index) for each in done.problems] == [(1, n) for n in range(1, 181)]
    assert "secret" not in str(done.problems)
    assert "--dates" in done.problems[3].cause


def test_an_envelope_is_named_with_its_flag():
    (problem,) = translate({"schema": {}, "payload": {"before": None, "after": EVENT}}).problems
    assert "--record payload.after" in problem.cause


@pytest.mark.parametrize("correct", [True, "yes"])
def test_a_record_without_a_time_can_be_dated_on_arrival(correct):
    event = {"learner_id": "a", "correct": correct}
    assert not events(event)
    assert to_frame(batch_of(events(event, date_on_arrival=True)))["time"].dt.second().to_list() == [39]


STATEMENT = {
    "actor": {"mbox": "mailto:kim@example.org"},
    "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
    "object": {"id": "https://example.org/question"},
    "result": {"success": True},
}


@pytest.mark.parametrize("prefix", ["key", "context.", "learner_id"])
@pytest.mark.parametrize(
    "message",
    [EVENT | {"context.class": "7b"}, STATEMENT, {"statements": [STATEMENT]}],
    ids=["event", "xAPI", "page"],
)
def test_a_message_with_hundreds_of_keys_takes_nothing_from_the_next(prefix, message):
    wide = {prefix + ("_" * n if prefix == "learner_id" else str(n)): None for n in range(1, 500)}
    options = LogOptions(key=b"k" * 32)
    (alone,) = events(message, options=options)
    assert events(wide, message, options=options) == [alone]


def test_a_path_finds_a_key_in_any_spelling_behind_hundreds_of_others():
    inner = {f"key{n}": 1 for n in range(300)} | {"Subject": "commas"}
    (event,) = events(EVENT | {"about": inner}, options=LogOptions({"topic": "about.subject"}))
    assert event["topic"] == "commas"


@pytest.mark.parametrize("correct", [True, "yes"])
def test_a_context_key_is_read_in_any_case_whether_or_not_the_event_needs_translating(correct):
    assert events(EVENT | {"correct": correct, "Context.class": "7b"})[0]["context"] == {"class": "7b"}
