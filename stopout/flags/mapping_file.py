"""Reads a mapping file, which is TOML whose keys are the names of the flags."""

import tomllib
from pathlib import Path
from typing import Any, get_type_hints

from models.errors import StopoutError


def read_mapping_file(path: Path, flags: type) -> dict[str, Any]:
    """Return the saved values by their names in the dataclass `flags`."""
    import msgspec

    try:
        saved = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise StopoutError(f"{path} is not valid TOML: {error}") from None
    saved = {key.replace("-", "_"): value for key, value in saved.items()}
    types = get_type_hints(flags) | {"hash_key_file": str}
    del types["mapping"]
    for key, value in saved.items():
        flag = key.replace("_", "-")
        if key not in types:
            known = ", ".join(types).replace("_", "-")
            raise StopoutError(
                f"{path} has the key {flag!r}, which is no flag for reading. Those are {known}"
            )
        if key == "map" and isinstance(value, dict):
            value = _pairs(value)
        try:
            saved[key] = msgspec.convert(
                [value] if key == "feature" and type(value) is str else value, types[key]
            )
        except msgspec.ValidationError as error:
            raise StopoutError(f"{path} has a wrong value for {flag}: {error}") from None
    if "hash_key_file" in saved:
        saved["hash_key_file"] = path.parent / saved["hash_key_file"]
    return saved


def _pairs(table: dict[str, Any], prefix: str = "") -> list[Any]:
    """Spell a table as --map would. TOML makes a table of its own from the key `context.class`."""
    pairs = []
    for name, source in table.items():
        if isinstance(source, dict):
            pairs += _pairs(source, f"{prefix}{name}.")
        else:
            pairs.append(f"{prefix}{name}={source}" if isinstance(source, str | int | float) else source)
    return pairs
