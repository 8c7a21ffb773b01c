"""The whole way from the engine's features to a risk: encode, select, stack."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier

from models.bundle.parts import Input
from models.engine.catalog import catalog
from models.engine.features import F
from models.schema.fields import Field
from models.scoring.encoding import Encoding
from models.training import subsets
from models.training.encoder import PAPERS_FEATURES, Encoder
from models.training.fitting import Array, Progress, Rows, on_one_thread, part, quiet
from models.training.grids import META, PAPERS_LEARNERS, PAPERS_META, Grid
from models.training.stack import Stack


class DropoutModel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """By default, this is the model that `train` makes. `seed` and `jobs` replace those of `stack`.

    `extended` stands for what goes beyond the papers outside the stack: the encoder's extras, the weights
    by position, and the choice between GA-CFS's subsets and all inputs.

    After `fit` it has `inputs_` (one for each column of `transform`), `stack_`, `selection_` (the name of the
    chosen set of inputs), `subset_errors_` and `dropped_`.
    """

    def __init__(
        self,
        features: Sequence[str] | None = None,
        stack: Stack | None = None,
        extended: bool = True,
        seed: int = 0,
        jobs: int | None = None,
        own_fields: tuple[Field, ...] = (),
    ) -> None:
        self.features, self.stack, self.extended, self.seed, self.jobs = features, stack, extended, seed, jobs
        self.own_fields = own_fields

    @on_one_thread
    def fit(self, features: Array, y: Array, groups: Array, progress: Progress = quiet) -> DropoutModel:
        progress("Encoding features", 0.0)
        encoder = Encoder(self.features, self.extended, self.seed, self.own_fields)
        # A long session is one outcome told many times. Its length lies in the future, and a weight that
        # knew it would bias the risk, so the weight falls with the position.
        weights = 1 / np.sqrt(features[:, F.position], dtype=np.float64) if self.extended else None
        rows = Rows.of(encoder.fit_transform(features, y, groups), y, groups, weights)
        self.classes_, self.dropped_ = np.array([0, 1]), encoder.dropped_
        self.inputs_: tuple[Input, ...] = encoder.inputs_
        self.selection_, self.subset_errors_ = subsets.ALL, dict[str, float]()
        self._encoder, self._rows = encoder, rows
        self._chosen = np.ones(len(self.inputs_), bool)
        if self.extended:
            choice = subsets.choose(rows, self.seed, self.jobs, part(progress, 0.03, 0.1))
            self.selection_, self._chosen, self.subset_errors_ = choice
            if not self._chosen.all():
                self.inputs_ = tuple(compress(self.inputs_, self._chosen))
                rows = rows._replace(X=np.ascontiguousarray(rows.X[:, self._chosen]))
        stack = clone(self.stack or Stack()).set_params(seed=self.seed, jobs=self.jobs)
        self.stack_: Stack = stack.fit(*rows, part(progress, 0.1, 1))
        return self

    def spare_inputs(self, features: Array, averaged: Sequence[Array]) -> tuple[tuple[Input, ...], Rows]:
        """Return further inputs for other models, and the training rows with the stack's inputs and these.

        They are the inputs that selection left out, and each label's mean of each of `averaged`.
        """
        rows, left_out = self._rows, ~self._chosen
        rates, values = self._encoder.more_rates(features, rows.y, rows.groups, averaged)
        X = np.hstack([rows.X[:, np.argsort(left_out, kind="stable")], values])
        inputs = (*compress(self._encoder.inputs_, left_out), *rates)
        return inputs, Rows.of(np.ascontiguousarray(X), rows.y, rows.groups)

    def transform(self, features: Array) -> Array:
        return Encoding(self.inputs_, catalog(self.own_fields))(features)

    def predict_proba(self, features: Array) -> Array:
        return self.stack_.predict_proba(self.transform(features))


def members_model(seed: int = 0, jobs: int | None = None) -> DropoutModel:
    """Make the default model's members alone, which are the same whatever the meta-learner."""
    return DropoutModel(stack=Stack(meta=Grid(DummyClassifier())), seed=seed, jobs=jobs)


def papers_model(seed: int = 0, jobs: int | None = None) -> DropoutModel:
    """Make the papers' features and stack a fair baseline, with folds by learner and a calibration."""
    # Stopping the network as early as the default model's halves the time, and costs no accuracy.
    meta = Grid(META.estimator, PAPERS_META.candidates[:1])
    return DropoutModel(PAPERS_FEATURES, Stack(PAPERS_LEARNERS, meta, None), False, seed, jobs)
