"""A split says what to train on and what to test on: other learners, or later days."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from models.errors import StopoutError
from models.training.examples import Examples, examples
from models.training.fitting import Array, learner_folds

FOLDS = 4
# Once so many submissions are tested, another fold would cost more time than it takes away noise.
ENOUGH = 40_000
EARLIER_SHARE = 0.75
# Once so many events in a row lie mostly after the cut, they are no strays.
_MOST_UNDECIDED = 10_000


class Split(NamedTuple):
    source: Examples
    training: Array  # marks rows of `source`
    test: Array  # marks rows of the whole log's examples


def by_learner(found: Examples, horizon: int | None, seed: int) -> list[Split]:
    """Return the first folds of learners, as many as it takes to test ENOUGH submissions."""
    folds = _folds(found, horizon, seed, FOLDS)
    tested = np.cumsum([fold.test.sum() for fold in folds])
    return folds[: tested.searchsorted(ENOUGH) + 1]


def covering(found: Examples, horizon: int | None, seed: int) -> list[Split]:
    """Return folds that test every learner. Of a large log, half is plenty for a baseline to train on."""
    return _folds(found, horizon, seed, FOLDS if len(found) < 2 * ENOUGH else 2)


def _folds(found: Examples, horizon: int | None, seed: int, count: int) -> list[Split]:
    folds = learner_folds(found.learner, found.targets(horizon), seed, count)
    return [Split(found, folds != fold, folds == fold) for fold in range(count)]


def midnight(found: Examples) -> datetime:
    """Return the midnight (UTC) that comes nearest to having three quarters of the sessions before it."""
    days = found.about.group_by("session").agg(day=pl.col("time").min().dt.truncate("1d")).drop_nulls()
    counts = days.group_by("day").len().sort("day")
    if len(counts) < 2:
        lack = "all its sessions start on one day" if len(counts) else "it has no times"
        raise StopoutError(f"--split time cannot cut this log: {lack}. Use --split learner.")
    before = counts["len"].cum_sum().to_numpy()[:-1] / len(days)
    cut: datetime = counts["day"][int(abs(before - EARLIER_SHARE).argmin()) + 1]
    return cut


def by_time(found: Examples, batches: Iterable[pl.DataFrame], cut: datetime) -> Split:
    """Train on what was known at the cut, and test on the sessions that start after it.

    The engine runs again on the earlier events alone, so the cut is treated like the end of a log.
    """
    earlier = examples(
        _before(batches, cut), int(cut.timestamp() * 1000), found.idle_ms, (), found.own_fields
    )
    later = found.about.select((pl.col("time").min().over("session") >= cut).fill_null(False))
    return Split(earlier, np.ones(len(earlier), bool), later.to_series().to_numpy())


def _before(batches: Iterable[pl.DataFrame], cut: datetime) -> Iterator[pl.DataFrame]:
    """Yield the log up to the cut. An event without a time, or with a stray one, stays with its neighbours.

    All other events come in the order of their times. So the cut lies where the earlier events so far
    outnumber the later ones most.
    """
    undecided = pl.DataFrame()
    for batch in batches:
        rows = pl.concat([undecided, batch])
        later = rows["time"] >= cut
        votes = (1 - 2 * later.cast(pl.Int64)).fill_null(0).to_numpy()
        peak = int(np.append(0, votes.cumsum()).argmax())
        past_peak = later[peak:].arg_true()
        end = peak + past_peak[0] if len(past_peak) else len(rows)
        if end:
            yield rows[:end]
        undecided = rows[end:]
        if len(undecided) > _MOST_UNDECIDED:
            return
