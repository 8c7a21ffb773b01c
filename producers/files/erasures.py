"""This module applies the erasures in a log to everything before them, in whichever of its files."""

import polars as pl

from models.engine.erasure import ALIAS_PREFIX, alias
from models.schema.events import DISORDER_MS
from models.schema.table import ERASES, SCHEMA, TIME_MS
from producers.files.overlap import EXPORT

_LEARNER_IN_FILE = (EXPORT, "learner_id")


def dated(events: pl.DataFrame) -> pl.DataFrame:
    """Give each erasure without a time that of its place, so that a replay means the same as the file."""
    undated = ERASES & TIME_MS.is_null()
    if not events.select(undated.any()).item() or not events["time"].count():
        return events
    so_far = TIME_MS.cum_max().forward_fill()
    before = so_far.over(_LEARNER_IN_FILE)
    after = TIME_MS.backward_fill().over(_LEARNER_IN_FILE)
    # In a file in order of time, the erasure also covers what other files have up to its place.
    place = pl.coalesce(so_far.over(EXPORT), TIME_MS.min().over(EXPORT) - 1, TIME_MS.max())
    place = pl.max_horizontal(before, pl.min_horizontal(place, after - 1))
    # Where a learner's rows are shuffled, the erasure's place among them means nothing.
    is_shuffled = (so_far - DISORDER_MS > TIME_MS).any().over(_LEARNER_IN_FILE) | (after < before)
    time = (
        pl.when(is_shuffled).then(TIME_MS.max().over(_LEARNER_IN_FILE)).otherwise(place).cast(SCHEMA["time"])
    )
    return events.with_columns(time=pl.when(undated).then(time).otherwise("time"))


def erased(events: pl.DataFrame) -> pl.Series | None:
    """Tell which rows an erasure covers, or return None if the log has none. Erasures themselves stay."""
    if not events.select(ERASES.any()).item():
        return None
    rows = events.select(
        pl.col("learner_id").cast(pl.String), EXPORT, erases=ERASES, time=TIME_MS
    ).with_row_index("row")
    if rows.filter("erases")["learner_id"].str.starts_with(ALIAS_PREFIX).any():
        names = rows["learner_id"].unique()
        aliases = [alias(name.encode()) for name in names]
        rows = rows.with_columns(pl.col("learner_id").replace_strict(names, aliases))
    erases, time, row = pl.col("erases"), pl.col("time"), pl.col("row")
    until = time.filter(erases).max().over("learner_id")
    # A row without a time is as old as its place in its file. If that does not settle it, it goes.
    last = row.filter(erases).max().over(_LEARNER_IN_FILE)
    by_place = pl.coalesce(
        row < last, time.forward_fill().over(_LEARNER_IN_FILE) <= until, erases.any().over("learner_id")
    )
    return rows.select(~erases & pl.coalesce(time <= until, by_place)).to_series()
