"""This module gives everything that `impact` says as plain data: each trial, its variants and its groups."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from models.evaluation.formats import Json
from models.evaluation.groups import pooled_groups
from models.evaluation.impact.comparison import compare
from models.evaluation.impact.sessions import (
    MEASURES,
    WITHOUT_SET_END,
    known_until,
    latest_revisions,
    with_measures,
)

MOST_GROUPS = 50
# Where fewer of the sessions are completed, finishing is not how they end.
_LEAST_COMPLETED = 0.05


class _Design(NamedTuple):
    """These facts about a whole trial hold for each of its groups too."""

    variants: list[str]
    set_end: bool
    obstacle: str | None
    variant_obstacle: str | None


def impact(
    outcomes: pl.DataFrame,
    since: datetime | None = None,
    until: datetime | None = None,
    groups: Sequence[str] = (),
) -> Json:
    """Describe the latest trial, with the others under `earlier_trials`."""
    sessions = latest_revisions(outcomes)
    end = known_until(sessions)
    if since:
        sessions = sessions.filter(pl.col("time") >= since)
    if until:
        sessions = sessions.filter(pl.col("time") < until)
    live = sessions.filter("live")
    # The median orders the trials, so that a wrong clock cannot.
    salts = live.group_by("trial").agg(pl.col("time").median()).sort("time", "trial")["trial"].to_list()
    *earlier, latest = [
        {"trial": salt} | _trial(with_measures(live.filter(pl.col("trial").eq_missing(salt)), end), groups)
        for salt in salts or [None]
    ]
    return latest | {"earlier_trials": earlier, "replayed": len(sessions) - len(live)}


def _trial(sessions: pl.DataFrame, groups: Sequence[str]) -> Json:
    held, treated = sessions.filter("holdout"), sessions.filter(~pl.col("holdout"))
    variants = sorted(treated["variant"].drop_nulls().unique())
    # If the draw was changed, the arms cover different periods, and the seasons would pass for an effect.
    in_both_arms = _learners_with_several(sessions, "holdout")
    redrawn = treated["variant"].has_nulls() or _learners_with_several(treated, "variant")
    obstacle = "holdout_changed" if in_both_arms else "no_holdout" if len(treated) and not len(held) else None
    set_end = len(sessions) - sessions["dropout"].sum() >= int(_LEAST_COMPLETED * len(sessions))
    design = _Design(variants, set_end, obstacle, obstacle or ("variants_changed" if redrawn else None))
    return {
        "first_session": sessions["time"].min(),
        "last_session": sessions["time"].max(),
        "set_end": set_end,
        **_compared(sessions, design, 1),
        "groups": [_by_group(sessions, design, column) for column in groups],
        "learners_in_both_arms": in_both_arms,
        "first_holdout": held["time"].min(),
        "last_holdout": held["time"].max(),
    }


def _learners_with_several(sessions: pl.DataFrame, column: str) -> int:
    return int((sessions.group_by("learner_id").agg(pl.col(column).n_unique())[column] > 1).sum())


def _by_group(sessions: pl.DataFrame, design: _Design, column: str) -> Json:
    groups = pooled_groups(sessions[column], sessions["learner_id"], MOST_GROUPS)
    found = [label | _compared(sessions[rows], design, len(groups)) for label, rows in groups]
    return {"column": column, "groups": found}


def _compared(sessions: pl.DataFrame, design: _Design, groups: int) -> Json:
    """Compare all treated learners, and then each variant, with the holdout on every measure."""
    held, treated = sessions.filter("holdout"), sessions.filter(~pl.col("holdout"))
    learners = sessions["learner_id"].n_unique()

    def on_each_measure(arm: pl.DataFrame, arms: int, obstacle: str | None) -> Json:
        found = {}
        for name, measure in MEASURES.items():
            # Without a set end no one measure is the one to report, so each counts as a comparison.
            measures = len(WITHOUT_SET_END) if name in WITHOUT_SET_END else 1
            found[name] = each = compare(arm, held, measure, groups * arms * measures, obstacle)
            each["more_learners"] = _more_learners(learners, each.pop("growth_needed"))
            if each["verdict"] == "too_little_data" and not (design.set_end or name in WITHOUT_SET_END):
                each["verdict"] = "no_set_end"
        return found

    variants = {
        name: on_each_measure(treated.filter(variant=name), len(design.variants), design.variant_obstacle)
        for name in design.variants
    }
    return {"learners": learners, **on_each_measure(treated, 1, design.obstacle), "variants": variants}


def _more_learners(learners: int, growth: float | None) -> int | None:
    """Return the learners to add over all arms. It is a rough figure, so it keeps two digits."""
    if growth is None or math.isinf(growth):
        return None
    return int(float(f"{math.ceil(max(growth - 1, 0) * learners):.2g}"))
