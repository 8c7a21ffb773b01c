"""One pass of the engine over a log, with the rows in memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from models.engine.columns import (
    CODE_SHIFT,
    KINDS,
    LABELS,
    NO_TIME,
    SUBMISSION,
    VALUES,
    Bytes,
    Columns,
    Floats,
    Hashes,
    Ints,
    as_bytes,
    hash_texts,
)
from models.engine.engine import Engine, Notices, Result, process, store
from models.engine.intake import own_codes
from models.engine.step import Prediction, Rules
from models.schema.fields import Field
from models.schema.table import SCHEMA, context_json, schema_of
from models.scoring.log_end import LogEnd

# The arrays of a larger slice would go back to the system, and be cleared anew for the next.
_SLICE = 64_000


class Run:
    def __init__(self, rules: Rules, now_ms: int = 0, own_fields: tuple[Field, ...] = ()) -> None:
        self.rows: dict[bytes, bytes] = {}
        self._engine, self._rules, self._own_fields = Engine(), rules, own_fields
        self._end = LogEnd(now_ms, rules.idle_ms)

    @property
    def end(self) -> int:
        return self._end.time

    def over(
        self,
        batches: Iterable[pl.DataFrame],
        predict: Callable[[Floats], Prediction] | None = None,
        *,
        features: bool = True,
    ) -> Iterator[tuple[pl.DataFrame, Columns, Result]]:
        schema = SCHEMA | schema_of(self._own_fields)
        for batch in batches:
            absent = [pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in batch]
            for frame in batch.with_columns(absent).iter_slices(_SLICE):
                learners, events = _to_columns(frame, self._own_fields)
                segment = self._engine.segment(self.rows)
                result = process([segment], learners, events, self._rules, predict, features=features)
                store(self.rows, result.rows())
                self._end.add(events)
                yield frame, events, result

    def finish(self, *, everything: bool = False) -> Iterator[Notices]:
        """Yield the outcomes that the end of the log settles. Without times, it settles everything."""
        everyone = list(self.rows)
        overdue_at = 2**62 if everything or self.end == NO_TIME else 0
        for start in range(0, len(everyone), _SLICE):
            learners = everyone[start : start + _SLICE]
            swept = self._engine.sweep(self.rows, learners, self.end - self._rules.idle_ms, overdue_at)
            self.rows |= swept.rows
            yield swept.notices


def label_codes(labels: pl.Series) -> Floats:
    hashes = hash_texts(*_end_to_end(labels))
    return np.where(hashes, hashes >> CODE_SHIFT, np.nan).astype(np.float32)


def _end_to_end(column: pl.Series) -> tuple[Bytes, Ints]:
    ends = column.str.len_bytes().fill_null(0).to_numpy().cumsum(dtype=np.int64)
    return as_bytes(column.str.join("").cast(pl.Binary).item()), ends


def _to_columns(frame: pl.DataFrame, own_fields: tuple[Field, ...]) -> tuple[list[bytes], Columns]:
    kind = pl.lit(SUBMISSION)
    for (name, outcome), code in KINDS.items():
        matches = (pl.col("type") == name) & (pl.col("outcome") == outcome if outcome else True)
        kind = pl.when(matches).then(code).otherwise(kind)
    plain = frame.with_columns(
        type=kind.cast(pl.UInt8),
        time=pl.col("time").dt.epoch("ms").fill_null(NO_TIME),
        context=context_json(frame.columns),
    )
    learners = frame["learner_id"].unique(maintain_order=True)
    return learners.cast(pl.Binary).to_list(), Columns(
        frame["learner_id"].cast(pl.Enum(learners)).to_physical().to_numpy().astype(np.int64),
        plain["type"].to_numpy(writable=True),
        plain["time"].to_numpy(writable=True),
        np.full(len(frame), NO_TIME),
        _numbers([frame[name] for name in VALUES], len(frame)),
        *_labels([plain[name] for name in LABELS]),
        _numbers([frame[field.name] for field in own_fields], len(frame)),
        own_codes(own_fields),
    )


def _numbers(columns: list[pl.Series], count: int) -> Floats:
    rows = np.empty((len(columns), count), np.float32)
    for row, column in zip(rows, columns, strict=True):
        if not column.count():
            row[:] = np.nan
        else:
            row[:] = label_codes(column) if column.dtype == pl.String else column.cast(pl.Float32).to_numpy()
    return rows


def _labels(columns: list[pl.Series]) -> tuple[Hashes, Bytes, Ints, Ints]:
    """Return the hashes, all the texts end to end, and where each starts and ends."""
    shape, texts, offset = (len(columns), len(columns[0])), list[Bytes](), 0
    hashes, starts, ends = np.zeros(shape, np.uint64), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    for row, column in enumerate(columns):
        if column.count():  # the memory for a label that no event has is never touched
            text, own_ends = _end_to_end(column)
            hashes[row] = hash_texts(text, own_ends)
            np.add(own_ends, offset, out=ends[row])
            starts[row, 0], starts[row, 1:], offset = offset, ends[row, :-1], offset + len(text)
            texts.append(text)
    return hashes, np.concatenate(texts), starts, ends
