"""This module reads the table of Zenodo record 10.5281/zenodo.7746395, as its authors describe it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import polars as pl

from models.errors import StopoutError
from models.schema.table import SCHEMA
from producers.mapping import values
from producers.mapping.block import Block, quoted
from producers.mapping.columns import mentions, names_learner
from producers.mapping.conventions import Conventions
from producers.mapping.options import LogOptions
from producers.mapping.paths import plain

ZONE = "Europe/Berlin"
# Joined from the assignment's summary, this column tells every row how the session will end.
LEAK = "Fehler"

# This is no field, but a row's place in its session.
ORDER = "OrderNumber "

_COLUMNS = {
    "ID": "event_id",
    "UserID": "learner_id",
    "UebungsID": "session_id",
    "satzID": "item_id",
    "Datum": "time",
    "Erfolg": "correct",
    "Erstloesung": "first_solution",
    "Schussel": "distracted",
    "Schwierigkeit": "difficulty",
    "MehrfachFalsch": "retries",
    "steps": "steps_left",
    "ist_Schulzeit": "school_hours",
    "vorher_abgebrochen": "previous_break",
    "Klassenstufe": "class_level",
    "Jahredabei": "years_registered",
    "AnzahlAufgaben": "pending_tasks",
    "UserAttribut": "is_student",
    "y": "completed",
    "OrderNumber": ORDER,
}
_ONE_HOT = {
    "phase": {
        "Testposition__training": "training",
        "Testposition__version": "version",
        "Testposition__pruefung": "test",
    },
    "topic": {
        "Art__GK": "capitalisation",
        "Art__GR": "grammar",
        "Art__GZ": "hyphenation",
        "Art__K": "commas",
        "Art__LB": "sounds_and_letters",
    },
    "assignment_kind": {
        "HA__HA": "homework",
        "HA__Self": "voluntary",
        "HA__vt": "pre_test",
        "HA__zt": "interim_test",
        "HA__nt": "post_test",
    },
    "gender": {"Sex__m": "m", "Sex__w": "f"},
}
_SITTING = r"_[0-9]+$"
_ROW = " row"


def recognises(names: Iterable[str], options: LogOptions) -> bool:
    """Tell whether columns are those of the dropout table, or of the other table that users take for it."""
    found = set(map(plain, names)) - {""}
    if found >= {"uebungsid", "y"}:
        return "learnerid" not in found
    return len(found) > 1 and bool(found & {"uebungsid", "erfolg"}) and not names_learner(found, options)


def with_fields(block: Block, conventions: Conventions, *, with_leak: bool) -> Block:
    """Return the block with its cells by field. For now `completed` holds `y`, on every row of a session."""
    table = {plain(column.name): column for column in block.columns}
    if not {"y", "uebungsid"} <= table.keys():
        raise StopoutError(
            "lacks the column y or UebungsID, so it is not the dropout table. That is "
            "dropout_prediction_data.pkl in 10.5281/zenodo.7746395; the record that the papers cite, "
            "10.5281/zenodo.7755363, belongs to another study. If it is a log of your own, "
            "name its columns with --map learner_id=COLUMN"
        )
    for needed in ("OrderNumber", "Erfolg"):
        if plain(needed) not in table:
            raise StopoutError(f"looks like the Zenodo table, but has no column {needed}")
    cells = {name: table[plain(column)] for column, name in _COLUMNS.items() if plain(column) in table}
    if "learner_id" not in cells:
        cells["learner_id"] = values.readable(cells["session_id"]).cast(pl.String).str.replace(_SITTING, "")
    for name, labels in _ONE_HOT.items():
        hot = {label: table[plain(column)] for column, label in labels.items() if plain(column) in table}
        if hot:
            chosen = [
                pl.when(_is_set(column, conventions)).then(pl.lit(label)) for label, column in hot.items()
            ]
            cells[name] = (
                pl.select(pl.coalesce(chosen)).to_series().alias(next(iter(labels)).split("__")[0] + "__*")
            )

    options = conventions.options
    if any(plain(LEAK) in mentions(text) for text in (*options.extra, *options.expressions)):
        raise StopoutError(
            f"is the Zenodo table, whose {LEAK} tells how a session will end and is never read"
        )
    if with_leak and plain(LEAK) in table:
        cells[LEAK] = table[plain(LEAK)]
    # The one-hot columns were read, so they must not be listed as ignored.
    one_hot = set(map(plain, chain(*_ONE_HOT.values())))
    return replace(
        block,
        columns=[column for key, column in table.items() if key not in one_hot],
        outer=[column for key, column in table.items() if key in one_hot],
        fields=cells,
        needed=("session_id", "completed", ORDER),
        kinds={ORDER: "number", LEAK: "number"},
        zone=ZONE,
    )


def sessions(rows: pl.DataFrame) -> pl.DataFrame:
    """Put each session's rows in order, and close it as `y` says: 1 is finished, 0 is dropped out."""
    name = pl.col("session_id").cast(pl.String)
    assignment = name.str.replace(_SITTING, "")
    # Without times, the ids are all there is to order a learner's sessions by.
    ranks = (
        rows.select(pl.col("session_id").unique())
        .sort(
            assignment.cast(pl.Int64, strict=False),
            assignment,
            name.str.extract(r"_([0-9]+)$").cast(pl.Int64, strict=False),
            name,
        )["session_id"]
        .to_physical()
    )
    rank = pl.col("session_id").to_physical().replace_strict(ranks, range(len(ranks)), return_dtype=pl.UInt32)
    rows = rows.sort(rank, ORDER, maintain_order=True).with_row_index(_ROW)

    is_last = pl.col("session_id").ne_missing(pl.col("session_id").shift(-1))
    ends = rows.filter(is_last & ~pl.col("completed")).select(
        _ROW,
        "learner_id",
        "session_id",
        "time",
        type=pl.lit("session_end", SCHEMA["type"]),
        outcome=pl.lit("abandoned", SCHEMA["outcome"]),
    )
    # The last row may be a repeat, which the engine drops, so each of its copies completes the session.
    last_id = pl.when(is_last).then(pl.col("event_id").fill_null("")).backward_fill()
    closes = is_last | pl.col("event_id").eq_missing(last_id)
    rows = rows.with_columns(completed=pl.col("completed") & closes).drop(ORDER)
    return pl.concat([rows, ends], how="diagonal").sort(_ROW, maintain_order=True).drop(_ROW)


def _is_set(column: pl.Series, conventions: Conventions) -> pl.Series:
    column = values.readable(column)
    parsed = values.flags(column, conventions, is_grade=False, from_csv=False)
    if parsed.causes is not None:
        value = column.filter(parsed.causes.is_not_null())[0]
        raise StopoutError(f"has {quoted(value)} in the column {column.name}, which must hold 0 or 1")
    return parsed.values
