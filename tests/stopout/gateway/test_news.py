"""What the gateway makes of the topics' records, in orders and at times that a real worker seldom gives."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from stopout.gateway import limits
from stopout.gateway.audience import Listener
from stopout.gateway.news import News
from stopout.gateway.tokens import Scope
from stream.kafka.sender import now_ms

CLASS = Scope((("class", "7b"),))


class Topics:
    """Times are in seconds from the start of the test."""

    def __init__(self):
        self.news, self.start = News(1), now_ms()

    def at(self, seconds):
        return self.start + seconds * 1000

    def record(self, stamp, fields):
        for name in fields.keys() & {"time", "quiet_at"}:
            fields[name] = datetime.fromtimestamp(self.at(fields[name]) / 1000, UTC).isoformat()
        headers = [("arm", arm.encode())] if (arm := fields.get("arm")) else []
        return SimpleNamespace(
            key=b"ada", value=json.dumps(fields).encode(), timestamp=self.at(stamp), offset=0, headers=headers
        )

    def publish(self, kind, stamp, **fields):
        usual = {"id": "i", "learner_id": "ada", "sitting": 1, "arm": "treatment", "time": stamp}
        self.news.take_messages(kind, 0, [self.record(stamp, usual | {"context": {"class": "7b"}} | fields)])

    def score(self, stamp, position=1, **fields):
        self.publish("score", stamp, **{"position": position, "risk": 0.5} | fields)

    def event(self, stamp, **fields):
        self.news.take_events([self.record(stamp, fields)])

    def gone_quiet(self, by):
        return [quiet.position for quiet in self.news.learners.advance(self.at(by))]

    def present(self, scope=CLASS):
        learners = self.news.learners.candidates(scope)
        frames = [frame for each in learners for frame in each.frames(scope, now_ms(), [range(1)])]
        return [json.loads(frame.partition(b"data: ")[2]) for frame in frames]


@pytest.fixture
def topics():
    return Topics()


def test_a_learner_goes_quiet_once_and_only_after_their_latest_score(topics):
    topics.score(0, quiet_at=30)
    topics.score(20, 2, quiet_at=60)
    assert (topics.gone_quiet(59), topics.gone_quiet(61), topics.gone_quiet(99)) == ([], [2], [])


def test_an_answer_without_a_context_stays_in_that_of_its_session_and_of_no_other(topics):
    topics.score(0)
    topics.score(1, 2, context=None)
    assert [(each["position"], each["context"]) for each in topics.present()] == [(2, {"class": "7b"})]
    topics.score(2, sitting=2, context=None)
    assert topics.present() == []


def test_a_finished_learner_does_not_go_quiet_even_if_the_outcome_is_read_first(topics):
    topics.publish("outcome", 5, submissions=2)
    topics.score(0, quiet_at=30)
    assert topics.gone_quiet(99) == []


@pytest.mark.parametrize("clock", [-3600, 3600])
def test_a_wrong_clock_goes_quiet_after_the_same_silence(topics, clock):
    topics.score(0, time=clock, quiet_at=clock + 30)
    assert (topics.gone_quiet(29), topics.gone_quiet(31)) == ([], [1])


def test_an_answer_that_waits_for_a_worker_is_no_silence(topics):
    topics.score(0, quiet_at=30)
    topics.event(20, correct=True)
    assert (topics.gone_quiet(49), topics.gone_quiet(51)) == ([], [1])


def test_what_a_late_worker_says_of_an_erased_learner_stays_hidden_until_they_return(topics):
    topics.score(0)
    topics.event(10, type="erase")
    topics.score(20, time=5)
    topics.score(21, 2, time=3600)
    topics.publish("outcome", 22, submissions=2, time=6)
    assert topics.present() == []
    topics.score(30, id="new")
    assert [message["id"] for message in topics.present()] == ["new"]


@pytest.mark.parametrize("spelling", [rb"\u0065rase", rb"e\u0072ase", rb"era\u0073e"])
def test_an_erasure_counts_however_json_spells_it(topics, spelling):
    topics.score(0)
    record = topics.record(10, {})
    record.value = b'{"type": "%b"}' % spelling
    topics.news.take_events([record])
    assert topics.present() == []


@pytest.mark.parametrize("arm", ["holdout", None])
def test_a_field_that_the_gateway_has_never_heard_of_is_not_told_of_the_holdout(topics, arm):
    topics.score(0, arm=arm, quiet_at=1, new_estimate=0.9)
    (score,) = topics.present()
    assert [score[name] for name in ("risk", "quiet_at", "new_estimate", "earlier_risks")] == [
        None,
        None,
        None,
        [],
    ]
    assert topics.gone_quiet(99) == []


def test_a_class_sees_nothing_of_what_its_learner_does_in_another(topics):
    topics.score(0)
    topics.score(1, sitting=2, context={"class": "maths"})
    topics.publish("alert", 1, sitting=2, context={"class": "maths"})
    assert topics.present() == []
    assert len(topics.present(Scope((("class", "maths"),)))) == 2


def test_a_repeated_score_is_in_the_course_once_and_an_hour_later_the_learner_is_forgotten(topics):
    for position in (1, 2, 1, 2, 3):
        topics.score(position, position, risk=position / 10)
    assert topics.present()[0]["earlier_risks"] == [0.1, 0.2]
    topics.gone_quiet(3604)
    assert topics.present() == []


def test_a_record_that_no_worker_wrote_is_passed_over(topics):
    for value in (None, b"{", b"[]", b'{"type": "erase", "time": []}', b'{"id": "\xff erase"}'):
        junk = [SimpleNamespace(key=b"ada", value=value, timestamp=0, offset=0, headers=[])]
        topics.news.take_messages("score", 0, junk)
        topics.news.take_events(junk)
    topics.score(0)
    assert len(topics.present()) == 1


def test_a_listener_that_falls_behind_is_dropped_and_another_gets_everything(topics, monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 2000)
    dropped, got = set(), b""
    slow, quick = Listener(lambda: dropped.add("slow")), Listener(lambda: dropped.add("quick"))
    with topics.news.audience.joined(CLASS, slow), topics.news.audience.joined(CLASS, quick):
        for position in range(1, 21):
            topics.score(position, position)
            topics.news.audience.flush()
            got += b"".join(quick.take())
    assert (dropped, got.count(b"event: score")) == ({"slow"}, 20)
