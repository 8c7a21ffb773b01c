"""The encoder decides which inputs to make of the features, and learns their scales and the labels' rates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.base import BaseEstimator

from models.bundle.parts import INPUT_LIMIT, Input
from models.engine.catalog import BY_NAME, PHASE_CODES, PHASE_COUNT, PHASE_COUNTS, catalog
from models.engine.features import F
from models.errors import StopoutError
from models.schema.fields import Field
from models.scoring.encoding import PROGRESS_SCALE, Encoding
from models.training.fitting import LARGE_LOG, Array, learner_folds
from models.training.labels import Labels

PAPERS_FEATURES = tuple(name for name, feature in BY_NAME.items() if feature.in_papers)

MOSTLY_MISSING = 0.7
MAX_ONE_HOT = 12
_SAMPLE = 50_000


class _Draft(NamedTuple):
    """An input before it is scaled. A rate comes with its labels, and with what it is the mean of."""

    input: Input
    source: tuple[Labels, Array] | None = None


class Encoder(BaseEstimator):  # type: ignore[misc]
    """The encoder imputes means, scales and one-hot encodes the `features`, by default all, as the papers do.

    If `extended`, it also takes logarithms of skewed features, marks missing ones, and gives labels rates.
    After `fit` it has `inputs_`, one for each column, and `dropped_`.
    """

    def __init__(
        self,
        features: Sequence[str] | None = None,
        extended: bool = True,
        seed: int = 0,
        own_fields: tuple[Field, ...] = (),
    ) -> None:
        self.features, self.extended, self.seed, self.own_fields = features, extended, seed, own_fields

    def fit(self, features: Array, y: Array, groups: Array) -> Encoder:
        self.fit_transform(features, y, groups)
        return self

    def transform(self, features: Array) -> Array:
        return Encoding(self.inputs_, catalog(self.own_fields))(features)

    def fit_transform(self, features: Array, y: Array, groups: Array) -> Array:
        """Unlike `transform`, this takes a row's rates from other learners, or they would leak."""
        known, sample = catalog(self.own_fields), _sample(features)
        present = [
            name
            for name in self.features or known.features
            if not np.isnan(sample[:, known.columns[name]]).all()
        ]
        averaged = _to_average(features, y) if self.extended else []
        drafts = [each for name in present for each in self._drafts(name, features, groups, averaged)]
        self.inputs_, X = self._finished(drafts, features, y, groups)
        if not self.inputs_:
            raise StopoutError(
                "Every scored submission in this log looks the same, so there is nothing to learn."
            )
        self.dropped_ = tuple(name for name in present if all(i.feature != name for i in self.inputs_))
        return X

    def more_rates(
        self, features: Array, y: Array, groups: Array, averaged: Sequence[Array]
    ) -> tuple[tuple[Input, ...], Array]:
        """Return further rates of the labels, one for each of `averaged`, and their values."""
        drafts = []
        for name in dict.fromkeys(each.feature for each in self.inputs_ if each.form == "rate"):
            drafts += _rates(
                name, Labels(features[:, catalog(self.own_fields).columns[name]], groups), averaged
            )
        return self._finished(drafts, features, y, groups)

    def _drafts(
        self, name: str, features: Array, groups: Array, averaged: Sequence[Array]
    ) -> Iterator[_Draft]:
        known = catalog(self.own_fields)
        column = features[:, known.columns[name]]
        values = _sample(column)
        missing = np.isnan(values).mean()
        # An own field was asked for, and a platform may well send it only when it applies.
        if missing > MOSTLY_MISSING and name in BY_NAME:
            return
        if name == PHASE_COUNT.name:
            phases = features[:, PHASE_CODES:PHASE_COUNTS]
            for code in Labels(phases.ravel(), groups.repeat(phases.shape[1])).commonest[:MAX_ONE_HOT]:
                yield _Draft(Input(name, "count", codes=(code,)))
            return
        if known.features[name].label_of:
            labels = Labels(column, groups)
            common = labels.commonest
            # Rates tell many labels apart better than a column for each of a few of them does.
            if len(common) <= MAX_ONE_HOT or not averaged:
                frequent = [code for code in common[:MAX_ONE_HOT] if (values == code).mean() >= 0.01]
                yield from (_Draft(Input(name, "is", codes=(code,))) for code in frequent)
            if len(common) > 2:
                yield from _rates(name, labels, averaged if len(common) > MAX_ONE_HOT else averaged[:1])
            if len(common) > MAX_ONE_HOT and len(averaged) > 1:
                # A learner who reaches an item with fewer right answers than others do has skipped some.
                codes, usual = labels.rates(np.log2(1 + features[:, F.successes]) * PROGRESS_SCALE)
                yield _Draft(Input(name, "progress", codes=codes, rates=usual))
        else:
            yield _Draft(Input(name, "log" if self.extended and _is_skewed(values) else "plain"))
        if self.extended and missing > 0.02:
            yield _Draft(Input(name, "missing"))

    def _finished(
        self, drafts: Sequence[_Draft], features: Array, y: Array, groups: Array
    ) -> tuple[tuple[Input, ...], Array]:
        """Scale the drafts, less those that are constant or copies, and encode the training rows."""
        known, distinct = catalog(self.own_fields), dict[bytes, _Draft]()
        unscaled = Encoding([draft.input for draft in drafts], known)(_sample(features), scaled=False)
        for draft, values in zip(drafts, np.ascontiguousarray(unscaled.T), strict=True):
            given = values[~np.isnan(values)].astype(np.float64)
            if len(given) and np.ptp(given) > 1e-6:
                # A rare flag is not blown up, so that regularisation holds it back as it should.
                scale = max(given.std(), 0.25 if ((given == 0) | (given == 1)).all() else 1e-6)
                scaled = replace(draft.input, centre=float(given.mean()), scale=float(scale))
                distinct.setdefault(values.tobytes(), draft._replace(input=scaled))
        inputs = tuple(draft.input for draft in distinct.values())
        X, folds = Encoding(inputs, known)(features), learner_folds(groups, y, self.seed)
        for i, (each, source) in enumerate(distinct.values()):
            if source:
                rates = (source[0].unseen_rates(source[1], folds) - each.centre) / each.scale
                X[:, i] = np.nan_to_num(rates).clip(-INPUT_LIMIT, INPUT_LIMIT)
        return inputs, X


def _to_average(features: Array, y: Array) -> list[Array]:
    """Return what a label's rates are the means of.

    Trees can single out an item only by its rates, so a large log gets several: dropout after a wrong and
    after a right answer, how hard the item is, and how early in a session it comes.
    """
    if len(y) < LARGE_LOG:
        return [y.astype(float)]
    wrong = features[:, F.wrong_streak] > 0
    after = [np.where(side, y, np.nan) for side in (wrong, ~wrong)]
    return [y.astype(float), *after, wrong.astype(float), 1 / features[:, F.position]]


def _rates(name: str, labels: Labels, averaged: Sequence[Array]) -> list[_Draft]:
    tables = [(*labels.rates(shares), shares) for shares in averaged]
    return [_Draft(Input(name, "rate", codes=c, rates=r), (labels, shares)) for c, r, shares in tables]


def _sample(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _SAMPLE)]


def _is_skewed(values: Array) -> bool:
    given = values[~np.isnan(values)].astype(np.float64)
    apart = given - given.mean()
    return bool(abs(given).max() > 4 and abs((apart * apart * apart).mean()) > apart.std() ** 3)
