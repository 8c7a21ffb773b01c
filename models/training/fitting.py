"""What every step of training shares: folds by learner, under-sampling, and jobs on all cores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from models.bundle.parts import ODDS_LIMIT

Array = NDArray[Any]
Estimator = Any
Progress = Callable[[str, float], None]

FOLDS = 5
# From so many rows on, a log can teach bolder models.
LARGE_LOG = 30_000
# Under-sampling leaves the commoner outcome at most so many times the rows of the rarer.
MOST_IMBALANCE = 3
# Each process holds a copy of one job's rows, so more would cost memory and gain little.
MAX_JOBS = 8


def quiet(step: str, share: float) -> None:
    """Report progress to nobody."""


def on_one_thread[Function: Callable[..., Any]](function: Function) -> Function:
    """Keep the numerical libraries to one thread, so that results do not depend on the number of cores."""
    return cast(Function, threadpool_limits.wrap(limits=1)(function))


def part(progress: Progress, start: float, end: float) -> Progress:
    return lambda step, share: progress(step, start + share * (end - start))


def learner_folds(groups: Array, y: Array, seed: int, count: int = FOLDS) -> Array:
    """Give each row a fold. A learner is in one only, and those with either outcome are dealt out evenly."""
    _, learner = np.unique(groups, return_inverse=True)
    rows, dropouts = np.bincount(learner), np.bincount(learner, y)
    kind = (dropouts > 0).astype(int) + (dropouts == rows)
    folds = np.empty(len(rows), np.int64)
    folds[np.lexsort((np.random.default_rng(seed).random(len(rows)), kind))] = np.arange(len(rows)) % count
    return folds[learner]


def fold_count(rows: int) -> int:
    """A large log needs fewer folds, since half of it already teaches nearly all that the whole does."""
    return 4 if rows < 10_000 else 3 if rows < 50_000 else 2


def under_sample(y: Array, seed: int | Sequence[int], most: int | None = None, imbalance: int = 1) -> Array:
    """Draw at most `most` rows, of which one class has at most `imbalance` times as many as the other."""
    rng = np.random.default_rng(seed)
    classes = np.flatnonzero(y), np.flatnonzero(y == 0)
    most = most or len(y)
    rarer = min(*map(len, classes), most // 2)
    limit = min(rarer * imbalance, most - rarer)
    drawn = [rng.choice(rows, min(len(rows), limit), replace=False, shuffle=False) for rows in classes]
    return np.sort(np.concatenate(drawn))


def log_odds(probabilities: Array) -> Array:
    p = np.clip(probabilities.astype(np.float64), 1e-9, 1 - 1e-9)
    return np.clip(np.log(p / (1 - p)), -ODDS_LIMIT, ODDS_LIMIT)


class Rows(NamedTuple):
    X: Array
    y: Array
    groups: Array
    weights: Array

    @classmethod
    def of(cls, X: Array, y: Array, groups: Array | None = None, weights: Array | None = None) -> Rows:
        """Without groups each row is a learner of its own, which is how the papers split."""
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights)
        return cls(np.asarray(X), np.asarray(y).astype(np.int8), groups, weights)

    def take(self, rows: Array) -> Rows:
        return Rows(*(column[rows] for column in self))

    def sample(self, among: Array, seed: Sequence[int], most: int) -> Rows:
        """Draw at most `most` of the rows that `among` marks."""
        rows = np.flatnonzero(among)
        if len(rows) > most:
            rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
        return self.take(rows)

    def balanced(self, among: Array, seed: Sequence[int], most: int) -> Rows:
        """Under-sample the rows that `among` marks, and let weights make up the rest of even odds."""
        rows = np.flatnonzero(among)
        drawn = self.take(rows[under_sample(self.y[rows], seed, most, MOST_IMBALANCE)])
        return drawn._replace(weights=drawn.weights / np.bincount(drawn.y, drawn.weights)[drawn.y])


def fitted(estimator: Estimator, rows: Rows, seed: int, **parameters: Any) -> Estimator:
    """Fit a copy, which is given the seed, the weights and the learners if it takes them."""
    estimator = clone(estimator).set_params(**parameters)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    extras = {"groups": rows.groups}
    if np.ptp(rows.weights):
        extras["sample_weight"] = rows.weights / rows.weights.mean()
    return estimator.fit(
        rows.X, rows.y, **{k: v for k, v in extras.items() if has_fit_parameter(estimator, k)}
    )


def in_parallel[Result](
    work: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    jobs: int | None,
    step: str,
    progress: Progress,
    threads: bool = False,
) -> Iterator[Result]:
    """Run each task on one core, so that results do not depend on how many there are.

    `threads` spare the start of processes, and suit work that spends its time in compiled code.
    """
    jobs = jobs or min(joblib.cpu_count(), MAX_JOBS)
    progress(step, 0.0)
    backend = {"backend": "threading"} if threads else {"backend": "loky", "inner_max_num_threads": 1}
    with joblib.parallel_config(**backend):
        results = joblib.Parallel(jobs, return_as="generator", batch_size=1, max_nbytes="8M")(
            joblib.delayed(work)(*task) for task in tasks
        )
        for done, result in enumerate(results, 1):
            progress(step, done / len(tasks))
            yield result
