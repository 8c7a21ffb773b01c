import numpy as np
import polars as pl
import pytest

from models.engine.features import F
from models.scoring import Scorer
from models.training.budgets import PolicySimulation
from models.training.bundling import fit_bundle
from models.training.examples import examples
from tests.kit.training import LATER, alerts_in, coin_examples, coin_log, quick_model


def test_leaving_soon_is_calibrated_on_new_learners_and_never_above_the_risk(planted):
    risk, soon, *_ = planted.scorer.predict(planted.new.features)
    errors = np.bincount((soon * 10).astype(int), planted.new.targets(3) - soon)
    assert abs(errors).sum() / len(soon) < 0.03 and np.ptp(soon) > 0.3 and (soon <= risk).all()


def test_about_half_of_the_new_learners_who_stay_quiet_for_long_enough_have_left(planted):
    quiet_after, left = planted.scorer.predict(planted.new.features).quiet_after, planted.new.targets(1)
    passed = left | (planted.new.about["wait"].to_numpy() > quiet_after)
    assert 0.45 < left[passed].mean() < 0.65
    hinted = planted.new.features[:, planted.bundle.catalog.columns["hint"]] == 1
    assert np.median(quiet_after[hinted]) < np.median(quiet_after[~hinted]) / 2


def test_a_log_without_times_has_no_quiet_time():
    log = coin_log(100, 0).drop("time")
    ends = log.unique("session_id", maintain_order=True).select("learner_id", "session_id")
    ends = ends.with_columns(type=pl.lit("session_end"), outcome=pl.lit("abandoned"))
    unfinished = ends.join(log.filter("completed"), on="session_id", how="anti")
    found = examples([pl.concat([log, unfinished], how="diagonal")], LATER)
    predicted = Scorer(fit_bundle(quick_model(), found)).predict(found.features)
    assert np.isnan(predicted.quiet_after).all() and np.isfinite(predicted.leaving_soon).all()


@pytest.mark.parametrize(("horizon", "relation"), [(1, np.greater_equal), (3, np.equal), (5, np.less_equal)])
def test_leaving_soon_agrees_with_a_horizon(horizon, relation):
    found = coin_examples(60, 0, dropout=0.8, length=7)
    risk, soon, *_ = Scorer(fit_bundle(quick_model(), found, horizon=horizon)).predict(found.features)
    assert relation(soon, risk).all()


def test_alerts_wait_for_the_end_where_an_early_risk_would_raise_them_too_soon():
    def doomed_by_topic(seed):
        log = coin_log(400, seed, dropout=0.2, length=8)
        finished = pl.col("completed").any().over("session_id").cast(pl.String)
        return examples([log.with_columns(topic=finished)], LATER)

    bundle, new = fit_bundle(quick_model(), doomed_by_topic(0)), doomed_by_topic(1)
    alerts = alerts_in(new, bundle)
    assert bundle.timing.mix > 0 and new.targets(3)[alerts].mean() > 0.9
    assert new.features[alerts, F.position].min() > 1


def test_the_risk_alone_serves_where_timing_is_noise(planted):
    risk = planted.scorer.risk(planted.new.features)
    noise = risk * np.random.default_rng(0).random(len(risk))
    assert PolicySimulation(planted.new, None, None).best_mix(risk, noise) == 0


@pytest.mark.parametrize("dropout", [0.06, 0.5])
def test_the_default_budget_is_the_dropout_rate_or_a_tenth(dropout):
    bundle = fit_bundle(quick_model(), coin_examples(300, 0, dropout=dropout))
    assert bundle.budgets.default == min(bundle.provenance.dropouts / bundle.provenance.sessions, 0.1)
