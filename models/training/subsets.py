"""The choice between GA-CFS's best subsets and all inputs, by validation error (that paper's equation 7)."""

import numpy as np
from xgboost import XGBClassifier

from models.training.fitting import FOLDS, Array, Progress, Rows, fitted, in_parallel, learner_folds
from models.training.selection import BEST_SUBSETS, GeneticSelector

ALL = "all inputs"
_JUDGE = XGBClassifier(
    n_estimators=40, learning_rate=0.12, max_depth=3, min_child_weight=10, reg_lambda=30, max_bin=32, n_jobs=1
)
_MOST_ROWS = 50_000


def choose(
    rows: Rows, seed: int, jobs: int | None, progress: Progress
) -> tuple[str, Array, dict[str, float]]:
    """The winner's name and columns, and each candidate's mean squared error on held-out learners.

    The GA runs again inside each fold, or its subsets would be judged on rows that they were chosen on.
    """
    folds = learner_folds(rows.groups, rows.y, seed)
    # A plain sample of a large log could miss a rare outcome. A small log has no rows to spare.
    balance = len(rows.y) > _MOST_ROWS
    splits = [
        (
            rows.sample(folds != fold, balance, (seed, fold), _MOST_ROWS),
            rows.sample(folds == fold, balance, (seed, fold), _MOST_ROWS),
        )
        for fold in range(FOLDS)
    ]
    tasks = [(*split, seed) for split in splits]
    errors = np.array(list(in_parallel(_errors, tasks, jobs, "Selecting features", progress)))
    candidates = _candidates(rows.sample(folds >= 0, balance, (seed,), _MOST_ROWS), seed)
    names = [ALL] + [f"GA-CFS subset {rank}" for rank in range(1, len(candidates))]
    # The stack gets more out of a weak input than this small judge, so a subset must be clearly better.
    gains = errors[:, :1] - errors
    best = int((gains.mean(axis=0) - 2 * gains.std(axis=0, ddof=1) / FOLDS**0.5).argmax())
    return names[best], candidates[best], dict(zip(names, errors.mean(axis=0).round(6).tolist(), strict=True))


def _candidates(rows: Rows, seed: int) -> list[Array]:
    selector = GeneticSelector(random_state=seed).fit(rows.X, rows.y)
    # One or two inputs can give fewer subsets, and every fold must judge as many.
    subsets = (selector.subsets_ * BEST_SUBSETS)[:BEST_SUBSETS]
    return [np.ones(rows.X.shape[1], bool), *subsets]


def _errors(training: Rows, check: Rows, seed: int) -> list[float]:
    errors = []
    for columns in _candidates(training, seed):
        judge = fitted(_JUDGE, training._replace(X=training.X[:, columns]), seed)
        risks = judge.predict_proba(check.X[:, columns])[:, 1]
        errors.append(float(np.average((risks - check.y) ** 2, weights=check.weights)))
    return errors
