"""This module finds the order in which a log's events happened."""

import polars as pl

from models.schema.events import DISORDER_MS, IDLE_MS
from models.schema.table import ERASES
from producers.files.overlap import EXPORT

_time, _row = pl.col("time"), pl.col("row")
_SESSION = ("learner_id", "session_id")


def processing_order(events: pl.DataFrame) -> pl.Series | None:
    """Return the rows by time, or None if they are in order already. Ties keep the order of the file."""
    if events["time"].null_count() == len(events):
        return None
    rows = events.select(
        # Categories compare and join by their codes.
        *(pl.col(name).to_physical() for name in _SESSION),
        _time.dt.epoch("ms"),
        EXPORT,
        timed=_time.is_not_null(),
        ends=pl.col("type").eq_missing("session_end"),
        erases=ERASES,
        completes=pl.col("completed").fill_null(False),
    ).with_row_index("source")
    if _is_newest_first(rows):
        rows = rows.reverse()
    rows = rows.with_row_index("row")
    if rows["time"].has_nulls():
        rows = _placed(rows)
    if not rows["time"].is_sorted():
        rows = _strays_in_place(rows, events["event_id"]).sort("time", maintain_order=True)
    order = _closing_last(rows.drop("row").with_row_index("row"))
    return None if order.is_sorted() else order


def _is_newest_first(rows: pl.DataFrame) -> bool:
    """Tell whether each learner's times only ever fall, as in a file that was written from its end."""
    timed = rows.select("learner_id", "time").drop_nulls()
    if timed["time"].is_sorted():
        return False
    step = _time.diff().over("learner_id")
    # The first rows settle nearly every file, at a small part of the cost.
    if timed.head(10_000).select((step > 0).any()).item():
        return False
    steps = timed.select(step).to_series()
    return bool((steps < 0).any() and not (steps > 0).any())


def _strays_in_place(rows: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """Keep the rows of a learner who has a stray time in the file's order, if that is the order of arrival.

    The engine takes a jump back when the next event goes on with the old clock. It can do so only if it meets
    the row where a worker did.
    """
    learner = (EXPORT, "learner_id")
    own = rows.select("row", "source", "time", *_SESSION, EXPORT).sort(learner, maintain_order=True)

    def neighbour(name: str, step: int) -> pl.Expr:
        is_same = (pl.col(key) == pl.col(key).shift(step) for key in learner)
        return pl.when(*is_same).then(pl.col(name).shift(step))

    before, after, next_but_one = (neighbour("time", step) for step in (1, -1, -2))
    if not own.select((_time - after > IDLE_MS).any()).item():
        return rows
    # An event that was sent again is old by its nature, and no sign of a shuffled file.
    firsts = own.with_columns(id=ids.gather(own["source"])).filter(
        pl.col("id").is_null() | pl.struct(*learner, "id").is_first_distinct()
    )
    # Where the time falls, either this row is a stray or the next, and a stray lies beside its own session.
    session = pl.col("session_id")
    goes_on = [session.shift(step).eq_missing(session.shift(step - 1)) for step in (1, 0, -1)]
    is_ahead = (before - after <= DISORDER_MS).fill_null(True) & (goes_on[0] | goes_on[1])
    next_is_behind = (_time - next_but_one <= DISORDER_MS).fill_null(True) & (goes_on[1] | goes_on[2])
    setbacks = firsts.with_columns(
        following=pl.col("row").shift(-1), stray=(_time - after > IDLE_MS) & (is_ahead | next_is_behind)
    ).filter(_time - after > DISORDER_MS)
    strays, others = setbacks.filter("stray"), setbacks.filter(~pl.col("stray"))
    if len(others) >= max(len(strays) / 4, len(rows) / 1000):
        return rows
    kept = own.join(
        strays.join(others, on=learner, how="anti"), on=learner, how="semi", maintain_order="left"
    )
    doubted = pl.concat([strays["row"], strays["following"]]).implode()
    trusted = pl.when(~_row.is_in(doubted)).then(_time).forward_fill().backward_fill().fill_null(_time.min())
    times = kept.select(trusted.cum_max().over(learner)).to_series()
    return rows.with_columns(time=rows["time"].clone().scatter(kept["row"], times))


def _placed(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort a row without a time right behind the rows that it follows."""
    untimed = _time.is_null()
    # Only the learners who have such a row need the slow look at each session.
    concerned = rows.filter(pl.col("learner_id").is_in(pl.col("learner_id").filter(untimed).implode()))
    so_far = _time.cum_max().forward_fill()
    in_order = (_time >= so_far).all()
    placed = concerned.with_columns(
        before=so_far.over(_SESSION),
        after=_time.backward_fill().over(_SESSION),
        last=_time.max().over(_SESSION),
        tidy=in_order.over(_SESSION),
        learner=pl.when(in_order).then(so_far).otherwise(_time.max()).over("learner_id"),
    ).filter(untimed)
    own = (
        pl.when(pl.col("ends") | pl.col("completes"))
        .then(pl.coalesce(pl.when("tidy").then("before"), "last", "learner"))
        .otherwise(pl.coalesce("before", "after", "learner"))
    )
    times = rows["time"].clone().scatter(placed["row"], placed.select(own).to_series())
    # What is left comes before all of its learner's timed rows.
    return rows.with_columns(time=times.fill_null(times.min()))


def _closing_last(rows: pl.DataFrame) -> pl.Series:
    """Among a session's rows of one moment, the one that closes it goes last.

    Clocks count in seconds, and whatever sorted the file may have swapped ties. The row after the closing
    one would be taken for a new sitting, and that for a dropout.
    """
    moment = (*_SESSION, "time")
    closes = pl.col("ends") | pl.col("completes")
    closers = rows.filter(closes & (_time == _time.shift(-1))).select(*moment, "row", "ends")
    answers = rows.lazy().filter("timed", ~closes, ~pl.col("erases")).select(*moment, last="row")
    last = answers.join(closers.lazy(), on=moment, how="semi").group_by(moment).agg(pl.col("last").max())
    moved = closers.join(last.collect(), on=moment).filter(pl.col("last") > _row)
    if moved.is_empty():
        return rows["source"]
    place = (rows["row"].cast(pl.Int64) * 3).scatter(
        moved["row"], moved["last"].cast(pl.Int64) * 3 + 1 + moved["ends"]
    )
    return rows.select(pl.col("source").sort_by(place, maintain_order=True)).to_series()
