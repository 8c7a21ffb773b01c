import pytest

from models.bundle import Bundle
from models.engine.engine import Engine, process
from models.engine.trial import Trial
from stream.monitoring import drift
from stream.serving import Model
from tests.kit.events import answer, batch_of


@pytest.fixture
def window(model):
    return drift.DriftWindow(Model(Bundle.load(model), None, Trial()))


def scored(window, learners, answers):
    batch = batch_of([answer(n, learner=who) for who in learners for n in range(answers)])
    return process(
        [Engine().segment({})], batch.learners, batch.columns, window.model.rules, window.model.scorer.predict
    )


def test_one_busy_class_among_a_few_passers_by_is_not_judged(window):
    window.add(scored(window, range(30), 300))
    window.add(scored(window, range(30, 330), 4))
    assert window.limit() is None
    window.add(scored(window, range(330, 900), 40))
    assert window.limit() >= 0.25


def test_every_fourth_score_counts_however_small_the_batches(window):
    for learner in range(40):
        window.add(scored(window, [learner], 3))
    assert window.drift.rows == 30


def test_a_busy_platforms_traffic_fades_by_the_hour_and_a_quiet_ones_stays(window, monkeypatch):
    batch, last = scored(window, range(1000), 8), scored(window, ["last"], 4)
    for _ in range(30):
        window.add(batch)
    rows, start = [window.drift.rows], drift.time.monotonic()
    for hours in (6, 600):
        monkeypatch.setattr(drift.time, "monotonic", lambda hours=hours: start + 3600 * hours)
        window.add(last)
        rows.append(window.drift.rows)
    assert rows == pytest.approx([60_000, 30_000, 20_000], rel=0.02)
