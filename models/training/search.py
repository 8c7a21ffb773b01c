"""Grid search by cross-validation, which also yields the winner's out-of-fold probabilities."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from models.training.ensembles import Ensemble
from models.training.fitting import FOLDS, Array, Estimator, Rows, fitted, fold_count, learner_folds
from models.training.grids import Grid

# A fit that serves only to judge a candidate sees at most so many rows, and so does its AUC.
FOLD_ROWS, JUDGED_ROWS = 100_000, 30_000
# An ensemble is fitted once, and judged after each of so many equal parts of its trees.
STAGES = 3


class Found(NamedTuple):
    parameters: dict[str, Any]
    unseen: Array  # each row's probability of dropout, from a fit that did not see its learner


def tuned(grid: Grid, rows: Rows, seed: int, place: int = 0) -> tuple[Estimator, Found]:
    """Search the grid, and fit the winner on all learners. Grids in any `place` get the same folds."""
    folds = learner_folds(rows.groups, rows.y, seed, fold_count(len(rows.y)))
    seed += 1000 * place
    found = climb(grid, rows, folds, seed)
    everyone = rows.balanced(folds >= 0, (seed,), grid.most_rows)
    return fitted(grid.estimator, everyone, seed, **found.parameters), found


def climb(grid: Grid, rows: Rows, folds: Array, seed: int) -> Found:
    """Go through the candidates until one fails to beat the one before it clearly.

    On a small log the best of many is mostly the luckiest, so a lead must be about a standard error. A
    candidate that lacks it on the first fold is not fitted on the others.
    """
    first, *others = grid.candidates[bisect(grid.outgrown, len(rows.y)) :]
    *_, stages = _fold_by_fold(grid, first, rows, folds, seed)
    best = _best(stages, rows, folds >= 0)
    lead = len(rows.y) ** -0.5
    for candidate in others:
        for fold, stages in enumerate(_fold_by_fold(grid, candidate, rows, folds, seed)):
            so_far = folds <= fold
            rival = _best(stages, rows, so_far)
            if _auc(rival, rows, so_far) < _auc(best, rows, so_far) + lead:
                return best
        best = rival
    return best


def exhaustive(grid: Grid, rows: Rows, seed: int, most_rows: int) -> dict[str, Any]:
    """Find the parameters with the best mean AUC in five folds, trying all of them, as the papers do."""
    if len(grid.candidates) == 1 and not isinstance(grid.estimator, Ensemble):
        return grid.candidates[0]
    folds, parameters, aucs = learner_folds(rows.groups, rows.y, seed), [], []
    splits = [
        [rows.sample(side, (seed, f), most_rows) for side in (folds != f, folds == f)] for f in range(FOLDS)
    ]
    for candidate in grid.candidates:
        by_fold = []
        for training, check in splits:
            stages = _stages(fitted(grid.estimator, training, seed, **candidate), candidate, check.X)
            by_fold.append([_auc(stage, check, check.y >= 0) for stage in stages])
        parameters += [stage.parameters for stage in stages]
        aucs += np.mean(by_fold, axis=0).tolist()
    return parameters[np.argmax(aucs)]


def _fold_by_fold(
    grid: Grid, candidate: dict[str, Any], rows: Rows, folds: Array, seed: int
) -> Iterator[list[Found]]:
    """Yield the candidate's stages after each fold, with the probabilities of the folds so far."""
    unseen = np.zeros((STAGES, len(rows.y)))
    for fold in range(folds.max() + 1):
        held = folds == fold
        training = rows.balanced(~held, (seed, fold), min(grid.most_rows, FOLD_ROWS))
        stages = _stages(fitted(grid.estimator, training, seed + fold, **candidate), candidate, rows.X[held])
        unseen[: len(stages), held] = [stage.unseen for stage in stages]
        yield [Found(stage.parameters, all_rows) for stage, all_rows in zip(stages, unseen, strict=False)]


def _stages(estimator: Estimator, candidate: dict[str, Any], X: Array) -> list[Found]:
    if not isinstance(estimator, Ensemble):
        return [Found(candidate, estimator.predict_proba(X)[:, 1])]
    sizes = sorted({-(-estimator.n_estimators * part // STAGES) for part in range(1, STAGES + 1)})
    staged = zip(sizes, estimator.staged(X, sizes), strict=True)
    return [Found(candidate | {"n_estimators": size}, probabilities) for size, probabilities in staged]


def _best(stages: list[Found], rows: Rows, among: Array) -> Found:
    return max(stages, key=lambda stage: _auc(stage, rows, among)) if len(stages) > 1 else stages[0]


def _auc(found: Found, rows: Rows, among: Array) -> float:
    judged = np.flatnonzero(among)[:: among.sum() // JUDGED_ROWS + 1]
    y = rows.y[judged]
    if not np.ptp(y):
        return 0.5
    return float(roc_auc_score(y, found.unseen[judged], sample_weight=rows.weights[judged]))
