"""What the engine makes of a whole log: its counts, its outcomes, and the learners' rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from models.engine.columns import ERASE, SUBMISSION
from models.engine.engine import NO_ALERTS, Notices
from models.engine.history import as_history
from models.engine.notices import ABANDONED
from models.engine.step import RESENT, Rules
from models.schema.events import IDLE_MS
from models.schema.fields import Field
from models.scoring.run import Run

SITTING = ("id_seed", "sitting")


@dataclass
class Counts:
    events: int = 0
    submissions: int = 0
    learners: int = 0
    sessions: int = 0
    dropouts: int = 0
    open: int = 0
    duplicates: int = 0


def count(batches: Iterable[pl.DataFrame], now_ms: int, idle_ms: int = IDLE_MS) -> Counts:
    """Count what a log holds. `events` and `submissions` leave out the `duplicates`."""
    run = Run(Rules(idle_ms, 0.0, NO_ALERTS), now_ms)
    counts = Counts()
    closed = []
    learners: set[bytes] = set()
    for _, events, result in run.over(batches, features=False):
        fresh = result.steps.status != RESENT
        counts.events += int(fresh.sum())
        counts.duplicates += int((~fresh).sum())
        counts.submissions += int((fresh & (events.kind == SUBMISSION)).sum())
        active = np.bincount(events.learner[events.kind != ERASE]).nonzero()[0]
        learners.update(map(result.notices.learners.__getitem__, active.tolist()))
        closed.append(outcome_table(result.notices))
    if closed:
        sittings, counts.open = settle(run, closed)
        counts.sessions = len(sittings) + counts.open
        counts.dropouts = int(sittings["dropout"].sum())
    counts.learners = len(learners)
    return counts


def outcome_table(notices: Notices) -> pl.DataFrame:
    closed = notices.outcomes
    columns = {
        name: closed[name].copy() for name in (*SITTING, "position", "started_at", "last_time", "closed_by")
    }
    return pl.DataFrame(columns | {"dropout": closed["cause"] == ABANDONED}).rename({"position": "length"})


def latest(outcome_tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Return each sitting's last outcome."""
    return pl.concat(outcome_tables).unique(SITTING, keep="last", maintain_order=True)


def settle(run: Run, outcome_tables: list[pl.DataFrame]) -> tuple[pl.DataFrame, int]:
    """End the log. Return the last outcome of each sitting that is over, and how many are still open."""
    closed = latest([*outcome_tables, *map(outcome_table, run.finish())])
    still_open = latest([closed.clear(), *map(outcome_table, run.finish(everything=True))])
    # An open sitting has an outcome already if it had closed before a late event opened it again.
    return closed.join(still_open, on=SITTING, how="anti", maintain_order="left"), len(still_open)


def history_rows(
    batches: Iterable[pl.DataFrame], now_ms: int, idle_ms: int = IDLE_MS, own_fields: tuple[Field, ...] = ()
) -> dict[bytes, bytes]:
    """Return the rows, and what erasures left, for a worker to go on from.

    The sessions that the log leaves open count as published, so a worker says nothing of them unless they go
    on.
    """
    run = Run(Rules(idle_ms, 0.0, NO_ALERTS), now_ms, own_fields)
    for _ in run.over(batches, features=False):
        pass
    for _ in run.finish(everything=True):
        pass
    return {learner: as_history(stored, now_ms) for learner, stored in run.rows.items()}
