"""This module counts each event once where the files of a log overlap."""

import polars as pl

from models.schema.table import IS_ANSWER
from producers.mapping.block import mask

# This column is no field. It holds the number of the export that a row came from.
EXPORT = " export"
_export, _id = pl.col(EXPORT), pl.col("event_id")


def repeated(events: pl.DataFrame) -> pl.Series:
    """Tell which rows repeat an event that another export has as well.

    Identical rows within one export are separate events, so the nth can repeat only the nth elsewhere.
    Rows with different ids are different events, but an id may be missing on either side.
    """
    # Only what every export says about its answers can tell them apart.
    has_values = (
        events.filter(IS_ANSWER).group_by(EXPORT).agg(pl.col("item_id", "session_id", "time").count() > 0)
    )
    shared = [name for name in ("item_id", "session_id", "time") if has_values[name].all()]
    content = pl.struct(
        "learner_id",
        *shared,
        pl.col("type").fill_null("submission"),
        pl.when(IS_ANSWER).then("correct"),
        pl.when(~IS_ANSWER).then("outcome"),
    )
    rows = events.select(EXPORT, "event_id", content=content.hash()).with_row_index("row")
    rows = rows.filter(pl.col("content").is_duplicated())
    same_id = _id.is_not_null() & (_export > _export.min().over("content", "event_id"))
    again = rows.filter(same_id)["row"]
    # Those with ids are numbered across the exports, since by now each is there only once.
    rows = rows.filter(~same_id).with_columns(
        nth=pl.int_range(pl.len()).over("content", pl.when(_id.is_null()).then(_export)),
    )
    is_first = _export == _export.min().over("content", "nth")
    has_twin = _id.is_not_null().any().over("content", "nth")
    # An export may have ids on some rows only, and those do not stand for its other rows.
    is_own = _export == _export.filter(_id.is_not_null()).min().over("content", "nth")
    again.append(rows.filter(_id.is_null() & (~is_first | has_twin) & ~is_own.fill_null(False))["row"])
    return mask(len(events), again)
