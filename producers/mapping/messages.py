"""The bridge and the gateway turn live messages into events here, with the mapping that reads files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import orjson
import polars as pl

from models.errors import StopoutError
from models.schema.decode import decode
from models.schema.table import SCHEMA, TIME_FORMAT, context_columns
from producers.mapping import advice, objects, records
from producers.mapping.block import Block, at_lines
from producers.mapping.columns import CONTEXT, check_sql, context_key
from producers.mapping.options import LogOptions
from producers.mapping.paths import plain
from producers.mapping.rows import RowReader
from producers.standards import Origin, Standards

_BOM = b"\xef\xbb\xbf"
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?")


class Message(NamedTuple):
    value: bytes  # JSON: one record, an array of records, or xAPI or Caliper in any wrapping
    source: str = ""  # seeds the ids of statements that have none, so it must tell messages apart
    timestamp_ms: int | None = None  # dates statements that have no time


class Accepted(NamedTuple):
    message: int
    index: int  # type: ignore[assignment]  # the record's place in its message, from 0
    event: dict[str, Any]  # valid for a worker, as JSON under the key `learner_id`


class Problem(NamedTuple):
    message: int
    index: int | None  # type: ignore[assignment]  # None where the message is no array
    field: str | None
    cause: str  # never quotes a value, which might name a learner

    def __str__(self) -> str:
        record = "the message" if self.index is None else f"record {self.index + 1}"
        return f"{record}: `{self.field}` {self.cause}" if self.field else f"{record} {self.cause}"


@dataclass
class Translated:
    events: list[Accepted] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


class Translator:
    def __init__(self, options: LogOptions, *, keep_unknown: bool = False, date_on_arrival: bool = False):
        """With `keep_unknown`, an unmapped event keeps its other plain values, since a model may read them.

        With `date_on_arrival`, any record without a time gets that of its message.
        """
        check_sql(options, is_live=True)
        self._options, self._date_on_arrival = options, date_on_arrival
        self._standards = Standards(options.key) if options.key else None
        is_mapped = bool(options.expressions or options.columns or options.record)
        self._keep_unknown = keep_unknown and not is_mapped
        changes_values = options.epoch_seconds or options.pass_mark is not None or options.features
        self._may_be_plain = not (is_mapped or changes_values)

    def translate(self, messages: Sequence[Message]) -> Translated:
        """Return the events in the order of their messages. No bytes make this raise."""
        done = Translated()
        left = self._take_plain(messages, done) if self._may_be_plain else list(range(len(messages)))
        if left:
            self._map(messages, left, done)
            done.events.sort(key=lambda each: each.message)
            done.problems.sort(key=lambda each: (each.message, each.index or 0))
        return done

    def _take_plain(self, messages: Sequence[Message], done: Translated) -> list[int]:
        """Accept the messages that a worker would take as they are, which is far quicker. Return the rest."""
        found: list[Accepted] = []
        left: set[int] = set()
        for number, message in enumerate(messages):
            value = objects.parsed(message.value)
            items = value if isinstance(value, list) else [value]
            for index, item in enumerate(items):
                if type(item) is not dict or not _is_plain(names := tuple(item)):
                    left.add(number)
                    break
                if _unknown(names):
                    item = {name: item[name] for name in item if name in _FIELDS} | self._others(item)
                if self._date_on_arrival and item.get("time") is None:
                    item["time"] = message.timestamp_ms
                found.append(Accepted(number, index, item))
        if found:
            keys = [str(each.event["learner_id"]).encode() for each in found]
            refusals = decode(keys, [_dumped(each.event) for each in found])[1]
            left |= {found[place].message for place in refusals}
        done.events += [each for each in found if each.message not in left] if left else found
        return sorted(left)

    def _map(self, messages: Sequence[Message], numbers: list[int], done: Translated) -> None:
        texts = {}
        for number in numbers:
            try:
                texts[number] = messages[number].value.removeprefix(_BOM).decode()
            except UnicodeDecodeError:
                done.problems.append(Problem(number, None, None, "is not UTF-8 text"))
        try:
            part = self._mapped(messages, texts)
        except StopoutError as error:
            # One message has spoiled the batch, as by a context with hundreds of keys. Halving finds it.
            numbers = list(texts)
            if len(numbers) == 1:
                done.problems.append(Problem(numbers[0], None, None, str(error)))
            else:
                self._map(messages, numbers[: len(numbers) // 2], done)
                self._map(messages, numbers[len(numbers) // 2 :], done)
            return
        done.events += part.events
        done.problems += part.problems
        done.skipped += part.skipped

    def _mapped(self, messages: Sequence[Message], texts: dict[int, str]) -> Translated:
        def origin(number: int) -> Origin:
            return Origin(*messages[number][1:])

        options = self._options
        reader = RowReader(
            options, dict(options.features), self._standards, origin, date_on_arrival=self._date_on_arrival
        )
        done = Translated()
        envelope: str | None = None
        places = at_lines(pl.Series(list(texts), dtype=pl.Int64))
        for block in records.blocks(pl.Series(list(texts.values()), dtype=pl.String), places, options):
            valid, frame = reader.events(reader.wanted(block))
            done.events += self._accepted(valid, frame)
            if len(block) and not len(frame):
                envelope = envelope or advice.record_path(block.columns, options.record)
        for each in reader.findings.first_invalid:
            cause = each.cause
            if envelope and each.field == "learner_id" and each.value is None:
                cause += f". If the record lies in an envelope, add --record {envelope}"
            done.problems.append(Problem(each.line, each.item, each.field, cause))
        done.skipped = +reader.findings.skipped
        return done

    def _accepted(self, block: Block, frame: pl.DataFrame) -> list[Accepted]:
        if frame.is_empty():
            return []
        frame = frame.select(column for column in frame if column.count())
        if "time" in frame:
            frame = frame.with_columns(pl.col("time").dt.to_string(TIME_FORMAT))
        untyped = [name for name, kind in self._options.features.items() if not kind and name in frame]
        context_keys = {name: context_key(name) for name in context_columns(frame.columns)}
        found = []
        # Polars writes a number of single precision with no more digits than it has.
        lines = frame.write_ndjson().split("\n")
        for row, (message, index) in enumerate(block.places.rows()):
            event = {name: value for name, value in orjson.loads(lines[row]).items() if value is not None}
            if named := {key: event.pop(name) for name, key in context_keys.items() if name in event}:
                event[CONTEXT] = named
            for name in untyped:
                if _SCALAR.fullmatch(event.get(name, "")):
                    event[name] = orjson.loads(event[name])
            if self._keep_unknown and block.texts is not None and not block.are_statements:
                event = self._others(objects.parsed(block.texts[row]) or {}) | event
            found.append(Accepted(message, index or 0, event))
        return found

    def _others(self, record: dict[str, Any]) -> dict[str, Any]:
        names = _unknown(tuple(record)) if self._keep_unknown else ()
        return {name: record[name] for name in names if not isinstance(record[name], dict | list)}


_FIELDS = frozenset((*SCHEMA, CONTEXT))
_SPELLINGS = frozenset(map(plain, _FIELDS))


@lru_cache(1024)
def _unknown(keys: tuple[str, ...]) -> list[str]:
    """Return the keys that are no field, in any spelling."""
    return [key for key in keys if plain(key) not in _SPELLINGS and not context_key(key)]


@lru_cache(1024)
def _is_plain(keys: tuple[str, ...]) -> bool:
    return "learner_id" in keys and _FIELDS.issuperset(set(keys).difference(_unknown(keys)))


def _dumped(event: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(event)  # orjson's results take 4 KB each, however short they are
    except RecursionError:
        return b""
