"""This module runs an evaluation from end to end: it splits the log, trains, tests and measures."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from models.bundle import Bundle
from models.errors import StopoutError
from models.evaluation import runs, splits
from models.evaluation.backtest import Backtest, Settings
from models.evaluation.formats import Json
from models.evaluation.giving_up import PLACES, giving_up
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.metrics import number
from models.evaluation.other_models import compared
from models.evaluation.result import measured
from models.schema.fields import Field
from models.training.checks import check_trainable
from models.training.examples import Examples, examples
from models.training.fitting import Array, Progress, part


class Log(Protocol):
    own_fields: tuple[Field, ...]

    def batches(self) -> Iterator[pl.DataFrame]: ...


class Plan(NamedTuple):
    settings: Settings
    idle_ms: int
    split: str  # "learner" or "time"; it is not used if there are bundles
    bundles: Mapping[str, Bundle]  # by the name of their file; the first is the one reported on
    groups: Sequence[str]


def evaluate(log: Log, plan: Plan, progress: Progress) -> Json:
    progress("Computing features", 0.0)
    kept = list(dict.fromkeys([*plan.groups, *PLACES]))
    now_ms = time.time_ns() // 10**6
    own_fields = next((bundle.own_fields for bundle in plan.bundles.values()), log.own_fields)
    found = examples(log.batches(), now_ms, plan.idle_ms, kept, own_fields)
    run = _given if plan.bundles else _by_time if plan.split == "time" else _by_learner
    backtest, split = run(log, found, plan, part(progress, 0.05, 0.85))
    others = []
    for name, bundle in list(plan.bundles.items())[1:]:
        same = bundle.own_fields == own_fields
        its = found if same else examples(log.batches(), now_ms, plan.idle_ms, (), bundle.own_fields)
        others.append(
            _origin(name, bundle, its) | compared(backtest, runs.scored(its, plan.settings, bundle))
        )
    return measured(backtest, plan.groups, part(progress, 0.85, 1)) | {
        "split": split,
        "too_late": found.too_late,
        "other_models": others,
        "giving_up": giving_up(found, plan.settings.seed),
    }


def _by_learner(log: Log, found: Examples, plan: Plan, progress: Progress) -> tuple[Backtest, Json]:
    seed, horizon, _ = plan.settings
    check_trainable(found, horizon)
    folds = splits.by_learner(found, horizon, seed)
    backtest = runs.trained(found, folds, plan.settings, progress)
    return backtest, {"by": "learner", "folds": splits.FOLDS, "tested_folds": len(folds)}


def _by_time(log: Log, found: Examples, plan: Plan, progress: Progress) -> tuple[Backtest, Json]:
    check_trainable(found, plan.settings.horizon)
    cut = splits.midnight(found)
    days = splits.by_time(found, log.batches(), cut)
    _check_testable(found, days.test, plan.settings.horizon, f"from {cut.date()} on")
    backtest = runs.trained(found, [days], plan.settings, progress)
    before, after = (
        each.about["learner_hash"].unique().to_numpy() for each in (days.source, backtest.tested)
    )
    known = number(np.isin(after, before).mean())
    return backtest, {"by": "time", "cut": cut.date().isoformat(), "known_learners": known}


def _given(log: Log, found: Examples, plan: Plan, progress: Progress) -> tuple[Backtest, Json]:
    seed, horizon, _ = plan.settings
    (name, bundle), *_ = plan.bundles.items()
    _check_testable(found, np.ones(len(found), bool), horizon, "in this log")
    folds = splits.covering(found, horizon, seed)
    backtest = runs.given(found, folds, plan.settings, bundle, progress)
    return backtest, {"by": "model"} | _origin(name, bundle, found)


def _origin(name: str, bundle: Bundle, found: Examples) -> Json:
    """Describe how this log stands to the one that a given model trained on."""
    overlap = bundle.learners.overlap(found.about["learner_hash"].to_numpy())
    return {
        "file": name,
        "model": bundle.id,
        "invented_model": bundle.invented,
        "lacking_fields": [field for field in bundle.fields if field not in found.fields],
        "trained_on_these_learners": overlap.seen,
        "known_learners": number(overlap.share),
        "known_learners_error": number(overlap.error),
    }


def _check_testable(found: Examples, rows: Array, horizon: int | None, where: str) -> None:
    y, leaving, staying = found.targets(horizon), 0, 0
    if len(found):
        leaving, staying = (found.about["learner"].filter(rows & side).n_unique() for side in (y, ~y))
    if min(leaving, staying) < MIN_LEARNERS:
        advice = " If sessions have no set end, see --horizon." if leaving > staying and not horizon else ""
        raise StopoutError(
            f"Too little to test on {where}: {leaving} learners have a submission that counts as "
            f"a dropout and {staying} one that does not, and a test needs {MIN_LEARNERS} of each. "
            f"Use a longer log.{advice}"
        )
