from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference

from models.evaluation import calibration, fairness, result, splits
from models.evaluation.metrics import interval, measure, point, resamples
from models.evaluation.silence import silence
from models.schema.table import SCHEMA
from models.training.examples import examples
from producers.simulate import simulate
from tests.kit.backtests import HALF, backtest_of, crowd

NOW = 2**42


def test_every_metric_is_scikit_learns_also_with_ties_and_in_a_resample():
    y, risks, _ = crowd(0, 600)
    risks, learner = risks.round(1), np.arange(600) % 50
    times, flagged = resamples(50, 3, seed=1), risks >= 0.5
    found = measure(y, risks, flagged, learner, times)
    ranking = {"auc": "roc_auc_score", "pr_auc": "average_precision_score", "brier": "brier_score_loss"}
    deciding = {name: f"{name}_score" for name in ("accuracy", "precision", "recall", "f1")}
    for names, given in ((ranking, risks), (deciding | {"mcc": "matthews_corrcoef"}, flagged)):
        for name, function in names.items():
            expected = [
                getattr(reference, function)(y, given, sample_weight=1.0 * w[learner]) for w in times.T
            ]
            assert found[name] == pytest.approx(expected), name
    assert times.sum(axis=0).tolist() == [50] * 4


def test_a_base_rate_that_differs_by_fold_has_an_auc_of_one_half():
    y, _, learner = crowd(0, 400)
    fold = learner % 4
    risks = np.array([y[fold != each].mean() for each in fold])
    assert point(y, risks)["auc"] < 0.5
    assert set(measure(y, risks, risks > 1, learner, resamples(400, 20, 0), fold)["auc"]) == {0.5}


def test_repeating_each_learners_rows_does_not_narrow_the_interval():
    once = crowd(0, 200)
    often = backtest_of(*(column.repeat(20) for column in once))
    assert interval(often.measure()["auc"]) == interval(backtest_of(*once).measure()["auc"])


def test_a_metric_without_a_meaning_has_no_figure():
    y, _, learner = crowd(0, 50)
    precision = backtest_of(y, np.full(50, 0.1), learner).measure()["precision"]
    assert interval(precision) == {"value": None, "low": None, "high": None}


def test_verdicts_rest_on_the_paired_difference_and_not_on_overlapping_intervals():
    y, risks, learner = crowd(0, 400)
    noise = np.random.default_rng(1).normal(0, 0.01, 400)
    baselines = {"xgboost": risks - 0.01 * y, "linear": risks + noise, "papers": risks + 0.01 * y}
    backtest = backtest_of(y, risks, learner, baselines)
    found = result._baselines(backtest)
    assert [each["verdict"] for each in found.values()] == ["better", "no better", "worse"]
    assert found["xgboost"]["auc"]["high"] > interval(backtest.draws["auc"])["value"]


def test_folds_that_train_on_each_other_rarely_beat_chance_on_noise():
    rng, learner, verdicts = np.random.default_rng(0), np.arange(100), []
    fold = learner % 4
    for _ in range(150):
        X, y = rng.normal(size=(100, 8)), rng.random(100) < 0.4
        risks = (X @ X.T * (fold != fold[:, None])) @ (y - 0.4)
        backtest = replace(
            backtest_of(y, risks, learner, {"base_rate": 0 * risks}), bundles=[HALF] * 4, fold=fold
        )
        backtest.__dict__["resample_counts"] = resamples(100, 100, 0)
        verdicts.append(result._baselines(backtest)["base_rate"]["verdict"])
    assert verdicts.count("no better") >= 0.92 * 150


def test_calibration_tells_a_true_risk_from_an_inflated_one():
    rng, sessions = np.random.default_rng(0), np.arange(3000)
    risks = rng.uniform(0.1, 0.6, 3000)
    outcomes, bins = rng.random((200, 3000)) < risks, calibration.bins_of(risks)
    chance = calibration.chance_error(risks, sessions, seed=1)
    assert 0.01 < np.mean([calibration.error(y, risks, bins) > chance for y in outcomes]) < 0.12
    assert calibration.chance_error(risks.repeat(5), sessions.repeat(5), seed=1) == pytest.approx(chance)
    inflated = calibration.calibration(backtest_of(outcomes[0], risks, sessions), risks + 0.1, outcomes[0])
    assert inflated["error"] == pytest.approx(0.1, abs=0.02)


def test_a_silence_counts_once_it_outlasts_quiet_at_and_no_end_was_reported():
    answers = [
        # wait, remaining, closed by
        (5.0, 3, "idle"),
        (90.0, 2, "idle"),  # passes, and comes back
        (70.0, 1, "idle"),  # likewise
        (None, 0, "idle"),  # passes, and is gone
        (61.0, 1, "completed"),  # passes, and comes back to finish
        (None, 0, "session_end"),
    ]
    columns = pl.DataFrame(answers * 10, ["wait", "remaining", "closed_by"], orient="row").to_dict()
    backtest = backtest_of(np.ones(60, bool), np.zeros(60), np.arange(60) // 6, time=0, **columns)
    found = silence(replace(backtest, predicted=backtest.predicted._replace(quiet_after=np.full(60, 60.0))))
    assert (found["passed"], found["never_answered"]["value"]) == (40, 0.25)
    assert silence(backtest) is None


def audited(y, risks, learner, values):
    return fairness.audit(
        backtest_of(y, risks, learner, **{"log.g": pl.Series(values, dtype=pl.String)}), "g"
    )


def test_a_real_gap_is_flagged_even_beside_a_small_noisy_group():
    y, risks, learner = crowd(0, 2000)
    values = np.where(learner < 40, "small", np.where(learner % 2, "a", "b"))
    recall = audited(y, np.where(values == "a", risks - 0.15, risks), learner, values)["gaps"]["recall"]
    assert (recall["flag"], recall["beyond_chance"]) == ("large", True)
    assert 0 < recall["low"] < recall["value"] < recall["high"]


def test_gaps_between_random_groups_are_flagged_but_put_down_to_chance():
    gaps = []
    for seed in range(15):
        y, risks, learner = crowd(seed, 300)
        gaps += audited(y, risks, learner, (learner % 5).astype(str))["gaps"].values()
    assert np.mean([gap["flag"] == "large" for gap in gaps]) > 0.8
    assert np.mean([gap["beyond_chance"] for gap in gaps]) <= 0.1


@pytest.mark.parametrize(
    ("size", "flag"), [(0.02, None), (0.021, "notable"), (0.05, "notable"), (0.051, "large")]
)
def test_gaps_are_flagged_above_two_and_five_hundredths(size, flag):
    assert fairness.gap([np.full(9, 0.5), np.full(9, 0.5 + size)], [900, 900])["flag"] == flag


def test_a_whole_number_names_its_group_as_the_log_wrote_it():
    backtest = backtest_of(*crowd(0, 50), **{"log.class_level": ["10.0"] * 30 + ["7.5"] * 20})
    assert [each["value"] for each in fairness.audit(backtest, "class_level")["groups"]] == ["10", "7.5"]


def test_one_child_can_be_neither_seen_nor_subtracted():
    found = audited(*crowd(0, 201), ["f"] * 120 + ["m"] * 80 + ["Zoe's own answer"])
    assert [(each["value"], each["holds"], each["learners"]) for each in found["groups"]] == [
        ("f", "value", 120),
        ("m", "value and smaller groups", 81),
    ]


def test_small_groups_are_pooled_and_a_missing_value_is_a_group():
    found = audited(*crowd(0, 112), ["a"] * 60 + [None] * 40 + [f"child {n}" for n in range(12)])
    assert [(each["value"], each["holds"]) for each in found["groups"]] == [
        ("a", "value"),
        (None, "value"),
        (None, "smaller groups"),
    ]
    assert found["groups"][2]["recall"]["value"] is None
    assert audited(*crowd(0, 50), [f"child {n}" for n in range(50)])["groups"] == []


@pytest.fixture(scope="module")
def log():
    return simulate(120, 1)


def test_folds_share_no_learner_and_stop_once_enough_is_tested(log, monkeypatch):
    found = examples([log], NOW)
    learner, folds = found.about["learner"].to_numpy(), splits.by_learner(found, None, 0)
    assert set(sum(fold.test.astype(int) for fold in folds)) == {1}
    assert not any(set(learner[fold.training]) & set(learner[fold.test]) for fold in folds)
    monkeypatch.setattr(splits, "ENOUGH", 100)
    assert len(splits.by_learner(found, None, 0)) == 1


def test_nothing_on_the_training_side_depends_on_the_test_days(log):
    cut = datetime(2020, 4, 15, tzinfo=UTC)
    times = [datetime(2020, 4, 14, 23, 58, tzinfo=UTC), datetime(2020, 4, 15, 0, 1, tzinfo=UTC)]
    straddler = {"learner_id": "owl", "session_id": "late", "time": times, "correct": False}
    sides = []
    for finishes in (True, False):
        late = pl.DataFrame(straddler | {"completed": [False, finishes]}).cast({"time": log["time"].dtype})
        whole = pl.concat([log, late], how="diagonal").sort("time", maintain_order=True)
        whole = whole.with_columns(correct=pl.col("correct") ^ ((pl.col("time") >= cut) & finishes))
        found = examples([whole], NOW)
        split = splits.by_time(found, whole.iter_slices(1000), cut)
        sides.append(split.source)
        assert split.source.about["time"].max() < times[0]
        assert found.about["time"].filter(split.test).min() > times[1]
    assert sides[0].about.equals(sides[1].about)
    assert sides[0].features.tobytes() == sides[1].features.tobytes()


@pytest.mark.parametrize("size", [7, 100_000])
@pytest.mark.parametrize(("row", "days"), [(20, 400), (-20, -400)], ids=["ahead", "behind"])
def test_a_stray_time_does_not_move_the_cut_of_a_time_split(log, row, days, size):
    log = log.head(1500)
    cut, row = log["time"][1100], row % len(log)
    times = log["time"].clone().scatter(row, log["time"][row] + timedelta(days=days))
    earlier = pl.concat(splits._before(log.with_columns(times).iter_slices(size), cut))
    assert earlier["event_id"].equals(log.filter(pl.col("time") < cut)["event_id"])


def test_on_neither_side_of_a_time_split_does_the_outcome_decide_whether_a_session_is_used():
    cut, rng = datetime(2020, 3, 2, tzinfo=UTC), np.random.default_rng(0)
    # Sessions of three answers begin all through the four hours around the cut, where the log ends too.
    starts = [cut + timedelta(minutes=each) for each in rng.uniform(-120, 120, 400)]
    rows = pl.DataFrame({"learner_id": np.arange(400).astype(str), "start": starts}).join(
        pl.DataFrame({"nth": range(3)}), how="cross"
    )
    rows = rows.with_columns(time=pl.col("start") + pl.duration(minutes="nth"), correct=False).sort("time")
    used = []
    for finishers in ("[0-4]$", "[5-9]$"):
        completed = pl.col("learner_id").str.contains(finishers) & (pl.col("nth") == 2)
        log = rows.with_columns(completed=completed).cast({"time": SCHEMA["time"]})
        log = log.match_to_schema(SCHEMA, missing_columns="insert", extra_columns="ignore")
        found = examples([log], NOW)
        split = splits.by_time(found, [log], cut)
        used.append(
            [set(side["learner_hash"]) for side in (split.source.about, found.about.filter(split.test))]
        )
    assert used[0] == used[1]
    assert all(100 < len(side) < 150 for side in used[0])
