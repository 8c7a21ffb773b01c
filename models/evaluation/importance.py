"""This module measures how much AUC the model loses on the test side when one feature is shuffled."""

from collections import defaultdict

import numpy as np

from models.bundle import Bundle
from models.engine.catalog import PHASE_CODES, WIDTH
from models.evaluation.backtest import Backtest
from models.evaluation.formats import Json
from models.evaluation.metrics import number, point
from models.scoring import Scorer

# So many rows are shuffled for each feature, in all folds together. A smaller test side is used repeatedly.
_ROWS = 20_000


def importance(backtest: Backtest) -> list[Json]:
    rng, folds = np.random.default_rng(backtest.settings.seed), len(backtest.bundles)
    losses: dict[str, list[float]] = defaultdict(list)
    for index, bundle in enumerate(backtest.bundles):
        rows = np.resize(rng.permutation(np.flatnonzero(backtest.fold == index)), _ROWS // folds)
        scorer, features, y = Scorer(bundle), backtest.tested.features[rows], backtest.y[rows]
        whole, others = point(y, backtest.predicted.risk[rows])["auc"], rng.permutation(len(rows))
        for name, columns in _columns(bundle).items():
            original = features[:, columns]
            features[:, columns] = original[others]
            losses[name].append(whole - point(y, scorer.risk(features))["auc"])
            features[:, columns] = original
    ranked = sorted(losses, key=lambda name: -np.nansum(losses[name]))
    return [
        {"feature": name, "importance": number(np.nansum(losses[name]) / folds), "folds": len(losses[name])}
        for name in ranked
    ]


def _columns(bundle: Bundle) -> dict[str, list[int]]:
    """Return the columns to shuffle together. All the features of a platform's own field count as one."""
    found = defaultdict(list)
    for name in bundle.model.features:
        column = bundle.catalog.columns[name]
        if column >= WIDTH:
            found[str(bundle.catalog.features[name].needs)].append(column)
        else:
            found[name] = list(range(PHASE_CODES, WIDTH)) if column == PHASE_CODES else [column]
    return found
