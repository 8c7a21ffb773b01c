import copy
import hashlib
import json
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.errors import StopoutError
from models.schema.decode import parse
from models.schema.events import Event
from models.scoring.offline import count
from producers.files import LogOptions, read_log
from producers.mapping.messages import Message, Translator
from producers.standards import learner_hash
from tests.kit.events import batch_of

KEY = b"a key for the tests only"
PUPIL = "https://school.example/users/pupil77"
ADL = "http://adlnet.gov/expapi"


def at(second):
    return f"2024-05-01T10:00:{second:02}.000Z"


def activity(name, kind, **definition):
    return {"id": f"{PUPIL}/{name}", "definition": {"type": f"{ADL}/activities/{kind}", **definition}}


QUIZ, ATTEMPT = activity("quiz", "assessment"), activity("attempt", "attempt")
QUESTION = activity("question", "cmi.interaction")


def statement(verb, subject=QUESTION, parents=(QUIZ,), second=0, context=None, **more):
    return {
        "actor": {"name": "pupil77", "mbox": "mailto:pupil77@school.example"},
        "verb": {"id": f"{ADL}/verbs/{verb}"},
        "object": subject,
        "context": {"contextActivities": {"parent": list(parents)}, **(context or {})},
        **({} if second is None else {"timestamp": at(second)}),
        **more,
    }


def answer(success=True, **more):
    return statement("answered", result={"success": success}, **more)


def caliper(kind, action, subject, **more):
    context = "http://purl.imsglobal.org/ctx/caliper/v1p2"
    head = {"@context": context, "id": f"urn:uuid:{action}", "type": kind, "action": action}
    return head | {"actor": PUPIL, "object": subject, "eventTime": at(50)} | more


TEST = {"id": "https://school.example/test", "type": "Assessment"}
ITEM = {"id": f"{PUPIL}/item", "type": "AssessmentItem", "isPartOf": TEST}
WHOLE = {"id": f"{PUPIL}/attempts/1", "type": "Attempt", "assignee": PUPIL, "assignable": TEST}
PART = WHOLE | {
    "id": f"{PUPIL}/item/attempts/2",
    "assignable": ITEM,
    "isPartOf": WHOLE["id"],
    "count": 2,
    "endedAtTime": at(5),
}
SUBMITTED = caliper("AssessmentEvent", "Submitted", TEST, generated=WHOLE, eventTime=at(30))


def grade(attempt=PART, given=5, **more):
    grader = {"id": "https://school.example/grader", "type": "SoftwareApplication"}
    score = {"id": "urn:score", "type": "Score", "scoreGiven": given, "maxScore": 5}
    return caliper("GradeEvent", "Graded", attempt, actor=grader, generated=score, **more)


def envelope(*data):
    return {"sensor": "urn:sensor", "sendTime": at(59), "dataVersion": "v1p2", "data": list(data)}


def run(message, source="topic/0/1", timestamp=None, key=KEY):
    value = message if isinstance(message, bytes) else json.dumps(message).encode()
    done = Translator(LogOptions(key=key)).translate([Message(value, source, timestamp)])
    events = msgspec.convert([each.event for each in done.events], list[Event])
    return SimpleNamespace(events=events, errors=list(map(str, done.problems)), skipped=done.skipped)


def results(message):
    return [event.outcome or event.correct for event in run(message).events]


@pytest.fixture
def sittings(tmp_path):
    """Sessions and dropouts in a file of messages, one a line. Another learner's answer ends the log."""

    def sittings(*messages):
        later = answer(timestamp="2024-06-01T00:00:00Z", actor={"openid": "https://other.example"})
        path = tmp_path / "log.jsonl"
        path.write_text("\n".join(map(json.dumps, [*messages, later])))
        counts = count(read_log(path, LogOptions(key=KEY)).batches(), 2 * 10**12)
        return counts.submissions - 1, counts.sessions - 1, counts.dropouts

    return sittings


def h5p(verb, part=None, parent=None, library="MultiChoice", question=True, **result):
    """H5P sends no id and no time, and often no address for the content or the account."""
    iri = "undefined" + (f"?subContentId={part}" if part else "")
    definition = {"extensions": {"http://h5p.org/x-api/h5p-local-content-id": 7}}
    related = {"category": [{"id": f"http://h5p.org/libraries/H5P.{library}-1.10"}]}
    return {
        "actor": {"account": {"name": "a-visitor"}},
        "verb": {"id": f"{ADL}/verbs/{verb}"},
        "object": {"id": iri, "definition": definition | ({"interactionType": "choice"} if question else {})},
        "context": {
            "contextActivities": related
            | {"parent": [{"id": f"undefined?subContentId={parent}"}] if parent else []}
        },
        "result": {"completion": True, "score": {"raw": 1, "max": 1}, **result},
    }


def test_an_interactive_video_of_h5p_is_one_session_with_each_question_once(tmp_path):
    recording = [
        h5p("answered", "q1", "overlay1"),
        h5p("answered", "q2", "set", success=False),
        h5p("answered", "set", "overlay2", "SingleChoiceSet", question=False),
        h5p("answered", "q3", "summary", "Summary"),
        h5p("answered", "summary", "overlay3", "Summary", question=False),
        h5p("scored", "essay", "overlay4", "Essay"),
        h5p("passed", "essay", "overlay4", "Essay"),
        h5p("completed", library="InteractiveVideo", question=False),
    ]
    assert results(recording) == [True, False, True, True, "completed"]
    assert len({event.session_id for event in run(recording).events}) == 1
    (tmp_path / "h5p.jsonl").write_text("\n".join(map(json.dumps, recording)))
    log = read_log(tmp_path / "h5p.jsonl", LogOptions(key=KEY))
    counts = count(log.batches(), 0)
    assert (counts.submissions, counts.sessions, counts.dropouts) == (4, 1, 0)
    assert "--map time=" in log.notes[0]


def test_a_lone_question_of_h5p_without_a_time_is_still_an_event():
    assert results(h5p("answered")) == [True]


def test_open_edx_grades_are_submissions_and_its_clicks_end_nothing():
    problem = {"id": "https://edx.example/problem", "type": "Assessment"}
    course = {"isPartOf": {"id": "https://edx.example/course", "type": "CourseOffering"}}
    links = course | {"assignable": problem, "assignee": {"id": PUPIL, "type": "Person"}, "count": 3}
    attempt = {"id": "https://edx.example/attempt", "type": "Attempt", "extensions": links}
    score = {"score": {"type": "Score", "scoreGiven": 1, "maxScore": 1}}
    click = caliper("AssessmentEvent", "Submitted", problem | {"extensions": course})
    graded = caliper("GradeEvent", "Graded", attempt, generated=score, session={"id": "urn:browser"})
    (event,) = run([click, graded]).events
    assert (event.learner_id, event.correct, event.retries) == (learner_hash(KEY, PUPIL), True, 2)


def test_a_completed_page_does_not_end_its_registration(sittings):
    inside = {"parents": [COURSE], "context": {"registration": "R"}}
    page = activity("course#/id/b7", "lesson")
    messages = [
        answer(**inside),
        statement("completed", page, second=1, **inside),
        answer(second=2, **inside),
    ]
    assert sittings(*messages, statement("completed", COURSE, [], 3, {"registration": "R"})) == (2, 1, 0)


def test_an_answer_sent_twice_under_new_ids_counts_once(sittings):
    times = ["2024-05-01T10:00:00.499Z", "2024-05-01T10:00:00.502Z", "2024-05-01T10:00:02.000Z"]
    assert sittings(*(answer(id=time, timestamp=time) for time in times))[0] == 2
    assert sittings(answer(id="a"), answer(False, id="b"))[0] == 2


def test_a_mapping_reaches_into_statements_and_never_leaves_a_learner_unhashed():
    columns = {"learner_id": "actor.name", "context.class": "context.team.name", "time": "arrived"}
    options = LogOptions(columns, where="object.id LIKE '%question'", record="statement", key=KEY)
    wrapped = [
        {
            "arrived": at(9),
            "statement": answer(subject=subject, second=None, context={"team": {"name": "7b"}}),
        }
        for subject in (QUESTION, activity("poll", "question"))
    ]
    (accepted,) = Translator(options).translate([Message(json.dumps(wrapped).encode())]).events
    found = [accepted.event[name] for name in ("learner_id", "context", "time")]
    assert found == [learner_hash(KEY, "pupil77"), {"class": "7b"}, at(9)]


def test_the_hashes_are_those_that_the_first_release_made():
    (event,) = run(answer()).events
    assert (event.learner_id, event.event_id, event.session_id, event.item_id) == (
        "4ca352bb762c661cec21e3006e7b2b83",
        "b53525cd9a0e411d1acb7dc50cf58852",
        "23573f244cb52f8fd594c1be2e77cdd0",
        "2ab203efbcef8ceaba9d5c86387f3ef0",
    )


def test_a_statement_reads_the_same_alone_in_an_array_and_in_a_page():
    one = answer(id="A1")
    assert run(one) == run([one]) == run({"statements": [one], "more": ""})
    assert run(one).events[0].time == datetime(2024, 5, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"success": False, "score": {"scaled": 1}}, [False]),
        ({"score": {"scaled": 1}}, [True]),
        ({"score": {"raw": 2, "max": 3}}, [False]),
        ({"response": "an essay"}, []),
    ],
)
def test_an_answer_is_correct_by_its_verdict_or_else_by_full_marks(result, expected):
    assert results(statement("answered", result=result)) == expected


def test_an_attempt_closes_after_its_answers_however_they_are_listed():
    for first, second in ((None, None), (1, 1), (1, 2)):
        message = [
            statement("completed", ATTEMPT, second=first),
            answer(parents=[ATTEMPT, QUIZ], second=second),
        ]
        events = run(message).events
        assert results(message) == [True, "completed"]
        assert (events[0].session_id, events[0].time) == (events[1].session_id, events[1].time)


def test_a_page_with_the_newest_first_is_turned_round():
    page = [
        answer(second=9),
        statement("completed", QUIZ, second=2),
        answer(False, second=2),
        answer(second=2),
    ]
    assert results({"statements": page}) == [True, False, "completed", True]


LESSON, COURSE = activity("lesson", "lesson"), activity("course", "course")
LAUNCH = {"registration": "R", "extensions": {"https://w3id.org/xapi/cmi5/context/extensions/sessionid": "L"}}
BROWSER = {"extensions": {"https://w3id.org/xapi/openedx/extensions/session-id": "B"}}
SET = activity("set", "cmi.interaction", interactionType="compound")
FINISHED = {
    "parent": [answer(), statement("passed", QUIZ, [COURSE])],
    "registration": [
        answer(parents=[], context={"registration": "R"}),
        statement("failed", QUIZ, context={"registration": "r"}),
    ],
    "nothing related": [answer(parents=[]), statement("completed", QUIZ, [])],
    "moodle lesson": [
        answer(parents=[LESSON, COURSE]),
        statement("completed", activity("lesson#1", "lesson-session"), [LESSON, COURSE]),
    ],
    "cmi5": [
        answer(context=LAUNCH),
        [statement(verb, LESSON, context=LAUNCH) for verb in ("terminated", "completed")],
    ],
    "open edx exam": [
        answer(parents=[COURSE], context=BROWSER),
        statement("terminated", activity("exam", "timed-assessment"), context=BROWSER),
    ],
    "h5p": [
        answer(parents=[SET]),
        statement("answered", SET, [], result={"success": False, "completion": True}),
    ],
    "caliper": [grade(), SUBMITTED],
    "caliper without the whole attempt": [grade(PART | {"isPartOf": None}), SUBMITTED],
    "caliper without any relation": [
        grade(PART | {"isPartOf": None, "assignable": ITEM | {"isPartOf": None}}),
        SUBMITTED,
    ],
    "caliper graded late and twice": [SUBMITTED, grade(), grade(given=0, id="urn:uuid:again")],
}


@pytest.mark.parametrize("platform", FINISHED)
def test_an_end_closes_the_session_of_its_answers(sittings, platform):
    assert sittings(*FINISHED[platform]) == (1, 1, 0)


@pytest.mark.parametrize("verb", ["abandoned", "terminated"])
def test_leaving_without_finishing_is_a_dropout(verb):
    assert results([answer(), statement(verb, QUIZ)]) == [True, "abandoned"]


def test_finishing_a_part_does_not_finish_the_exercise(sittings):
    parts = [statement("completed", part, context=LAUNCH) for part in (QUESTION, activity("film", "video"))]
    assert sittings(answer(context=LAUNCH), *parts) == (1, 1, 1)


def test_one_click_in_open_edx_counts_each_question_once():
    group = QUESTION | {"objectType": "GroupActivity"}
    wrong = {"success": False}
    children = [statement("evaluated", parents=[group], result={"success": each}) for each in (True, False)]
    message = [
        statement("attempted"),
        statement("attempted", result=wrong),
        statement("evaluated", group, result=wrong),
        *children,
    ]
    assert results(message) == [True, False]
    assert run(message).skipped == {"attempted": 2, "evaluated set of questions": 1}


def test_a_grade_belongs_to_the_assignee_at_the_time_of_the_answer():
    message = envelope(
        SUBMITTED, caliper("AssessmentItemEvent", "Completed", ITEM), grade(given=4), grade(WHOLE)
    )
    result = run(message)
    submission, end = result.events
    assert submission.learner_id == end.learner_id == learner_hash(KEY, PUPIL)
    assert (submission.correct, submission.retries, submission.time.second) == (False, 1, 5)
    assert result.skipped == {"AssessmentItemEvent Completed": 1, "GradeEvent Graded of a whole exercise": 1}


def test_an_entity_named_by_its_iri_is_found_in_the_envelope():
    assert run(envelope(PART, grade(PART["id"]))).events == run(grade()).events
    assert "learner is unknown" in run(grade(PART["id"])).errors[0]


def test_nothing_that_names_a_learner_comes_out():
    broken = [answer(actor={"mbox": ["pupil77"]}), answer(timestamp="pupil77"), statement("pupil77")]
    result = run([answer(id="pupil77"), statement("completed", ATTEMPT), grade(), SUBMITTED, *broken])
    assert (len(result.events), len(result.errors)) == (4, 2)
    assert "pupil77" not in repr(result)
    assert run(grade(), key=b"another key").events[0].learner_id != learner_hash(KEY, PUPIL)


def test_a_learner_is_found_by_any_way_of_writing_their_identifier():
    digest = hashlib.sha1(b"mailto:pupil77@school.example").hexdigest()
    learners = {event.learner_id for event in run([answer(), answer(actor={"mbox_sha1sum": digest})]).events}
    assert learners == {learner_hash(KEY, "Pupil77@School.example")}
    account = {"account": {"homePage": "https://school.example/", "name": "77"}}
    assert run(answer(actor=account)).events[0].learner_id == learner_hash(KEY, "https://school.example|77")
    assert learner_hash(KEY, "https://other.example|77") != learner_hash(KEY, "https://school.example|77")


def test_a_statement_without_an_id_gets_one_from_its_place():
    def ids(message, source):
        return [event.event_id for event in run(message, source).events]

    twice = [answer(), answer()]
    assert ids(twice, "t/0/1") == ids(twice, "t/0/1")
    assert len({*ids(twice, "t/0/1"), *ids(twice, "t/0/2")}) == 4
    assert ids(answer(id="AB"), "t/0/1") == ids(answer(id="ab"), "t/0/2")


def test_a_statement_without_a_time_takes_the_stores_or_else_the_records():
    def time(timestamp, **more):
        return run(answer(second=None, **more), timestamp=timestamp).events[0].time

    assert time(1_600_000_000_000, stored=at(7)).second == 7
    assert time(1_600_000_000_000).year == 2020
    assert time(-1) is None
    assert "no `time`" in run(answer(second=None, parents=[])).errors[0]


def test_a_malformed_statement_does_not_take_its_neighbours_with_it():
    result = run([answer(), answer("yes"), 5, answer(actor={}), answer(False)])
    assert [event.correct for event in result.events] == [True, False]
    assert [error[:8] for error in result.errors] == ["record 2", "record 3", "record 4"]


def test_a_file_of_statements_needs_the_key(tmp_path):
    path = tmp_path / "page.json"
    path.write_text(json.dumps({"statements": [answer(), statement("viewed"), answer("yes")]}, indent=1))
    with pytest.raises(StopoutError, match="--hash-key-file"):
        read_log(path)
    log = read_log(path, LogOptions(key=KEY))
    assert (len(log), log.skipped, log.invalid) == (1, {"viewed": 1}, 1)


@pytest.mark.parametrize("message", [b"", b"\xff", b"null", b"[" * 100_000, b"[" * 900 + b"]" * 900])
def test_bytes_that_are_no_message_give_an_error(message):
    result = run(message)
    assert (result.events, len(result.errors)) == ([], 1)


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places(value[name])


ODD = [None, "", " ", 0, -1, 1e300, 2**63, True, [], {}, [[]], [{}], {"id": []}, "Attempt", "x" * 600]
ODD += ["9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00", "2024-05-01T10:00:00"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(FINISHED)),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD)), max_size=3),
)
def test_any_damage_gives_errors_or_events_that_a_worker_takes(platform, changes):
    message = json.loads(json.dumps(FINISHED[platform]))
    for index, value in changes:
        found = list(places(message))
        holder, name = found[index % len(found)]
        holder[name] = copy.deepcopy(value)
    result = run(message)
    assert result.events or result.errors or result.skipped
    assert len(batch_of(msgspec.to_builtins(result.events)).keys) == len(result.events)
    assert [parse(msgspec.json.encode(event)) for event in result.events] == result.events


def test_the_adapter_loads_no_table_library():
    code = "import sys, producers.standards; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
