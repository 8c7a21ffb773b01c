"""This module fits the model and its baselines on each split's training side, and scores its test side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.bundle import Bundle
from models.engine.step import Prediction
from models.errors import StopoutError
from models.evaluation import baselines
from models.evaluation.backtest import Backtest, Settings
from models.evaluation.splits import Split
from models.scoring import Scorer
from models.training.bundling import fit_bundle
from models.training.checks import check_trainable
from models.training.examples import Examples
from models.training.fitting import LARGE_LOG, Array, Progress, in_parallel, on_one_thread, quiet
from models.training.model import DropoutModel, members_model, papers_model

# A fit that is made only for baselines sees at most so many submissions.
BASELINE_ROWS = 100_000


def trained(found: Examples, splits: Sequence[Split], settings: Settings, progress: Progress) -> Backtest:
    """Train as `train` does, once for each split."""
    try:
        _check_trainable(splits, settings)
    except StopoutError as error:
        raise StopoutError(
            f"Too little is left to train on once the test side is held out. {error}"
        ) from None
    return _run(found, splits, settings, None, progress)


def given(
    found: Examples, splits: Sequence[Split], settings: Settings, bundle: Bundle, progress: Progress
) -> Backtest:
    """Test a model that exists. On a log with too little to train on, the base rate is the only baseline."""
    try:
        _check_trainable(splits, settings)
        return _run(found, splits, settings, bundle, progress)
    except StopoutError:
        return scored(found, settings, bundle)


def scored(found: Examples, settings: Settings, bundle: Bundle) -> Backtest:
    """Test a model that exists, against the base rate alone."""
    fold = np.zeros(len(found), np.int64)
    base_rate = np.full(len(found), found.targets(settings.horizon).mean())
    predicted = Scorer(bundle).predict(found.features)
    return Backtest(found, settings, [bundle], fold, predicted, {"base_rate": base_rate}, fold)


def _check_trainable(splits: Sequence[Split], settings: Settings) -> None:
    for split in splits:
        check_trainable(split.source, settings.horizon, split.training)


# Each fit sets this limit and restores it, which fits that overlap would otherwise do for each other.
@on_one_thread
def _run(
    found: Examples, splits: Sequence[Split], settings: Settings, bundle: Bundle | None, progress: Progress
) -> Backtest:
    fold = np.full(len(found), -1)
    for index, split in enumerate(splits):
        fold[split.test] = index
    tested = found if (fold >= 0).all() else found.take(fold >= 0)
    fold = fold[fold >= 0]
    samples = [_sample(split, settings) for split in splits]
    # A model that is trained here brings its members along. Beside a given one, they are fitted alone.
    first = (_members, samples) if bundle else (_model, [split.training for split in splits])

    # Several splits report as each ends. Their tasks may go to other processes, where a progress bar cannot.
    counted, within = (progress, quiet) if len(splits) > 1 else (quiet, progress)

    def task(fit: Callable[..., _Tested], index: int, rows: Array) -> _Tested:
        # A single model spreads its own fits over the cores. Several keep them busy by themselves.
        alone = len(splits) == 1 and fit is _model
        training, test = splits[index].source.take(rows), tested.features[fold == index]
        return fit(training, test, settings, *((None, within) if alone else (1, quiet)))

    tasks = [(fit, *each) for fit, rows in (first, (_papers, samples)) for each in enumerate(rows)]
    # Small fits spend much of their time in Python, where threads would wait for each other. A given model
    # needs only its baselines, which are fewer.
    threads = bundle is not None or len(splits) == 1 or len(found) >= LARGE_LOG
    results = list(in_parallel(task, tasks, None, "Training and testing", counted, threads))

    scores: dict[str, Array] = {}
    for (_, index, _), result in zip(tasks, results, strict=True):
        for name, values in result.scores.items():
            scores.setdefault(name, np.empty(len(tested), np.float32))[fold == index] = values
    others = {name: scores[name] for name in baselines.BASELINES}
    fewer = any(sample.sum() < split.training.sum() for sample, split in zip(samples, splits, strict=True))
    sampled = (tuple(others) if bundle else ("papers",)) if fewer else ()
    if bundle:
        return replace(
            scored(tested, settings, bundle), baselines=others, baseline_fold=fold, sampled=sampled
        )
    bundles = [result.bundle for result in results if result.bundle]
    predicted = Prediction(*(scores[name] for name in Prediction._fields))
    return Backtest(tested, settings, bundles, fold, predicted, others, fold, sampled)


def _sample(split: Split, settings: Settings) -> Array:
    rows = split.source.some_learners(BASELINE_ROWS, settings.seed, split.training)
    try:
        check_trainable(split.source, settings.horizon, rows)
    except StopoutError:
        return split.training
    return rows


class _Tested(NamedTuple):
    scores: dict[str, Array]  # by the name of a baseline, or of a part of the model's prediction
    bundle: Bundle | None = None


def _model(
    training: Examples, test: Array, settings: Settings, jobs: int | None, progress: Progress
) -> _Tested:
    seed, horizon, alert_rate = settings
    model = DropoutModel(seed=seed, jobs=jobs)
    bundle = fit_bundle(model, training, horizon=horizon, alert_rate=alert_rate, progress=progress)
    return _Tested(Scorer(bundle).predict(test)._asdict() | baselines.members(model, test), bundle)


def _members(
    training: Examples, test: Array, settings: Settings, jobs: int | None, progress: Progress
) -> _Tested:
    model = _fitted(members_model(settings.seed, jobs), training, settings, progress)
    return _Tested(baselines.members(model, test))


def _papers(
    training: Examples, test: Array, settings: Settings, jobs: int | None, progress: Progress
) -> _Tested:
    try:
        model = _fitted(papers_model(settings.seed, jobs), training, settings, progress)
    except StopoutError:  # none of the papers' features varies, so they know only the base rate
        return _Tested({"papers": np.full(len(test), training.targets(settings.horizon).mean())})
    return _Tested(baselines.papers(model, test))


def _fitted(model: DropoutModel, training: Examples, settings: Settings, progress: Progress) -> DropoutModel:
    model.own_fields = training.own_fields
    return model.fit(training.features, training.targets(settings.horizon), training.learner, progress)
