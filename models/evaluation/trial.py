"""Fit the model and its baselines on each split's training side, and score its test side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from models.bundle import Bundle
from models.errors import StopoutError
from models.evaluation.metrics import count_distinct, measure, resamples
from models.evaluation.splits import Split
from models.examples import Examples
from models.scoring import Scorer
from models.training.blend import blend
from models.training.bundling import check_trainable, fit_bundle
from models.training.fitting import Array, Progress, in_parallel, log_odds, part, quiet
from models.training.model import DropoutModel, papers_model

BASELINES = {
    "base_rate": "Base rate",
    "linear": "Logistic regression",
    "adaboost": "AdaBoost",
    "random_forest": "Random forest",
    "gradient_boosting": "Gradient boosting",
    "xgboost": "XGBoost",
    "papers": "The papers' features and stack",
}
# The most submissions that the fits made only for baselines see, in all folds together.
BASELINE_ROWS = 400_000
_SLICE = 100_000


class Settings(NamedTuple):
    seed: int = 0
    horizon: int | None = None
    alert_rate: float | None = None


@dataclass(frozen=True)
class Trial:
    """The tested submissions, and what each model said of them."""

    tested: Examples
    settings: Settings
    bundles: Sequence[Bundle]
    fold: Array  # for each row, the bundle that scored it
    risks: Array
    baselines: dict[str, Array]
    baseline_fold: Array
    sampled: tuple[str, ...] = ()  # the baselines that trained on a sample of the training side

    @cached_property
    def y(self) -> Array:
        return self.tested.targets(self.settings.horizon)

    @cached_property
    def learner(self) -> Array:
        return np.unique(self.tested.about["learner"].to_numpy(), return_inverse=True)[1]

    @cached_property
    def thresholds(self) -> list[float]:
        return [bundle.thresholds(self.settings.alert_rate).elevated for bundle in self.bundles]

    @cached_property
    def flagged(self) -> Array:
        return self.risks >= np.array(self.thresholds)[self.fold]

    @cached_property
    def times(self) -> Array:
        """The resamples. Every figure uses the same ones, which is what pairs the differences."""
        count = int(np.clip(2e8 / len(self.y), 250, 1000))
        return resamples(int(self.learner.max()) + 1, count, self.settings.seed)

    def measure(self, rows: Array | slice = slice(None)) -> dict[str, Array]:
        columns = self.y, self.risks, self.flagged, self.learner
        y, risks, flagged, learner = (column[rows] for column in columns)
        return measure(y, risks, flagged, learner, self.times, self.fold[rows])

    def learners(self, rows: Array) -> int:
        return count_distinct(self.learner[rows])


def trained(
    found: Examples, splits: Sequence[Split], settings: Settings, progress: Progress = quiet
) -> Trial:
    """Train as `train` does, once for each split."""
    for split in splits:
        try:
            check_trainable(_about(split), settings.horizon)
        except StopoutError as error:
            raise StopoutError(
                f"Too little is left to train on once the test side is held out. {error}"
            ) from None
    return _run(found, splits, settings, None, progress)


def given(
    found: Examples, splits: Sequence[Split], settings: Settings, bundle: Bundle, progress: Progress = quiet
) -> Trial:
    """Test a model that exists. On a log too small to train on, the base rate is the only baseline."""
    try:
        for split in splits:
            check_trainable(_about(split), settings.horizon)
        return _run(found, splits, settings, bundle, progress)
    except StopoutError:
        fold, rate = np.zeros(len(found), np.int64), found.targets(settings.horizon).mean()
        risks, baselines = Scorer(bundle).risk(found.features), {"base_rate": np.full(len(found), rate)}
        return Trial(found, settings, [bundle], fold, risks, baselines, fold)


def _about(split: Split) -> Examples:
    source = split.source
    return Examples(
        source.features[:0], source.about.filter(split.training), {}, source.fields, source.idle_ms
    )


def _run(
    found: Examples, splits: Sequence[Split], settings: Settings, bundle: Bundle | None, progress: Progress
) -> Trial:
    fold = np.full(len(found), -1)
    for index, split in enumerate(splits):
        fold[split.test] = index
    tested = found if (fold >= 0).all() else found.take(fold >= 0)
    fold = fold[fold >= 0]
    tests = [tested.features if len(splits) == 1 else tested.features[fold == i] for i in range(len(splits))]
    samples = [_sample(split, BASELINE_ROWS // len(splits), settings) for split in splits]
    wholes = samples if bundle else [split.source.take(split.training) for split in splits]

    # Several folds keep the cores busy by themselves. A single one spreads its own fits over them.
    alone, step = len(splits) == 1, "Training and testing"
    jobs, inner = (None, (part(progress, 0, 0.8), part(progress, 0.8, 1))) if alone else (1, (quiet, quiet))
    tasks = [
        (model, training, test, settings, watch)
        for model, trainings, watch in (
            (_WithMembers(seed=settings.seed, jobs=jobs), wholes, inner[0]),
            (papers_model(settings.seed, jobs), samples, inner[1]),
        )
        for training, test in zip(trainings, tests, strict=True)
    ]
    results = (
        [_fit(*task) for task in tasks] if alone else list(in_parallel(_fit, tasks, None, step, progress))
    )

    said: dict[str, Array] = {}
    for index, (_, risks) in enumerate(results):
        for name, values in risks.items():
            said.setdefault(name, np.empty(len(tested), np.float32))[fold == index % len(splits)] = values
    baselines = {name: said[name] for name in BASELINES if name in said}
    fewer = any(len(sample) < split.training.sum() for sample, split in zip(samples, splits, strict=True))
    sampled = (tuple(baselines) if bundle else ("papers",)) if fewer else ()
    if bundle:
        served = Scorer(bundle).risk(tested.features)
        return Trial(tested, settings, [bundle], np.zeros_like(fold), served, baselines, fold, sampled)
    bundles, served = [made for made, _ in results if made], np.empty(len(tested), np.float32)
    for index, made in enumerate(bundles):
        served[fold == index] = Scorer(made).risk(tests[index])
    return Trial(tested, settings, bundles, fold, served, baselines, fold, sampled)


def _sample(split: Split, most: int, settings: Settings) -> Examples:
    sample = split.source.take(split.source.some_learners(most, settings.seed, split.training))
    try:
        check_trainable(sample, settings.horizon)
    except StopoutError:
        return split.source.take(split.training)
    return sample


class _WithMembers(DropoutModel):
    """The default model, which can also give each member's risk, calibrated as the model's own is."""

    def fit(self, features: Array, y: Array, groups: Array, progress: Progress = quiet) -> "_WithMembers":
        super().fit(features, y, groups, progress)
        learners = count_distinct(groups)
        self.rate_ = float(y.mean())
        self.lines_ = {
            name: blend(log_odds(unseen)[:, None], y, learners, [1])
            for name, unseen in self.stack_.unseen_.items()
        }
        return self

    def members(self, features: Array) -> dict[str, Array]:
        inputs = self.transform(features)
        found = self.stack_.base_probabilities(inputs)
        found["linear"] = self.stack_.linear_.predict_proba(inputs)[:, 1]
        risks = {"base_rate": np.full(len(features), self.rate_)}
        for name, probabilities in found.items():
            (slope,), bias = self.lines_[name]
            risks[name] = special.expit(slope * log_odds(probabilities) + bias)
        return risks


def _fit(
    model: DropoutModel, training: Examples, test: Array, settings: Settings, progress: Progress
) -> tuple[Bundle | None, dict[str, Array]]:
    slices = np.array_split(test, len(test) // _SLICE + 1)
    if isinstance(model, _WithMembers):
        _, horizon, alert_rate = settings
        bundle = fit_bundle(model, training, horizon=horizon, alert_rate=alert_rate, progress=progress)
        parts = [model.members(rows) for rows in slices]
        return bundle, {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    y, learners = training.targets(settings.horizon), training.about["learner"].to_numpy()
    try:
        model.fit(training.features, y, learners, progress)
    except StopoutError:  # none of the papers' features varies, so they know only the base rate
        return None, {"papers": np.full(len(test), y.mean())}
    return None, {"papers": np.concatenate([model.predict_proba(rows)[:, 1] for rows in slices])}
