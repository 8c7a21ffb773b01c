"""This module makes records of a table's events, and sends each at its moment."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.schema.fields import Field
from models.schema.table import SCHEMA, TIME_FORMAT, context_columns, context_json
from producers.partitioners import partitions_for
from stream.kafka.sender import Sender

PARTITION = "\0partition"
_RECORDS_AT_ONCE = 8192
# More requests would burn the time of a broker that may share our cores. The wait counts as latency.
_TICK_S = 0.002


class Records(NamedTuple):
    keys: NDArray[np.object_]
    values: NDArray[np.object_]
    partitions: NDArray[np.int64]


def to_records(events: pl.DataFrame, partitions: int, own_fields: Sequence[Field] = ()) -> Records:
    """Return a table's events as JSON records, keyed by learner. No column but these fields is sent.

    A column named PARTITION says where each goes. Without it, they go where Java's client would put them.
    """
    names = [name for name in (*SCHEMA, *(field.name for field in own_fields)) if name in events]
    members = [pl.col(name) for name in names if events[name].count() and name != "time"]
    if "time" in names:
        members.append(pl.col("time").dt.to_string(TIME_FORMAT))
    values = pl.struct(members).struct.json_encode()
    if context_columns(events.columns):
        context = (',"context":' + context_json(events.columns)).fill_null("")
        values = values.str.strip_suffix("}") + context + "}"
    keys = events["learner_id"].cast(pl.Binary)
    if PARTITION in events:
        numbers = events[PARTITION]
    else:
        numbers = placed(keys, lambda each: partitions_for(each, partitions))
    encoded = events.select(values.cast(pl.Binary)).to_series()
    return Records(keys.to_numpy(), encoded.to_numpy(), numbers.to_numpy())


def placed(learners: pl.Series, choose: Callable[[list[bytes]], list[int]]) -> pl.Series:
    """Return each row's partition, asking once for each learner."""
    keys = learners.cast(pl.Binary)
    distinct = keys.unique()
    return keys.replace_strict(distinct, choose(distinct.to_list()), return_dtype=pl.Int64).alias(PARTITION)


async def send_paced(
    sender: Sender, topic: str, records: Records, due: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Send in order, none before its `due` on the monotonic clock, and return when each was queued."""
    done, queued = 0, np.empty(len(records.keys))
    while done < len(queued):
        end = done + _RECORDS_AT_ONCE
        if due is not None:
            if due[min(end, len(due)) - 1] > time.monotonic():
                # The client has one request in flight. Records queued behind it would hold back later ones.
                await sender.flush()
            wait = due[done] - time.monotonic()
            await asyncio.sleep(max(wait, _TICK_S) if wait > -_TICK_S else 0)
            end = min(end, int(due.searchsorted(time.monotonic(), "right")))
        keys, values, partitions = (column[done:end] for column in records)
        for number in set(partitions.tolist()):
            here = partitions == number
            await sender.send(topic, number, keys[here].tolist(), values[here].tolist())
        queued[done:end] = time.monotonic()
        done += len(keys)
    return queued
