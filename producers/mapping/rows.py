"""This module turns blocks of cells into events, and explains each row that is none."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from models.errors import StopoutError
from models.schema.events import MAX_CONTEXT_BYTES, MAX_CONTEXT_KEYS
from models.schema.fields import REQUIRED, Field, Kind
from models.schema.table import SCHEMA, lacks, schema_of
from producers.mapping import advice, context, statements, values
from producers.mapping.block import NESTED, Block, Invalid, mask, nothing, quoted
from producers.mapping.columns import UNFIT, Cells, Columns, has_every_field
from producers.mapping.conventions import Conventions
from producers.mapping.options import LogOptions
from producers.mapping.paths import unwrapped
from producers.mapping.times import times
from producers.standards import Origin, Standards, learner_hash

LEFT_OUT = "left out by --where"
EXPLAINED_ROWS = 100
_IDS = ("learner_id", "session_id", "event_id")


class Fault(NamedTuple):
    field: str
    causes: pl.Series  # null for each row that is fine
    cells: pl.Series | None = None


@dataclass
class Findings:
    """These are the rows that gave no event."""

    kept: int | None  # how many invalid rows to explain
    skipped: Counter[str] = field(default_factory=Counter)
    invalid: int = 0
    first_invalid: list[Invalid] = field(default_factory=list)

    def add(self, explained: list[Invalid], count: int) -> None:
        self.invalid += count
        by_place = sorted(self.first_invalid + explained, key=lambda each: (each.line, each.item or 0))
        self.first_invalid = by_place[: self.kept]


class RowReader:
    """One reader takes the blocks of one file, or of one batch of messages."""

    def __init__(
        self,
        options: LogOptions,
        kinds: dict[str, Kind | None],
        standards: Standards | None,
        origin: Callable[[int], Origin] | None = None,
        *,
        date_on_arrival: bool = False,
    ) -> None:
        """`kinds` gains the kind of each own field that a file shows. Only messages have an `origin`."""
        self.options = options
        self.columns = Columns(options)
        self.conventions = Conventions(options, may_guess=origin is None)
        self.findings = Findings(kept=None if origin else EXPLAINED_ROWS)
        self._kinds = kinds
        self._standards = standards
        self._origin = origin
        self._date_on_arrival = date_on_arrival

    def wanted(self, block: Block) -> Block:
        """Return the rows for which `--where` holds, and all erasures of an export."""
        if not self.options.where:
            return block
        found = self.columns.evaluate(self.options.where, block)
        if found is None:
            return block.without(~mask(len(block)), LEFT_OUT)
        text = found.values.cast(pl.String).str.to_lowercase()
        holds = text.is_in(["true", "1"]).fill_null(False)
        failed = ~text.is_in(["true", "1", "false", "0"]).fill_null(True)
        if found.failed is not None:
            failed |= found.failed
        if not self._origin and has_every_field(block.names):
            # Without an export's erasures, older files would bring their learners back.
            erases = block.columns[block.names.index("type")].cast(pl.String).eq_missing("erase")
            holds |= erases
            failed &= ~erases
        return block.refusing(failed, UNFIT.format("--where")).without(~holds.filter(~failed), LEFT_OUT)

    def events(self, block: Block) -> tuple[Block, pl.DataFrame]:
        """Return the valid rows, and their events with a column for every field."""
        block = self._translated(block)
        cells = self._cells(block)
        not_objects = context.spread(cells, block)
        parsed = {name: self._parse(name, each, block) for name, each in cells.items()}
        absent = {name: nothing(block, dtype) for name, dtype in SCHEMA.items() if name not in parsed}
        frame = pl.DataFrame({name: each.values for name, each in parsed.items()} | absent)
        if self._date_on_arrival and self._origin:
            arrived = pl.Series([self._origin(line).time_ms for line in block.places["line"]], dtype=pl.Int64)
            frame = frame.with_columns(pl.col("time").fill_null(arrived.cast(SCHEMA["time"])))

        faults = [
            Fault(name, each.causes, cells[name].values)
            for name, each in parsed.items()
            if each.causes is not None
        ]
        for name, broken, cause in _broken_rules(frame, not_objects, block):
            if broken.any():
                faults.append(Fault(name, values.causes_at(broken, cause)))
        self.findings.skipped.update(block.skipped)
        self.findings.add(block.invalid, len(block.invalid))
        if not faults:
            return block, frame
        wrong = pl.select(pl.any_horizontal(fault.causes.is_not_null() for fault in faults)).to_series()
        rows = wrong.arg_true()
        self.findings.add(
            [self._explain(row, faults, block) for row in rows[: self.findings.kept]], len(rows)
        )
        return block.take((~wrong).arg_true()), frame.filter(~wrong)

    def _translated(self, block: Block) -> Block:
        if not block.are_statements:
            return block
        if self._standards:
            origin = self._origin or (lambda line: Origin(f"line {line}"))
            return statements.translated(block, self._standards, origin)
        if not self._origin:
            raise StopoutError(statements.NO_KEY)
        return block.refusing(~mask(len(block)), statements.NO_KEY)

    def _cells(self, block: Block) -> dict[str, Cells]:
        cells = self.columns.select(block)
        if block.are_statements and self.options.key and self.options.columns.get("learner_id"):
            # A statement names its learner openly, wherever the mapping looks for that name.
            names = cells.get("learner_id", Cells(nothing(block, pl.String))).values
            hashes = [name and learner_hash(self.options.key, str(name)) for name in names]
            cells["learner_id"] = Cells(pl.Series(names.name, hashes, pl.String))
        return cells

    def _parse(self, name: str, found: Cells, block: Block) -> values.Parsed:
        cells = values.readable(found.values)
        nested = pl.Series([False])
        from_sheet = block.separator is not None and not found.computed
        from_csv = from_sheet and bool(block.separator)
        # Only a mapping can find objects in a CSV file.
        may_nest = cells.dtype == pl.String and (not from_sheet or name in self.options.columns)
        if may_nest and cells.str.starts_with(NESTED).any():
            cells = unwrapped(cells)
            nested = cells.str.starts_with(NESTED).fill_null(False)
            cells = cells.set(nested, None)
        dtype = SCHEMA[name] if name in SCHEMA else self._own_type(name, cells, block)
        if cells.null_count() == len(cells) or dtype == pl.Null:
            parsed = values.Parsed(nothing(cells, dtype))
        elif name == "time":
            parsed = times(cells, self.conventions, self.options.timezone or block.zone)
        elif dtype == pl.Boolean:
            parsed = values.flags(cells, self.conventions, is_grade=name == "correct", from_csv=from_csv)
        elif dtype == pl.Float32:
            parsed = values.numbers(cells, self.conventions, from_csv=from_csv)
        elif isinstance(dtype, pl.Enum):
            parsed = values.choices(cells, dtype)
        else:
            parsed = values.texts(cells, is_id=name in _IDS, from_sheet=from_sheet)
        self.conventions.note_place(name, cells, block)
        parsed = parsed.refusing(nested, values.NOT_PLAIN)
        return parsed if found.failed is None else parsed.refusing(found.failed, found.cause)

    def _own_type(self, name: str, cells: pl.Series, block: Block) -> pl.DataType:
        # A batch of messages is too small to show a kind, and the worker knows it anyway.
        if self._kinds.get(name, "") is None and not self._origin:
            self._kinds[name] = values.kind_of(cells)
            if not self._kinds[name]:
                return pl.Null()
        return schema_of([Field(name, self._kinds.get(name) or block.kinds.get(name, "label"))])[name]

    def _explain(self, row: int, faults: list[Fault], block: Block) -> Invalid:
        name, causes, cells = next(fault for fault in faults if fault.causes[row])
        # NumPy can print times that Python cannot hold.
        value = None if cells is None or cells.is_null()[row] else str(cells.slice(row, 1).to_numpy()[0])
        line, item = block.places.row(row)
        hint = advice.for_cell(name, value, causes[row], self.columns.read.get(name, name), block)
        shown = block.fields[name].name if block.fields and name in block.needed else name
        return Invalid(line, shown, causes[row], None if value is None else quoted(value), hint, item)


def _broken_rules(
    events: pl.DataFrame, not_objects: pl.Series, block: Block
) -> Iterator[tuple[str, pl.Series, str]]:
    """Yield each rule beyond the types of the fields: its field, the rows that break it, and the cause."""
    for rule, lacking in zip(REQUIRED, events.select(lacks(f).alias(f.name) for f in REQUIRED), strict=True):
        on = f" on a {rule.required_on[0]}" if len(rule.required_on) == 1 else ""
        cause = f"is needed where there is no `{rule.unless}`" if rule.unless else f"is missing{on}"
        yield rule.name, lacking, cause
    for name in block.needed:
        yield name, events[name].is_null(), "is missing"
    yield "context", not_objects, "is not an object"
    too_much = f"has over {MAX_CONTEXT_KEYS} keys or {MAX_CONTEXT_BYTES} bytes"
    yield "context", context.oversized(events), too_much
