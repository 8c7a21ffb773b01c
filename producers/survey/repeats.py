"""This module finds the events of a log that an app has been sent already, so that none is counted twice.

It compares the events themselves. So it knows a log in another format or with more rows, and it needs no
record of earlier replays, which a crash could spoil.
"""

from collections.abc import Iterable

import polars as pl

from models.engine.history import learner_of
from models.errors import StopoutError
from models.schema.decode import decode
from models.schema.table import ERASES, IS_ANSWER, SCHEMA, TIME_MS, to_frame
from producers.survey.app import Survey
from producers.survey.sifting import with_fields
from stream.faustfix.records import Record, keys_and_values

_COMPARED = ("type", "event_id", "session_id", "time", "correct", "completed", "outcome", "item_id")
_SESSION = ("learner_id", "session_id")
_CONTENT = pl.struct(
    ERASES, pl.col("outcome").to_physical(), "correct", pl.col("completed").fill_null(False), "item_id"
).hash()
_HAS_ID, _HAS_TIME = pl.col("event_id").is_not_null(), pl.col("time").is_not_null()
# An event with neither an id nor a time is known only by its turn in its session.
_FINGERPRINT = {
    "learner": pl.col("learner_id").hash(),
    "id": pl.when(_HAS_ID).then(pl.struct(*_SESSION, "event_id").hash()),
    "place": pl.when(_HAS_TIME)
    .then(pl.struct(*_SESSION, "time", content=_CONTENT).hash())
    .when(~_HAS_ID)
    .then(pl.struct(_SESSION).hash()),
    "content": _CONTENT,
    "time": TIME_MS,
    "is_answer": IS_ANSWER,
}
_TURN = pl.int_range(pl.len(), dtype=pl.UInt32).over("place").alias("turn")


def _fingerprints(events: pl.DataFrame) -> pl.DataFrame:
    return with_fields(events, *_COMPARED).select(**_FINGERPRINT)


class Repeats:
    def __init__(self, learners: Iterable[str]) -> None:
        self._learners = {learner.encode() for learner in learners}
        self._sent = [_fingerprints(SCHEMA.to_frame())]

    def add_records(self, _partition: int, records: list[Record]) -> None:
        if theirs := [record for record in records if record.key in self._learners]:
            self._sent.append(_fingerprints(to_frame(decode(*keys_and_values(theirs))[0])))

    def among(self, batches: Iterable[pl.DataFrame], found: Survey) -> pl.Series | None:
        """Mark the rows that the app has had. Return None if it knows none of these learners."""
        sent, rows = pl.concat(self._sent), self._rows(found)
        if sent.is_empty() and rows.is_empty():
            return None
        log = pl.concat(map(_fingerprints, batches)).with_columns(_TURN)
        twins = sent.with_columns(_TURN).select("place", "turn", theirs="content")
        answers = sent.group_by("learner").agg(in_topic=pl.col("is_answer").sum())
        # A row that has counted more answers than the topic holds has had some that Kafka has deleted.
        older = rows.join(answers, "learner", "left").filter(
            pl.col("answers") > pl.col("in_topic").fill_null(0)
        )
        log = log.join(twins, ["place", "turn"], "left", maintain_order="left")
        log = log.join(older, "learner", "left", maintain_order="left")

        time = pl.col("time")
        # The workers themselves drop what a backfill has covered.
        is_past = (time <= pl.col("last_time")) & (time > pl.col("history_until"))
        is_repeat = (
            pl.col("theirs").is_not_null() | pl.col("id").is_in(sent["id"].drop_nulls().implode()) | is_past
        )
        log = log.with_columns(is_repeat=is_repeat.fill_null(False))
        if log.select((pl.col("theirs") != pl.col("content")).any()).item():
            raise _refusal("has other answers in some of this log's sessions")
        unmatched = time.is_null() & ~pl.col("is_repeat") & pl.col("answers").is_not_null()
        if any(found.starts.values()) and log.select((unmatched & pl.col("in_topic").is_null()).any()).item():
            raise _refusal("knows some of this log's learners from events that Kafka has deleted")
        return log["is_repeat"]

    def _rows(self, found: Survey) -> pl.DataFrame:
        known = [
            (key.decode(), *learner_of(table.rows[key])[["submissions", "last_time", "history_until"]].item())
            for table in found.tables
            for key in self._learners & table.rows.keys()
        ]
        schema = {"learner": pl.String} | dict.fromkeys(("answers", "last_time", "history_until"), pl.Int64)
        rows = pl.DataFrame(known, schema, orient="row").sort("answers").unique("learner", keep="last")
        return rows.with_columns(pl.col("learner").hash())


def _refusal(cause: str) -> StopoutError:
    return StopoutError(
        f"nothing was sent. The app {cause}, and without times the log cannot show which of its events are "
        "new. Give the events a `time`, or send all of them as one log to a new --app"
    )
