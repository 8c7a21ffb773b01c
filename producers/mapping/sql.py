"""This module evaluates an SQL expression from `--map` or `--where`, row by row.

Cells come as text, and SQL wants types. A column's type cannot be guessed from its other rows, or an event
would depend on what shares its batch, and a topic would not read like a file. So each cell has the type that
its own text shows, and the rows whose cells have the same types are evaluated together.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, islice
from typing import Any, NamedTuple

import orjson
import polars as pl

from producers.mapping.block import mask, nothing
from producers.mapping.database import QueryError, query
from producers.mapping.paths import Path

_FORBIDDEN = {"SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"}
_ONE_ROW = "an expression can look only at its own row, and must give the same value every time"
_COMPARES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_COMPARES |= {"COMPARE_IN", "COMPARE_NOT_IN", "nullif"}
_ORDERS = ("COMPARE_LESS", "COMPARE_GREATER", "COMPARE_BETWEEN", "COMPARE_NOT_BETWEEN", "greatest", "least")
_PASSES_ON = {"OPERATOR_COALESCE", "CASE_EXPR", "ifnull", "if", ""}
# How an operand may be read, the preferred way first. As text, "9" would be more than "10".
_TEXT_FIRST, _TYPED_FIRST, _TYPED_ONLY = (False, True), (True, False), (True,)
_MOST_READINGS = 256
_NO_CELL, _TEXT = "NULL", "VARCHAR"


class Result(NamedTuple):
    values: pl.Series  # as text
    failed: pl.Series


class Expression:
    """The constructor raises QueryError for anything but one expression about one row."""

    def __init__(self, text: str) -> None:
        self.paths: list[Path] = []  # one for each operand
        self._ways: list[tuple[bool, ...]] = []
        tree = _parsed(f"SELECT ({text}\n)")
        node = tree["statements"][0]["node"]
        empty = _parsed("SELECT 1")
        if len(tree["statements"]) > 1 or len(node.get("select_list", ())) != 1:
            raise QueryError("it must be one expression")
        if node["from_table"]["type"] != "EMPTY" or node["where_clause"]:
            raise QueryError(_ONE_ROW)
        self.path = _path(node["select_list"][0])  # None unless the expression is nothing but a path
        empty["statements"][0]["node"]["select_list"] = [self._numbered(node["select_list"][0], _TEXT_FIRST)]
        spelled = query("SELECT json_deserialize_sql(?)", [orjson.dumps(empty).decode()]).item()
        # TRY refuses aggregates and volatile functions. The list tells a failure from a plain NULL.
        self._sql = f"try([{spelled.removeprefix('SELECT ')}])"
        try:
            self._run([_NO_CELL] * len(self.paths), {})
        except QueryError as error:
            if "TRY" in str(error).upper().split() or "UNNEST" in str(error):
                raise QueryError(_ONE_ROW) from None
            if re.search("exist|extension|table function", str(error)):
                raise

    def evaluate(self, operands: Sequence[pl.Series], rows: int, decimal: str | None) -> Result:
        if not operands:
            return Result(*(each.new_from_index(0, rows) for each in self._run([], {})))
        cells = pl.DataFrame({f"c{number}": each for number, each in enumerate(operands)})
        values = nothing(operands[0], pl.String)
        failed = ~mask(rows)
        types = cells.select(_type(name, dtype, decimal) for name, dtype in cells.schema.items())
        for signature, members in types.with_row_index().group_by(types.columns):
            left = members["index"]
            for reading in self._readings(signature):
                try:
                    result = self._run(reading, cells[left].to_dict())
                except QueryError:
                    continue
                values.scatter(left, result.values)
                failed.scatter(left, result.failed)
                if (left := left.filter(result.failed)).is_empty():
                    break
        return Result(values, failed)

    def _readings(self, types: Sequence[str]) -> Iterator[list[str]]:
        """Yield the ways to read the operands, first the preferred one and then those most like it."""
        free = [n for n, ways in enumerate(self._ways) if len(ways) > 1 and types[n] != _TEXT]
        changes = (changed for size in range(len(free) + 1) for changed in combinations(free, size))
        for changed in islice(changes, _MOST_READINGS):
            yield [types[n] if ways[n in changed] else _TEXT for n, ways in enumerate(self._ways)]

    def _run(self, types: Sequence[str], cells: dict[str, pl.Series]) -> Result:
        operands = [f"{_cast(f'c{n}', kind)} AS operand{n}" for n, kind in enumerate(types)]
        source = f"SELECT {', '.join(operands) or 1}" + (" FROM cells" if cells else "")
        # A whole number must not come out as 7.0, or it would be another id.
        text = "CAST(result[1] AS VARCHAR)"
        value = f"if(typeof(result[1]) = 'DOUBLE', regexp_replace({text}, '\\.0$', ''), {text})"
        sql = f"SELECT {value} AS value, result IS NULL FROM (SELECT {self._sql} AS result FROM ({source}))"
        return Result(*query(sql, **cells))

    def _numbered(self, node: Any, ways: tuple[bool, ...], bound: frozenset[str] = frozenset()) -> Any:
        """Return the tree with a numbered operand in place of each path."""
        if isinstance(node, list):
            return [self._numbered(each, ways, bound) for each in node]
        if not isinstance(node, dict):
            return node
        if node.get("class") in _FORBIDDEN:
            raise QueryError(_ONE_ROW)
        if (path := _path(node)) and path[0] not in bound:
            if 0 in path:
                raise QueryError("places in an array count from 1")
            self.paths.append(path)
            self._ways.append(ways)
            return _parsed(f"SELECT operand{len(self.paths) - 1}")["statements"][0]["node"]["select_list"][0]
        if node.get("syntax_type") == "LAMBDA_KEYWORD":
            bound |= {str(name) for name in node["lhs"].get("column_names", ())}
        kind = node.get("function_name", "").lower() or (node["type"] if "class" in node else "")
        if kind in _COMPARES or kind.startswith(_ORDERS):
            sides = [*node.values(), *node.get("children", ())]
            ways = _TYPED_FIRST if kind in _COMPARES else _TYPED_ONLY
            ways = _TEXT_FIRST if any(isinstance(_literal(side), str) for side in sides) else ways
        elif kind not in _PASSES_ON:
            ways = _TEXT_FIRST
        return {key: self._numbered(value, ways, bound) for key, value in node.items()}


@cache
def expression(text: str) -> Expression:
    return Expression(text)


def _parsed(sql: str) -> Any:
    tree = orjson.loads(query("SELECT json_serialize_sql(?::VARCHAR)", [sql]).item())
    if tree["error"]:
        quoting = 'A name with spaces, or one that is a word of SQL, goes in "double" quotes'
        raise QueryError(f"{tree['error_message']}. {quoting}")
    return tree


def _literal(node: Any) -> str | int | None:
    literal = node.get("literal", {}) if isinstance(node, dict) else {}
    return {"STRING": str, "INTEGER": int}.get(literal.get("kind", ""), lambda _: None)(literal.get("text"))


def _path(node: Any) -> Path | None:
    if node.get("class") == "COLUMN_REF":
        return tuple(node["column_names"])
    if node.get("type") in ("STRUCT_EXTRACT", "ARRAY_EXTRACT"):
        start, step = _path(node["children"][0]), _literal(node["children"][1])
        return (*start, step) if start and step is not None else None
    # The arrows of JSON make paths too, so that their values get types. They count from 0.
    sides = []
    if node.get("function_name") == "->>":
        sides = [each["expression"] for each in node["arguments"]]
    elif node.get("syntax_type") == "SINGLE_ARROW":
        sides = [node["lhs"], node["expr"]]
    if sides and (start := _path(sides[0])):
        step = _literal(sides[1])
        if isinstance(step, int):
            return (*start, step + 1)
        return (*start, step) if step and not step.startswith(("$", "/")) else None
    return None


def _type(name: str, dtype: pl.DataType, decimal: str | None) -> pl.Expr:
    """Name the SQL type that each cell shows. A column that has a type already is left as it is."""
    cell = pl.col(name)
    if dtype != pl.String:
        return pl.when(cell.is_null()).then(pl.lit(_NO_CELL)).otherwise(pl.lit("")).alias(name)
    # Without --decimal, 1,234 stays text, since it has two readings.
    fraction = {"point": r"\.[0-9]*", "comma": ",[0-9]*", None: r"\.[0-9]*|,[0-9][0-9]?|,[0-9]{4,}"}[decimal]
    shown = {
        "BIGINT": "[+-]?[0-9]{1,18}",
        "HUGEINT": "[+-]?[0-9]{1,38}",
        "DOUBLE": rf"[+-]?(?:[0-9]+(?:{fraction})?|\.[0-9]+)(?:[eE][+-]?[0-9]{{1,2}})?",
        "BOOLEAN": "(?i:true|false)",
    }
    known = (pl.when(cell.str.contains(f"^{form}$")).then(pl.lit(kind)) for kind, form in shown.items())
    return pl.coalesce(pl.when(cell.is_null()).then(pl.lit(_NO_CELL)), *known, pl.lit(_TEXT)).alias(name)


def _cast(name: str, kind: str) -> str:
    if kind == _NO_CELL:
        return kind
    if kind == "DOUBLE":
        return f"CAST(replace({name}, ',', '.') AS DOUBLE)"
    return f"CAST({name} AS {kind})" if kind else name
