"""Events as a table: what the readers make of any log, and what the offline verbs work on."""

from collections.abc import Iterable, Sequence

import numpy as np
import orjson
import polars as pl

from models.engine.columns import NO_TIME, VALUES, Ints
from models.schema.decode import Batch
from models.schema.events import FIELDS
from models.schema.fields import EVENT_FIELDS, Field

CONTEXT = "context."

_DTYPES: dict[str, pl.DataType] = {
    "label": pl.String(),
    "flag": pl.Boolean(),
    # The engine works in single precision, so a file and a topic give it the same numbers.
    "number": pl.Float32(),
    "time": pl.Datetime("ms", "UTC"),
}


def schema_of(fields: Iterable[Field]) -> pl.Schema:
    return pl.Schema({f.name: pl.Enum(f.choices) if f.choices else _DTYPES[f.kind] for f in fields})


# Only `learner_id` must be there: an absent column means the same as a column of nulls.
SCHEMA = schema_of(field for field in EVENT_FIELDS if field.name in FIELDS)

ERASES = pl.col("type").eq_missing("erase")
IS_ANSWER = pl.col("type").fill_null("submission") == "submission"
TIME_MS = pl.col("time").dt.epoch("ms")
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"


def lacks(field: Field) -> pl.Expr:
    """Mark the rows that must have this field and do not."""
    needed = pl.col("type").fill_null("submission").is_in(field.required_on)
    return needed & pl.all_horizontal(pl.col(name).is_null() for name in (field.name, field.unless) if name)


def context_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(CONTEXT)]


def context_json(names: Iterable[str]) -> pl.Expr:
    """Spell each row's context as the JSON that a worker makes of it, which is null for none."""
    members = [
        pl.when(pl.col(name) != "").then(
            orjson.dumps(name.removeprefix(CONTEXT)).decode()
            + pl.struct(v=name).struct.json_encode().str.slice(len('{"v"')).str.strip_suffix("}")
        )
        for name in context_columns(names)
    ]
    if not members:
        return pl.lit(None, pl.String)
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True).replace("", None) + "}"


def to_frame(batch: Batch, own_fields: Sequence[Field] = ()) -> pl.DataFrame:
    """Return decoded events with all FIELDS, and then the `own_fields` that they were decoded with."""
    columns, schema = batch.columns, SCHEMA | schema_of(own_fields)
    made = {name: pl.Series(row, nan_to_null=True) for name, row in zip(VALUES, columns.values, strict=True)}
    made["time"] = pl.Series(columns.time).replace(NO_TIME, None)
    for field, row in zip(own_fields, columns.own, strict=False):
        if field.kind != "label":
            made[field.name] = pl.Series(row, nan_to_null=True)
    made |= texts_of(batch, [name for name in schema if name not in made], own_fields)
    return pl.DataFrame({name: made[name].cast(dtype) for name, dtype in schema.items()})


def texts_of(batch: Batch, names: Sequence[str], own_fields: Sequence[Field] = ()) -> dict[str, pl.Series]:
    """Return labels, choices or the context's JSON. An integer counts as its digits, and "" as none."""
    fields = [field.name for field in (*EVENT_FIELDS, *own_fields)]
    whole = pl.Series("whole", [batch.columns.texts.tobytes()]).new_from_index(0, len(batch.keys))

    def cut(starts: Ints, sizes: Ints) -> pl.Series:
        if not sizes.any():
            return pl.Series(dtype=pl.String).clear(len(sizes))
        start = pl.Series("start", starts).scatter(np.flatnonzero(sizes == 0), None)
        spans = pl.DataFrame([whole, start, pl.Series("size", sizes)])
        return spans.select(pl.col("whole").bin.slice("start", "size").cast(pl.String)).to_series()

    return {name: cut(*batch.spans[fields.index(name)]) for name in names}
