import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from models.errors import StopoutError
from models.evaluation.baselines import BASELINES
from producers.simulate import simulate
from tests.kit.kafka import STOPOUT
from tests.kit.reports import Page, said, stopout

pytestmark = pytest.mark.slow

HOSTILE = '<script>alert("$\\frac{$")</script>\x1b[31m'
COLUMN = "<b>[red]school"
HINT = "$\\hint{$"


def random_outcomes(learners, first=0):
    """A session of three answers for each learner, and a coin for its outcome."""
    rng = np.random.default_rng(first)
    finishes = (rng.random(learners) < 0.6).repeat(4)
    last = np.tile([False, False, False, True], learners)
    columns = {
        "learner_id": np.arange(first, first + learners).repeat(4),
        "session_id": "s",
        "completed": last,
    }
    rows = pl.DataFrame(
        columns | {"correct": rng.random(4 * learners) < 0.5, "difficulty": rng.random(len(last))}
    )
    return rows.filter(finishes | ~last)


def with_hints(first):
    """Only dropouts ask for hints, on most of their answers."""
    hint = ~pl.col("completed").any().over("learner_id") & (pl.col("difficulty") > 0.3)
    return random_outcomes(300, first).with_columns(**{HINT: hint, "context.class": pl.col("learner_id") % 2})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("evaluate")
    school = pl.when(pl.col("learner_id").str.contains("[0-4]$")).then(pl.lit(HOSTILE)).otherwise(pl.lit("b"))
    simulate(160, 1).with_columns(school.alias(COLUMN)).write_parquet(made / "a&b's $log$.parquet")
    random_outcomes(600).write_csv(made / "coins.csv")
    random_outcomes(600, first=1000).write_csv(made / "other-coins.csv")
    random_outcomes(40, first=2000).write_csv(made / "few.csv")
    random_outcomes(8).write_csv(made / "tiny.csv")
    with_hints(0).write_csv(made / "hints.csv")
    with_hints(1000).write_csv(made / "other-hints.csv")
    os.mkfifo(made / "pipe.html")
    stopout("train", made / "coins.csv", "-o", made / "coins.stopout")
    return made


@pytest.fixture(scope="module")
def reported(folder):
    terminal = stopout("evaluate", folder / "a&b's $log$.parquet", "-o", folder / "r.html", "--group", COLUMN)
    return terminal, Page(folder / "r.html"), json.loads((folder / "r.json").read_text("utf-8"))


def evaluated(*arguments):
    return json.loads(stopout("evaluate", *arguments, "--json"))


def test_the_result_has_every_part_and_the_model_beats_chance(reported):
    _, _, result = reported
    auc = result["metrics"]["auc"]
    assert 0.5 < auc["low"] < result["auc"] == auc["value"] < auc["high"]
    assert list(result["baselines"]) == list(BASELINES)
    assert result["baselines"]["base_rate"]["auc"]["value"] == 0.5
    assert result["baselines"]["base_rate"]["verdict"] == "better"
    assert all(each["brier"]["value"] < 0.15 for each in result["baselines"].values())
    assert sum(row["submissions"] for row in result["by_position"]) == result["submissions"]
    assert result["alerts"]["served"]["caught"] > result["alerts"]["served"]["alerts_per_100"] / 100
    assert result["features"][0]["importance"] > 0
    assert [audit["column"] for audit in result["fairness"]] == ["gender", COLUMN]


def test_the_terminal_the_page_and_the_json_lead_with_the_alerts(reported):
    terminal, page, result = reported
    served = result["alerts"]["served"]
    assert list(result)[:3] == ["log", "invented", "alerts"]
    assert f"{served['precision']:.0%} are right and {served['in_time']:.0%} come in time" in said(result)
    for text in (terminal, page.text):
        assert max(text.index("In time"), text.index("Random picking")) < text.index("AUC")
    assert {way["count"] for way in result["alerts"]["baselines"].values()} == {served["count"]}


def test_invented_data_is_marked_everywhere(reported):
    terminal, page, result = reported
    assert result["invented"]
    assert all("The log is invented" in text for text in (terminal, page.text, said(result)))


def test_the_page_stands_alone_and_the_logs_text_stays_text(reported):
    terminal, page, _ = reported
    assert len(page.links) == 5
    assert all(link.startswith("data:image/svg+xml;") for link in page.links)
    assert "script" not in page.tags
    assert all(text in page.text for text in (HOSTILE, f"By {COLUMN}", "a&b's $log$.parquet"))
    assert COLUMN in terminal
    assert "\x1b" not in terminal


def test_random_outcomes_are_no_better_than_chance(folder):
    # The real command fits the full stacks in other processes, while it draws a terminal's progress bar.
    command = [*STOPOUT, "evaluate", folder / "coins.csv", "--json"]
    result = json.loads(subprocess.check_output(command, env=os.environ | {"TTY_COMPATIBLE": "1"}))
    assert result["auc"] == pytest.approx(0.5, abs=0.05)
    assert "no better than chance (the base rate)" in said(result)
    assert not result["invented"]


def ending_in_one_lesson(learners=500):
    """Each learner has three sessions with random outcomes. The last ones fill the final 45 minutes."""
    rng, sessions = np.random.default_rng(1), 3 * learners
    nth = np.arange(sessions) % 3
    minute = 1440 * nth + rng.uniform(0, 40, sessions)
    rows = random_outcomes(sessions).with_columns(number=pl.col("learner_id"))
    since = pl.lit(pl.Series(minute)).gather(pl.col("number")) + pl.int_range(pl.len()).over("number")
    return rows.with_columns(
        learner_id=pl.col("number") // 3,
        session_id=pl.col("number") % 3,
        time=datetime(2020, 3, 1, tzinfo=UTC) + since * timedelta(minutes=1),
    ).sort("time")


@pytest.mark.parametrize("flags", [(), ("--horizon", 2)])
def test_sessions_at_the_end_of_the_log_do_not_make_random_outcomes_look_predictable(folder, flags):
    ending_in_one_lesson().write_parquet(folder / "lesson.parquet")
    result = evaluated(folder / "lesson.parquet", *flags)
    assert (result["too_late"], result["sessions"]) == (500, 1000)
    # With a horizon the position tells something, so the third answers are judged by themselves.
    assert result["by_position"][2]["auc"]["value"] == pytest.approx(0.5, abs=0.06)
    assert flags or result["auc"] == pytest.approx(0.5, abs=0.05)


def test_a_time_split_tests_the_last_quarter_says_who_was_known_and_repeats_itself(folder, reported):
    arguments = folder / "a&b's $log$.parquet", "--split", "time", "--horizon", 3
    result = evaluated(*arguments)
    assert evaluated(*arguments) == result
    assert result["sessions"] / reported[2]["sessions"] == pytest.approx(0.25, abs=0.05)
    assert result["base_rate"] < reported[2]["base_rate"]
    assert f"{result['split']['known_learners']:.0%} of the tested learners" in said(result)


def test_a_model_tested_on_its_own_learners_says_so_and_has_the_auc_of_its_scores(folder):
    log, model = folder / "coins.csv", ("--model", folder / "coins.stopout")
    result = evaluated(log, *model)
    stopout("score", log, *model, "-o", folder / "scores.csv")
    finishers = pl.read_csv(log).filter("completed")["learner_id"].to_list()
    scores = pl.read_csv(folder / "scores.csv")
    assert result["auc"] == pytest.approx(
        roc_auc_score(~scores["learner_id"].is_in(finishers), scores["risk"]), abs=1e-3
    )
    assert "trained on these very learners" in said(result)
    assert result["baselines"]["papers"]["auc"]["value"] == pytest.approx(0.5, abs=0.06)


def test_an_own_field_is_used_and_named_and_a_group_may_come_from_the_context(folder):
    result = evaluated(
        folder / "hints.csv", "--feature", HINT, "--group", "class", "-o", folder / "hints.html"
    )
    assert (result["auc"] > 0.85, result["features"][0]["feature"]) == (True, HINT)
    assert [each["value"] for each in result["fairness"][0]["groups"]] == ["0", "1"]


def test_two_models_with_different_fields_are_compared_on_the_same_learners(folder):
    stopout("train", folder / "hints.csv", "--feature", HINT, "-o", folder / "hints.stopout")
    models = "--model", folder / "coins.stopout", "--model", folder / "hints.stopout"
    result = evaluated(
        folder / "other-hints.csv", *models, "--group", "context.class", "-o", folder / "two.html"
    )
    (better,) = result["other_models"]
    gain = better["auc_gain"]
    assert gain["low"] < gain["value"] == pytest.approx(result["auc"] - better["auc"]["value"], abs=1e-4)
    assert gain["high"] < -0.25
    assert "hints.stopout is better than coins.stopout" in Page(folder / "two.html").text


def test_a_model_tested_on_others_is_not_accused(folder):
    result = evaluated(folder / "other-coins.csv", "--model", folder / "coins.stopout")
    assert "no sign that the model trained on these learners" in said(result)


def test_a_log_too_small_to_train_on_can_still_test_a_model(folder):
    result = evaluated(folder / "few.csv", "--model", folder / "coins.stopout", "-o", folder / "few.html")
    assert list(result["baselines"]) == ["base_rate"]
    assert "too few to tell" in Page(folder / "few.html").text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tiny.csv", "Too few abandoned sessions"),
        ("tiny.csv --model coins.stopout", "Too little to test on in this log"),
        ("coins.csv --split time", "it has no times"),
        ("coins.csv --group nothing", "has no column"),
        ("coins.csv --model coins.stopout --split time", "whole log"),
        ("coins.csv --model coins.stopout --horizon 3", "trained without --horizon"),
        ("coins.csv --model coins.stopout --idle-minutes 5", "trained with --idle-minutes 45"),
        ("coins.csv -o coins.csv", "end its name in .html"),
        ("coins.csv -o nowhere/r.html", "a folder that exists"),
        ("coins.csv -o pipe.html", "not a file"),
        ("log.json -o log.html", "would overwrite log.json"),
    ],
)
def test_a_mistake_gets_its_own_message(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    (folder / "log.json").write_text("{}")
    with pytest.raises(StopoutError, match=message):
        stopout("evaluate", *arguments.split())
