"""A backtest is the record from which every figure of the report is taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from models.bundle import Bundle
from models.bundle.timing import SOON
from models.engine.step import Prediction
from models.evaluation.metrics import count_distinct, measure, resamples, widened
from models.training.examples import Examples
from models.training.fitting import Array


class Settings(NamedTuple):
    seed: int = 0
    horizon: int | None = None
    alert_rate: float | None = None


@dataclass(frozen=True)
class Backtest:
    """It holds the tested submissions, and what each model said of them."""

    tested: Examples
    settings: Settings
    bundles: Sequence[Bundle]
    fold: Array  # for each row, the bundle that scored it
    predicted: Prediction
    baselines: dict[str, Array]
    baseline_fold: Array
    sampled: tuple[str, ...] = ()  # the baselines that trained on a sample of the training side

    @cached_property
    def y(self) -> Array:
        return self.tested.targets(self.settings.horizon)

    @cached_property
    def learner(self) -> Array:
        return np.unique(self.tested.learner, return_inverse=True)[1]

    @cached_property
    def thresholds(self) -> list[float]:
        return [bundle.thresholds(self.settings.alert_rate).elevated for bundle in self.bundles]

    @cached_property
    def flagged(self) -> Array:
        return self.predicted.urgency >= np.array(self.thresholds)[self.fold]

    @cached_property
    def resample_counts(self) -> Array:
        """Every figure uses these same resamples, which is what pairs the differences."""
        count = int(np.clip(2e8 / len(self.y), 250, 1000))
        return resamples(int(self.learner.max()) + 1, count, self.settings.seed)

    @cached_property
    def session(self) -> Array:
        return np.unique(self.tested.about["session"].to_numpy(), return_inverse=True)[1]

    @cached_property
    def firsts(self) -> Array:
        """These are the first rows of the sessions."""
        return np.unique(self.session, return_index=True)[1]

    @cached_property
    def abandoned(self) -> Array:
        return self.tested.targets()

    @cached_property
    def session_totals(self) -> Array:
        """These are the numbers of sessions and of dropouts in every resample."""
        return self.totals(self.firsts, np.ones(len(self.firsts)), self.abandoned[self.firsts])

    @cached_property
    def leaves_soon(self) -> Array:
        return self.tested.targets(SOON)

    @cached_property
    def draws(self) -> dict[str, Array]:
        return self.measure()

    @cached_property
    def fluke_factor(self) -> float:
        """An interval of a gain must be so much wider, if the model may have learned nothing.

        Folds train on each other, so a fluke that two of them share counts twice. That doubles the variance,
        and resampling the tested learners cannot see it.
        """
        return 2**0.5 if len(self.bundles) > 1 else 1.0

    @cached_property
    def widening(self) -> float:
        """This is the fluke factor, unless the model beats chance even by that stricter test."""
        learned = (widened(self.draws["auc"], self.fluke_factor)["low"] or 0) > 0.5
        return 1.0 if learned else self.fluke_factor

    def totals(self, rows: Array, *columns: Array, resamples: int | None = None) -> Array:
        """Sum each column, which has a value for each of `rows`, in every resample or the first so many."""
        sums = np.array(
            [np.bincount(self.learner[rows], column, len(self.resample_counts)) for column in columns]
        )
        present = sums.any(axis=0)
        return np.asarray(sums[:, present] @ self.resample_counts[present, :resamples])

    def measure(self, rows: Array | slice = slice(None)) -> dict[str, Array]:
        columns = self.y, self.predicted.risk, self.flagged, self.learner
        y, risks, flagged, learner = (column[rows] for column in columns)
        return measure(y, risks, flagged, learner, self.resample_counts, self.fold[rows])

    def learners(self, rows: Array) -> int:
        return count_distinct(self.learner[rows])
