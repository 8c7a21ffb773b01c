"""This module mends the files in which a join has put the result of each attempt on all of its answers."""

import polars as pl

from models.schema.table import IS_ANSWER, SCHEMA
from producers.files.overlap import EXPORT

_SESSION = ("learner_id", "session_id")
_SAMPLE = 100_000
_completed, _outcome = pl.col("completed"), pl.col("outcome")
_is_last = IS_ANSWER & pl.struct(*_SESSION, IS_ANSWER).is_last_distinct()


def repeating_completed(events: pl.DataFrame) -> list[int]:
    """Return the exports in which most completed sessions say so from their first answer on."""
    # The rows of an export lie together, and its first ones are enough to tell.
    sizes = events[EXPORT].rle().struct.field("len")
    starts = sizes.cum_sum() - sizes
    heads = [events.slice(start, min(size, _SAMPLE)) for start, size in zip(starts, sizes, strict=True)]
    sessions = (
        pl.concat(heads or [events])
        .lazy()
        .filter(IS_ANSWER, pl.col("session_id").is_not_null())
        .filter(pl.col("event_id").is_null() | pl.struct(*_SESSION, "event_id").is_first_distinct())
        .group_by(EXPORT, *_SESSION)
        .agg(pl.len(), marks=_completed.sum())
        .filter(pl.col("marks") > 0, pl.col("len") > 1)
    )
    # One task that was solved twice at the first try looks the same, so it takes more than that.
    is_full = pl.col("marks") == pl.col("len")
    exports = sessions.group_by(EXPORT).agg(share=is_full.mean(), rows=pl.col("len").filter(is_full).sum())
    mostly = exports.filter(pl.col("share") > 0.5).collect()
    return mostly[EXPORT].to_list() if mostly["rows"].sum() > 2 else []


def may_repeat_completed(events: pl.DataFrame) -> bool:
    """Tell whether a log looks the same way, but has no session ids to mend it by."""
    if events["session_id"].count():
        return False
    follows = (
        events.head(_SAMPLE).select(_completed.shift().over("learner_id").filter(_completed)).to_series()
    )
    return bool(follows.sum() > max(len(follows) / 2, 1))


def completed_last(ordered: pl.DataFrame, exports: list[int]) -> pl.DataFrame:
    """Leave `completed` on the last answer of each session only."""
    # The last answer may be there twice, and then the engine takes the first copy.
    last_id = pl.col("event_id").filter(IS_ANSWER).last().over(_SESSION)
    keeps = _is_last | (pl.col("event_id") == last_id).fill_null(False) | pl.col("session_id").is_null()
    return ordered.with_columns(_completed & (keeps | ~pl.col(EXPORT).is_in(exports)))


def with_outcome_on_answers(events: pl.DataFrame) -> list[int]:
    """Return the exports that have `outcome` on answers, where the engine ignores it, and no other end."""
    if not events["outcome"].count():
        return []
    has_end = (_completed | pl.col("type").eq_missing("session_end")).any()
    exports = events.group_by(EXPORT).agg(found=(IS_ANSWER & _outcome.is_not_null()).any() & ~has_end)
    return exports.filter("found")[EXPORT].to_list()


def ended_by_outcome(ordered: pl.DataFrame, exports: list[int]) -> pl.DataFrame:
    """Close each session as the `outcome` of its last answer says."""
    is_mended = pl.col(EXPORT).is_in(exports)
    # Without a session id there is no telling attempts apart, so an outcome ends one where it changes.
    changes = _outcome.ne_missing(_outcome.shift(-1).over(_SESSION)) & pl.col("session_id").is_null()
    closing = pl.when(is_mended & (_is_last | changes)).then(_outcome)
    rows = ordered.with_row_index(" place").with_columns(
        outcome=pl.when(is_mended).then(closing).otherwise(_outcome),
        completed=pl.when(is_mended).then(closing.eq_missing("completed")).otherwise(_completed),
    )
    ends = rows.filter(is_mended, _outcome == "abandoned").select(
        " place", EXPORT, *_SESSION, "time", "outcome", type=pl.lit("session_end", SCHEMA["type"])
    )
    rows = rows.with_columns(pl.when(~is_mended).then(_outcome))
    return pl.concat([rows, ends], how="diagonal").sort(" place", maintain_order=True).drop(" place")
