"""The columns of an export beyond the contract's: the context, and whatever might be a platform's own field.

No bundle is at hand to name those, so every number, flag or short text at an event's top level is kept.
"""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from models.schema.decode import Batch, decode
from models.schema.events import MAX_TEXT
from models.schema.fields import EVENT_FIELDS
from models.schema.table import CONTEXT, texts_of

MAX_COLUMNS = 256
# A spreadsheet would run a header that starts otherwise, or split one at these characters.
_FIT_NAME = re.compile(r"\w[^\x00-\x1f;]{0,519}")
# Where a field's values differ in type, the last of these holds them all.
_DTYPES: dict[type, pl.DataType] = {
    bool: pl.Boolean(),
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
}
_KNOWN = [field.name for field in EVENT_FIELDS]


class Extras:
    def __init__(self) -> None:
        self.schema: dict[str, pl.DataType] = {}
        self._unknown: dict[str, str] = {}  # Each field's name, by its attribute in the decoder's type.
        self._has_unknown, self._decoder = False, self._new_decoder(strict=True)

    def decode(self, keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> Batch:
        """Decode as a worker would, and notice on the way whether any event has an unknown field."""
        if not self._has_unknown:
            batch, refusals = decode(keys, values, known_only=True)
            self._has_unknown = any("unknown field" in refusal.reason for refusal in refusals.values())
        return decode(keys, values)[0] if self._has_unknown else batch

    def columns(self, batch: Batch, values: Sequence[Any]) -> Iterator[pl.Series]:
        """Yield the columns of these valid events, whose JSON is `values`."""
        texts = texts_of(batch, ["context"])["context"]
        contexts = list(map(msgspec.json.decode, texts.fill_null("{}"))) if texts.count() else []
        for key in sorted(set().union(*contexts)):
            yield from self._column(CONTEXT + key, [context.get(key) for context in contexts], str)
        parsed = self._parse(b"[" + b",".join(values) + b"]") if self._has_unknown else []
        for attribute, name in self._unknown.items():
            if not name.startswith(CONTEXT):
                yield from self._column(name, list(map(attrgetter(attribute), parsed)))

    def _parse(self, array: bytes) -> Any:
        """The decoder knows the names that were met so far, and fails on a new one."""
        try:
            return self._decoder.decode(array)
        except msgspec.ValidationError:
            names = {
                name
                for each in msgspec.json.decode(array, type=list[dict[str, msgspec.Raw]])
                for name in each
            }
            for name in sorted(names.difference(_KNOWN, self._unknown.values()))[:MAX_COLUMNS]:
                self._unknown[f"field_{len(self._unknown)}"] = name
            self._decoder = self._new_decoder(strict=len(self._unknown) < MAX_COLUMNS)
            return self._decoder.decode(array)

    def _new_decoder(self, strict: bool) -> msgspec.json.Decoder[Any]:
        fields = [(name, msgspec.Raw, None) for name in _KNOWN] + [
            (name, Any, None) for name in self._unknown
        ]
        event = msgspec.defstruct("Event", fields, rename=self._unknown, forbid_unknown_fields=strict)
        return msgspec.json.Decoder(list[event], float_hook=float)  # type: ignore[valid-type]

    def _column(self, name: str, values: list[Any], *at_least: type) -> Iterator[pl.Series]:
        if not _FIT_NAME.fullmatch(name) or (name not in self.schema and len(self.schema) >= MAX_COLUMNS):
            return
        types = set(map(type, values)).union(at_least)
        if types & {list, dict}:
            values = [None if isinstance(value, list | dict) else value for value in values]
        if not (dtypes := [dtype for kind, dtype in _DTYPES.items() if kind in types]):
            return
        column = pl.Series(name, values, dtypes[-1], strict=False)
        if column.dtype == pl.String:
            column = column.set(column.str.len_chars() > MAX_TEXT, None)
        if column.count():
            self.schema[name] = max(
                column.dtype, self.schema.get(name, column.dtype), key=list(_DTYPES.values()).index
            )
            yield column
