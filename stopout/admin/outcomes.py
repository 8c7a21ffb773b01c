"""This module reads outcome messages into a table, from their topic or from a file of JSON Lines."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import polars as pl

from models.errors import StopoutError
from models.evaluation.impact.sessions import SCHEMA
from stream.kafka.broker import Broker
from stream.kafka.reading import everything

_LINES_AT_ONCE = 50_000
# An outcome without `live` counts as replayed if it was written so long after its time.
# The limit is the same for both outcomes, and far above the wait for an abandoned session's.
_REPLAYED_AFTER = timedelta(days=1)

_Moment = Annotated[datetime, msgspec.Meta(tz=True)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class _Outcome(msgspec.Struct, gc=False):
    """A comparison needs only these fields of an outcome, and a file may leave out those with a default."""

    sitting_id: str
    revision: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    learner_id: str
    outcome: Literal["completed", "abandoned"]
    alerted: bool
    arm: Literal["treatment", "holdout"]
    time: _Moment | None = None
    started_at: _Moment | None = None
    submissions: _Count | None = None
    alerted_at: _Count | None = None
    variant: str | None = None
    trial: str | None = None
    live: bool | None = None
    context: dict[str, str | None] | None = None


_decode = msgspec.json.Decoder(_Outcome).decode


def from_file(path: Path, context_keys: Sequence[str] = ()) -> pl.DataFrame:
    frames = [_frame([], context_keys)]
    with path.open(encoding="utf-8-sig") as file:
        try:
            for piece in batched(enumerate(file, 1), _LINES_AT_ONCE, strict=False):
                outcomes = [_line(path, *each) for each in piece if not each[1].isspace()]
                frames.append(_frame(outcomes, context_keys))
        except UnicodeDecodeError:
            raise StopoutError(f"{path} is not UTF-8 text. Save the outcomes as plain JSON Lines.") from None
    return pl.concat(frames)


def _line(path: Path, number: int, line: str) -> _Outcome:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise StopoutError(f"{path}, line {number}, is not an outcome: {str(error)[:200]}") from None


async def from_topic(
    broker: Broker, topic: str, context_keys: Sequence[str] = ()
) -> tuple[pl.DataFrame, int]:
    """Return the outcomes and the number of other records. An outcome without a time gets its record's."""
    frames, strays = [_frame([], context_keys)], 0
    async for _, records in everything(broker, topic):
        outcomes = []
        for record in records:
            try:
                outcome = _decode(record.value or b"")
            except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
                strays += 1
                continue
            written = datetime.fromtimestamp(record.timestamp / 1000, UTC)
            outcome.time = outcome.time or written
            if outcome.live is None:
                outcome.live = written - outcome.time < _REPLAYED_AFTER
            outcomes.append(outcome)
        frames.append(_frame(outcomes, context_keys))
    return pl.concat(frames), strays


def _frame(outcomes: Sequence[_Outcome], context_keys: Sequence[str]) -> pl.DataFrame:
    columns: dict[str, Sequence[object]] = {
        "started_at": [_milliseconds(each.started_at) for each in outcomes],
        "time": [_milliseconds(each.time) for each in outcomes],
        "dropout": [each.outcome == "abandoned" for each in outcomes],
        "holdout": [each.arm == "holdout" for each in outcomes],
        "live": [each.live is not False for each in outcomes],
    }
    series = [
        pl.Series(name, columns[name] if name in columns else list(map(attrgetter(name), outcomes)), kind)
        for name, kind in SCHEMA.items()
    ]
    for key in context_keys:
        values = [each.context.get(key) if each.context else None for each in outcomes]
        series.append(pl.Series(f"context.{key}", values, pl.String))
    return pl.DataFrame(series)


def _milliseconds(time: datetime | None) -> int | None:
    return round(time.timestamp() * 1000) if time else None
