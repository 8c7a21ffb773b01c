"""This module picks the rows that each experiment trains and is tested on, as Algorithm 1 begins."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

from models.bundle.parts import Input
from models.engine.features import F
from models.errors import StopoutError
from models.evaluation.groups import MIN_LEARNERS
from models.evaluation.metrics import count_distinct
from models.training.encoder import PAPERS_FEATURES, Encoder
from models.training.examples import Examples
from models.training.fitting import Array, Rows, learner_folds, under_sample
from models.training.selection import GeneticSelector

THEIRS, BY_LEARNER = "their_protocol", "by_learner"
IMBALANCED, BALANCED, SELECTED = "imbalanced", "balanced", "ga_cfs"


class Table(NamedTuple):
    features: Array
    y: Array
    learner: Array
    final_mistakes: Array | None  # the papers' `Fehler`, which knows how the session ends

    @classmethod
    def of(cls, found: Examples, leak: pl.DataFrame | None, most: int, seed: int) -> Table:
        """`leak` has an `event_id` and a number. Whole learners are drawn, so sessions stay whole."""
        found = found.take(found.some_learners(most, seed))
        final = None
        if leak is not None:
            ids, numbers = leak.get_columns()
            final = found.about["log.event_id"].replace_strict(ids, numbers, default=None).to_numpy()
        return cls(found.features, found.targets(), found.learner, final)

    @property
    def position(self) -> Array:
        return self.features[:, F.position]


class Step(NamedTuple):
    protocol: str
    position: int
    scenario: str


class Sides(NamedTuple):
    training: Rows
    test: Rows
    inputs: tuple[Input, ...]


def sides(table: Table, step: Step, seed: int) -> Sides:
    training, test = (_their_rows if step.protocol == THEIRS else _learners_rows)(table, step, seed)
    pooled = np.concatenate([training, test])
    features, y, learner = table.features[pooled], table.y[pooled], table.learner[pooled]
    if step.protocol == THEIRS and table.final_mistakes is not None:
        features[:, F.mistakes] = table.final_mistakes[pooled]

    # The papers scale and select before they split.
    known = slice(None if step.protocol == THEIRS else len(training))
    encoder = Encoder(PAPERS_FEATURES, extended=False).fit(features[known], y[known], learner[known])
    X, inputs = encoder.transform(features), encoder.inputs_
    if step.scenario == SELECTED:
        columns = GeneticSelector(random_state=seed).fit(X[known], y[known]).get_support(indices=True)
        X, inputs = np.ascontiguousarray(X[:, columns]), tuple(inputs[i] for i in columns)
    rows = Rows.of(X, y, None if step.protocol == THEIRS else learner)
    return Sides(rows.take(np.arange(len(training))), rows.take(np.arange(len(training), len(y))), inputs)


def _their_rows(table: Table, step: Step, seed: int) -> tuple[Array, Array]:
    """Pool the positions, balance, and then split rows at random: a session lands on both sides."""
    rows = _enough(table, _balanced(table, np.flatnonzero(table.position <= step.position), step, seed))
    training, test = train_test_split(rows, test_size=0.3, stratify=table.y[rows], random_state=seed)
    return _enough(table, training), test


def _learners_rows(table: Table, step: Step, seed: int) -> tuple[Array, Array]:
    """The same learners are held out at every position, and keep their natural dropout rate."""
    held = learner_folds(table.learner, table.y, seed, 10) % 3 == 2  # three folds in ten
    so_far = table.position <= step.position
    training, test = np.flatnonzero(so_far & ~held), np.flatnonzero(so_far & held)
    if len(np.unique(table.y[test])) < 2:
        raise StopoutError("The held-out learners lack one of the two outcomes.")
    return _enough(table, _balanced(table, training, step, seed)), test


def _balanced(table: Table, rows: Array, step: Step, seed: int) -> Array:
    return rows if step.scenario == IMBALANCED else rows[under_sample(table.y[rows], (seed, step.position))]


def _enough(table: Table, rows: Array) -> Array:
    for dropout, kind in ((True, "an abandoned"), (False, "a completed")):
        if count_distinct(table.learner[rows[table.y[rows] == dropout]]) < MIN_LEARNERS:
            raise StopoutError(
                f"Fewer than {MIN_LEARNERS} learners with {kind} session are left to train on."
            )
    return rows
