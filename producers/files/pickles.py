"""This module opens the Zenodo table, a pickled pandas DataFrame, without running anything from the file.

Not even pandas and NumPy are called: each class that a DataFrame needs has a stand-in that only keeps
its arguments, and the columns are then built from those. NumPy's own unpickling trusts a dtype's
flags, so an allow-list of real classes would still let a file forge pointers.
"""

import pickle
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import IO, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.errors import StopoutError
from producers.files import zenodo
from producers.mapping.block import Block, numbered, quoted
from producers.mapping.options import LogOptions

_PANDAS = (
    "DataFrame BlockManager _unpickle_block new_block _new_Index _new_DatetimeIndex Index RangeIndex "
    "Int64Index UInt64Index Float64Index NumericIndex DatetimeIndex MultiIndex __pyx_unpickle_NDArrayBacked "
    "DatetimeArray DatetimeTZDtype TimedeltaArray Categorical CategoricalDtype StringArray StringDtype NA "
    "IntegerArray FloatingArray BooleanArray BooleanDtype Float32Dtype Float64Dtype _unpickle_timestamp "
    "Int8Dtype Int16Dtype Int32Dtype Int64Dtype UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype _nat_unpickle "
    "__nat_unpickle Timestamp ArrowStringArray"
)
_ALLOWED = {
    "pandas": _PANDAS.split(),
    "numpy": ["dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar"],
    "pyarrow": ["_restore_array", "type_for_alias", "py_buffer"],
    "builtins": ["slice", "getattr", "bytearray"],
    "functools": ["partial"],
    "datetime": ["timezone", "timedelta", "datetime", "date"],
    "zoneinfo": ["ZoneInfo"],
    "pytz": ["_UTC", "_p"],
}
_PLAIN_DTYPE = re.compile(r"[biuf][1248]|[Mm]8|O[48]")


class _StandIn:
    """This is what the file would have called, and with what."""

    name: ClassVar[str]
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> _StandIn:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> _StandIn:
        # pandas 1.3 makes its blocks through functools.partial, and a time zone comes from getattr.
        return type(self)(*arguments)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_StandIn]:
        if name not in _ALLOWED.get(module.partition(".")[0], ()):
            raise StopoutError(
                f"is a pickle that needs {quoted(f'{module}.{name}')}, as no plain DataFrame does. "
                "Nothing in it was run. If you trust it, save it as Parquet or CSV"
            )
        return type(name, (_StandIn,), {"name": name})


def blocks(file: IO[bytes], options: LogOptions) -> Iterator[Block]:
    columns = columns_of(file)
    if not zenodo.recognises((column.name for column in columns), options):
        raise StopoutError("is a pickle, which is read only for the Zenodo table. Save it as Parquet or CSV")
    yield Block(columns, numbered(1, len(columns[0])))


def columns_of(file: IO[bytes]) -> list[pl.Series]:
    try:
        return _columns(_Unpickler(file, encoding="latin1").load())
    except StopoutError, OSError:
        raise
    except Exception as error:  # a damaged pickle can fail in any way
        raise StopoutError(
            f"is a pickle, but not of a DataFrame that can be read ({quoted(error)})"
        ) from None


def _columns(frame: Any) -> list[pl.Series]:
    if not isinstance(frame, _StandIn) or frame.name != "DataFrame":
        raise ValueError("it holds something else")
    manager = frame.state.get("_mgr") or frame.state["_data"]
    if manager.arguments:
        parts = [block.arguments[:2] for block in manager.arguments[0]]
        axes = manager.arguments[1]
    else:  # before pandas 1.3
        stored = manager.state[3]["0.14.1"]
        parts = [(block["values"], block["mgr_locs"]) for block in stored["blocks"]]
        axes = stored["axes"]
    if "data" not in axes[0].arguments[1]:
        raise ValueError("its columns have no plain names")
    names = _series(axes[0].arguments[1]["data"])[0].cast(pl.String).fill_null("").to_list()
    columns: dict[int, pl.Series] = {}
    for values, places in parts:
        at = (
            range(len(names))[slice(*places.arguments)] if places.name == "slice" else _array(places).tolist()
        )
        columns.update(zip(at, _series(values), strict=True))
    if len({len(column) for column in columns.values()}) != 1:
        raise ValueError("it has no columns, or they differ in length")
    return [columns[index].alias(name) for index, name in enumerate(names)]


def _series(values: _StandIn) -> list[pl.Series]:
    """Return the columns in one of pandas' blocks."""
    if values.name in ("_reconstruct", "_frombuffer"):
        return [
            _objects(row) if row.dtype == object else _numbers(row) for row in np.atleast_2d(_array(values))
        ]
    state = values.state
    if isinstance(state, dict):
        if values.name == "ArrowStringArray":
            return [_arrow_texts(state.get("_pa_array") or state["_data"])]
        if "_mask" in state:
            return [_series(state["_data"])[0].set(pl.Series(_array(state["_mask"])), None)]
        dtype = state["_dtype"]
        data = next(state[key] for key in ("_ndarray", "_codes", "_data") if key in state)
    else:
        dtype, data = sorted(state[:2], key=lambda part: part.name in ("_reconstruct", "_frombuffer"))
    columns = _series(data)
    if dtype.name == "CategoricalDtype":
        categories = _series(dtype.state["categories"].arguments[1]["data"])[0]
        return [categories.gather(codes.set(codes < 0, None)) for codes in columns]
    if dtype.name == "DatetimeTZDtype":
        return [column.dt.replace_time_zone("UTC") for column in columns]
    return columns


def _numbers(values: NDArray[Any]) -> pl.Series:
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(np.array(values, values.dtype.newbyteorder("=")), nan_to_null=True)


def _arrow_texts(array: _StandIn) -> pl.Series:
    kind, count, _, first, buffers = array.arguments[0][:5]
    present, offsets, data = map(_bytes, buffers)
    width = {"string": np.int32, "large_string": np.int64}[kind.arguments[0]]
    bounds = np.frombuffer(offsets, width)[first : first + count + 1].tolist()
    texts = pl.Series([data[start:end].decode() for start, end in pairwise(bounds)], dtype=pl.String)
    bits = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")[first : first + count]
    return texts.set(pl.Series(bits == 0), None) if present else texts


def _bytes(buffer: Any) -> bytes:
    if isinstance(buffer, _StandIn):
        return _bytes(buffer.arguments[0] if buffer.arguments else None)
    return bytes(memoryview(buffer or b""))


def _objects(values: NDArray[Any]) -> pl.Series:
    try:
        return pl.Series([value if type(value) is str else _text(value) for value in values], dtype=pl.String)
    except TypeError:
        # This matters only if the column is read, and is then refused as one that holds no plain values.
        return pl.repeat(None, len(values), dtype=pl.Duration, eager=True)


def _text(value: Any) -> str | None:
    if isinstance(value, _StandIn) and value.name == "scalar":
        value = np.frombuffer(value.arguments[1], _dtype(value.arguments[0]))[0].item()
    elif isinstance(value, _StandIn) and value.name == "datetime" and len(value.arguments) == 1:
        packed = value.arguments[0]
        year, microseconds = int.from_bytes(packed[:2]), int.from_bytes(packed[7:])
        month, day, hour, minute, second = packed[2:7]
        return datetime(year, month & 127, day, hour, minute, second, microseconds).isoformat()
    elif isinstance(value, _StandIn) and value.name in ("_unpickle_timestamp", "Timestamp"):
        unit = {7: "s", 8: "ms", 9: "us", 10: "ns"}[(*value.arguments, 10)[3]]
        moment: Any = np.array(value.arguments[0], np.int64).view(f"M8[{unit}]")
        return f"{moment}{'Z' if value.arguments[2] else ''}"
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, int):
        return str(value).lower()
    if value is None or getattr(value, "name", None) in ("NA", "_nat_unpickle", "__nat_unpickle"):
        return None
    raise TypeError("a cell holds more than a plain value")


def _array(call: _StandIn) -> NDArray[Any]:
    if call.name == "_frombuffer":
        data, stored, shape, order = call.arguments[:4]
    else:
        _, shape, stored, fortran, data = call.state
        order = "F" if fortran else "C"
    dtype = _dtype(stored)
    flat = np.fromiter(data, object, len(data)) if dtype.hasobject else np.frombuffer(data, dtype)
    return flat.reshape(shape, order=order)


def _dtype(call: _StandIn) -> np.dtype[Any]:
    code, order = call.arguments[0], call.state[1]
    if not _PLAIN_DTYPE.fullmatch(code) or order not in ("<", ">", "|"):
        raise ValueError("a column has a type that no log needs")
    unit = f"[{call.state[8][1][0].decode()}]" if code[0] in "Mm" else ""
    return np.dtype(object if code[0] == "O" else order + code + unit)
