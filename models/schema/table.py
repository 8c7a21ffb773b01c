"""Events as a table: what the readers make of any log, and what the offline verbs work on."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter

import orjson
import polars as pl

from models.engine.columns import NO_TIME, VALUES
from models.schema.decode import Batch
from models.schema.events import FIELDS, Event
from models.schema.fields import EVENT_FIELDS, Field, names_of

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
    events, columns = batch.events, batch.columns
    made = {name: _labels(events, name) for name in names_of("label", "choice")}
    made |= {name: pl.Series(row, nan_to_null=True) for name, row in zip(VALUES, columns.values, strict=True)}
    made["time"] = pl.Series(columns.time).replace(NO_TIME, None)
    for index, (field, row) in enumerate(zip(own_fields, columns.own, strict=False)):
        is_label = field.kind == "label"
        made[field.name] = _labels(events, f"own_{index}") if is_label else pl.Series(row, nan_to_null=True)
    return pl.DataFrame(
        {name: made[name].cast(dtype) for name, dtype in (SCHEMA | schema_of(own_fields)).items()}
    )


def _labels(events: Sequence[Event], field: str) -> pl.Series:
    """Return one label of each event. An integer counts as its digits, and an empty text as none."""
    labels = list(map(attrgetter(field), events))
    # Most labels are texts as they stand, and to take them so is twice as quick.
    with suppress(TypeError):
        if not ((column := pl.Series(labels, dtype=pl.String)) == "").any():
            return column
    return pl.Series([None if label is None else f"{label}" or None for label in labels], dtype=pl.String)
