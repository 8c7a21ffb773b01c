"""This module finds the flag that would settle a problem. Where none is sure to help, it suggests none."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from producers.mapping import context, objects, times, values
from producers.mapping.block import NESTED, Block
from producers.mapping.paths import as_json, plain

IN_ENVELOPE = "has its records inside an envelope. Add --record {}"

_KIND = re.compile(
    r"(?<!fr)(?<!trans)(?:type|kind|action|verb|event|category|state|status)(?:id|name)?$|hint|^op$"
)
_MOST_KINDS = 12


def for_cell(field: str, value: str | None, cause: str, source: str, block: Block) -> str:
    """Advise on one invalid cell. `source` is the column or the SQL that it came from."""
    column = source if re.fullmatch(r"[\w.]+", source) else f'"{source}"'
    if field.startswith("context") and not block.are_statements:
        return context.ADVICE
    if cause == values.NOT_PLAIN and value:
        return f"Reach into it, as in {_map(field, column + ('.KEY' if value[1:2] == '{' else '[1]'))}"
    if field in ("type", "outcome") and value:
        return f"If the column means something else, leave it out with --map {field}="
    if cause == times.TOO_SMALL:
        start = _map("time", f"{column} + 946684800000")
        return (
            f"If it counts from the learner's start, add any start: {start} for milliseconds, "
            "or + 946684800 with --epoch-seconds"
        )
    if field == "session_id" and value is None:
        source = "PATH" if block.are_statements else "COLUMN"
        return f"Name either with --map time={source} or --map session_id={source}"
    if field != "correct" or not cause.startswith(("is missing", "is neither")):
        return ""
    skip = "If such rows are no answers, leave them out with --where"
    if value is None and re.search(r"[=<>]", source):
        return f"{skip}. If an empty cell means wrong, write coalesce({source}, false)"
    if value is None or value.startswith("-"):
        return skip
    if re.fullmatch(r"\s*[0-9]*[.,]?[0-9]+\s*%?", value):
        return "For partial credit, give the lowest value that counts as correct with --pass-mark"
    right = _map("correct", f"{column} = 'VALUE'")
    return f"{skip}. Otherwise name the value that means right, as in {right}"


def record_path(
    columns: Iterable[pl.Series], within: str | None = None, *, is_only_row: bool = False
) -> str | None:
    """Look inside the first rows for records or statements that `--record` could reach.

    `within` is the `--record` that led to these columns.
    """
    for column in columns:
        if column.dtype.is_nested() or column.dtype == pl.String:
            for text in as_json(column.head(20)).drop_nulls():
                if path := next(_records(text, [column.name]), None):
                    return ".".join([within, *path] if within else path)
                if is_only_row and not within and re.match(r"\[\s*\{", text):
                    return column.name
    return None


def count_kinds(block: Block, ignored: list[str], counts: dict[str, Counter[str]]) -> None:
    """Count the values of the ignored columns that may say what kind of row each is."""
    for column in block.columns:
        is_label = (
            column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean) or column.dtype.is_integer()
        )
        if column.name not in ignored or not is_label:
            continue
        if len(counts.get(column.name, ())) > _MOST_KINDS:
            continue
        top = column.head(1000).cast(pl.String)
        if column.name in counts or _KIND.search(plain(column.name)) or top.str.contains("(?i)^hint").any():
            found = column.cast(pl.String).drop_nulls().alias("value").value_counts()
            counts.setdefault(column.name, Counter()).update(dict(found.head(_MOST_KINDS + 1).rows()))


def row_kinds(counts: dict[str, Counter[str]]) -> dict[str, dict[str, int]]:
    """Keep the columns that have a few short values."""
    return {
        name: dict(sorted(found.items(), key=lambda pair: (-pair[1], pair[0])))
        for name, found in counts.items()
        if 1 < len(found) <= _MOST_KINDS and all(len(each) <= 60 and NESTED not in each for each in found)
    }


def _map(field: str, text: str) -> str:
    pair = f"{field}={text}"
    return "--map " + (f'"{pair}"' if re.fullmatch(r"[\w.=+]+ [\w .='+]+", pair) else shlex.quote(pair))


def _records(value: Any, path: list[str]) -> Iterator[list[str]]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = objects.parsed(value)
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict) or len(path) > 5 or path[-1] in ("before", "schema"):
        return
    keys = set(map(plain, value))
    is_change = path[-1] == "after" or (path[-1] == "payload" and "after" not in keys)
    if is_change or keys >= {"learnerid", "correct"} or ("actor" in keys and keys & {"verb", "action"}):
        yield path
    for key, inner in value.items():
        yield from _records(inner, [*path, key])
