"""Figures become text here, so that a verb that draws nothing need not load the plotting library."""

from typing import Any

import orjson

# A result, or a part of one, as it is written to the report's JSON.
Json = dict[str, Any]


def figure_of(value: float | None, form: str = ".3f") -> str:
    return "n/a" if value is None else format(value, form)


def with_interval(found: Json, form: str = ".3f") -> str:
    ends = "" if found["low"] == found["high"] else f" ({found['low']:{form}} to {found['high']:{form}})"
    return figure_of(found["value"], form) + ends


def as_percent(found: Json) -> str:
    """Return a share with its interval, in the little room that a terminal's column has."""
    ends = "" if found["low"] == found["high"] else f" ({100 * found['low']:.0f}-{found['high']:.0%})"
    return figure_of(found["value"], ".0%") + ends


def as_json(result: Json) -> bytes:
    return orjson.dumps(result, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
