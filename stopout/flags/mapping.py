"""The flags that say how a platform's records become events, on the command line or in a file."""

import codecs
import dataclasses
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

import typer

from models.errors import StopoutError
from stopout.flags.keys import HashKeyFile, load_key
from stopout.flags.mapping_file import read_mapping_file

if TYPE_CHECKING:
    from models.schema.fields import Field, Kind
    from producers.mapping.options import LogOptions

_KINDS = ("number", "flag", "label")
_NO_FEATURES = {
    "fehler": "it tells how a session will end",
    **dict.fromkeys(("gender", "sexm", "sexw"), "no model may read a learner's gender"),
}


@dataclass(frozen=True)
class MappingFlags:
    mapping: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The flags for reading, saved as TOML.")
    ] = None
    map: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=SOURCE", help="Read a field from a column or SQL; FIELD= leaves it out."),
    ] = None
    where: Annotated[str | None, typer.Option(metavar="SQL", help="Read only rows for which this holds.")] = (
        None
    )
    record: Annotated[
        str | None, typer.Option(metavar="PATH", help="Each record lies here, as in payload.after.")
    ] = None
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN[:KIND]", help="A number, flag or label of the platform's own."),
    ] = None
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For times without an offset, as in Europe/Berlin.")
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="How to read 01/02/2020.")
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="How to read 1,234.")] = None
    epoch_seconds: Annotated[
        bool, typer.Option("--epoch-seconds", help="Times that are numbers count seconds.")
    ] = False
    pass_mark: Annotated[
        float | None, typer.Option(metavar="X", help="`correct` holds a grade, and X or more is correct.")
    ] = None
    hash_key_file: HashKeyFile = None

    def options(self, extra: Sequence[str] = (), own_fields: Sequence[Field] = ()) -> LogOptions:
        """Return what the reader needs. `own_fields` are those of a model, whose kinds are settled."""
        from producers.mapping.options import LogOptions

        flags = self.merged()
        if flags.pass_mark is not None and not abs(flags.pass_mark) < float("inf"):
            raise StopoutError("--pass-mark must be a number")
        features = flags.features() | {field.name: field.kind for field in own_fields}
        columns = _columns(flags.map or [], [*features, *extra])
        _check_features(features, columns)
        return LogOptions(
            columns=columns,
            where=(flags.where or "").strip() or None,
            record=(flags.record or "").strip() or None,
            features=features,
            extra=tuple(extra),
            timezone=_zone(flags.timezone) if flags.timezone else None,
            dates=flags.dates,
            decimal=flags.decimal,
            epoch_seconds=flags.epoch_seconds,
            pass_mark=flags.pass_mark,
            key=load_key(flags.hash_key_file),
        )

    def features(self) -> dict[str, Kind | None]:
        found: dict[str, Kind | None] = {}
        for text in self.feature or ():
            name, colon, kind = text.strip().rpartition(":")
            if colon and kind in _KINDS:
                found[name] = cast("Kind", kind)
            else:
                found.setdefault(text.strip(), None)
        return found

    def merged(self) -> Self:
        """Return these flags, with those of the mapping file wherever the command line is silent."""
        if self.mapping is None:
            return self
        saved, changes = read_mapping_file(self.mapping, LogFlags), dict[str, Any](mapping=None)
        for flag in dataclasses.fields(self):
            given = getattr(self, flag.name)
            if flag.name in saved and flag.name in ("map", "feature"):
                typed = {text.partition("=")[0].strip() for text in given or ()}
                kept = [text for text in saved[flag.name] if text.partition("=")[0].strip() not in typed]
                changes[flag.name] = [*kept, *(given or ())]
            elif flag.name in saved and (given is None or given is False):
                changes[flag.name] = saved[flag.name]
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class LogFlags(MappingFlags):
    """A file needs these flags as well."""

    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of text that is not UTF-8.")] = None
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook with several logs.")] = None
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Go on without the rows that are not valid events.")
    ] = False

    def options(self, extra: Sequence[str] = (), own_fields: Sequence[Field] = ()) -> LogOptions:
        flags = self.merged()
        options = MappingFlags.options(flags, extra, own_fields)
        return dataclasses.replace(options, encoding=_encoding(flags.encoding or "utf-8"), sheet=flags.sheet)


def _columns(pairs: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    from models.schema.fields import EVENT_FIELDS

    fields, columns = [field.name for field in EVENT_FIELDS], dict[str, str]()
    for pair in pairs:
        field, equals, source = (part.strip() for part in pair.partition("="))
        is_context = field.startswith("context.") and field != "context."
        if not equals or not (field in fields or field in own or is_context):
            raise StopoutError(
                f"--map takes FIELD=COLUMN or FIELD=SQL, not {pair!r}. The fields are {', '.join(fields)}, "
                "context.NAME, and any that --feature names. In a mapping file, other flags go above [map]"
            )
        if columns.setdefault(field, source) != source:
            raise StopoutError(f"--map names two columns for {field}")
    return columns


def _check_features(features: dict[str, Kind | None], columns: dict[str, str]) -> None:
    from models.schema.fields import EVENT_FIELDS, MAX_OWN_FIELDS
    from producers.mapping.columns import mentions
    from producers.mapping.paths import plain

    if len(features) > MAX_OWN_FIELDS:
        raise StopoutError(f"--feature takes at most {MAX_OWN_FIELDS} columns, not {len(features)}")
    for name in features:
        for word in {plain(name), *mentions(columns.get(name, ""))} & _NO_FEATURES.keys():
            raise StopoutError(f"--feature cannot take {name}, since {_NO_FEATURES[word]}")
        if name.startswith("context."):
            raise StopoutError(f"--feature cannot take {name}, since no model reads the context")
        if not 0 < len(name) <= 64 or not name.isprintable():
            raise StopoutError(f"--feature takes a name of 1 to 64 printable characters, not {name!r}")
        if plain(name) in (plain(field.name) for field in EVENT_FIELDS):
            raise StopoutError(f"--feature is for a platform's own fields, and {name} is one of Stopout's")


def _zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones() - {"localtime", "Factory"}}
    if name.lower() not in zones:
        raise StopoutError(f"--timezone takes a name such as Europe/Berlin or UTC, not {name!r}")
    return zones[name.lower()]


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError, ValueError:
        raise StopoutError(f"--encoding takes a name such as cp1252 or utf-16, not {name!r}") from None
