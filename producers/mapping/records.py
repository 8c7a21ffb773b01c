"""This module finds the records in JSON texts, through any arrays and envelopes, and makes blocks of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from models.schema.fields import EVENT_FIELDS
from producers.mapping import objects
from producers.mapping.block import MAX_CELLS, NESTED, Block, mask, nothing, quoted
from producers.mapping.columns import CONTEXT, MissingColumn, context_key, mentions
from producers.mapping.database import QueryError
from producers.mapping.options import LogOptions
from producers.mapping.paths import Path, as_json, named, plain, reach
from producers.mapping.sql import expression

NO_RECORD = "nothing at --record"
_ROWS = MAX_CELLS // objects.MOST_KEYS
_STATEMENT_KEYS = ("actor", "verb", "@context")
_LIST_KEYS = ("statements", "data")  # of a store's page and of a Caliper envelope


def blocks(texts: pl.Series, places: pl.DataFrame, options: LogOptions) -> Iterator[Block]:
    """Yield the records in JSON texts. A text is one record, or an array of them."""
    return _descend(Block([], places, texts=texts), _record_path(options), options)


def within(table: Block, options: LogOptions) -> Iterator[Block]:
    """Yield the records that lie in a column of a table, or the table itself if the user named none."""
    if path := _record_path(options):
        if reach(table, path[:1]) is None:
            raise MissingColumn(f"has no column {quoted(path[0])} for --record")
        yield from _descend(_step(table, path[0]), path[1:], options)
    else:
        yield table


def _record_path(options: LogOptions) -> Path:
    if not options.record:
        return ()
    try:
        path = expression(options.record).path
    except QueryError:
        path = None
    # Every item of an array is a record, so a place in one means nothing here.
    return tuple(step for step in path or options.record.split(".") if isinstance(step, str))


def _descend(block: Block, path: Path, options: LogOptions) -> Iterator[Block]:
    for part in _objects(block, options):
        if path:
            yield from _descend(_step(part, path[0]), path[1:], options)
        elif (texts := _listed_statements(part, options)) is None:
            yield from _by_kind(part, options)
        else:
            for listed in _objects(replace(part, columns=[], texts=texts), options):
                yield from _by_kind(listed, options)


def _step(block: Block, key: str | int) -> Block:
    found = reach(replace(block, outer=()), (key,))
    texts = nothing(block, pl.String) if found is None else as_json(found)
    inner = replace(block, columns=[], outer=[*block.columns, *block.outer], texts=texts, separator=None)
    return inner.without(texts.is_null(), NO_RECORD)


def _objects(block: Block, options: LogOptions) -> Iterator[Block]:
    """Yield the objects, with those of an array as rows of their own, and refuse everything else."""
    is_wanted = _wanted_keys(options)
    block = _spread(block)
    for start in range(0, max(len(block), 1), _ROWS):
        part = block
        if len(block) > _ROWS:
            part = block.take(pl.int_range(start, min(start + _ROWS, len(block)), eager=True))
            part = _without_findings(part) if start else part
        columns, broken = objects.cut(_texts(part), is_wanted)
        yield replace(part, columns=columns).refusing(broken, "is not a valid JSON object")


def _wanted_keys(options: LogOptions) -> Callable[[str], bool]:
    """Return a test for the keys that need a column, however many others come before them."""
    asked = (*options.expressions, *options.features, *options.extra, options.record or "")
    known = (*(field.name for field in EVENT_FIELDS), *_STATEMENT_KEYS, *_LIST_KEYS)
    names = {name for text in (*asked, *known) for name in mentions(text)}
    has_context = options.columns.get(CONTEXT) != ""
    return lambda key: plain(key) in names or (has_context and bool(context_key(key)))


def _spread(block: Block) -> Block:
    """Give each item of an array a row of its own."""
    is_array = _texts(block).str.contains(r"^\s*\[")
    if not is_array.any():
        return block
    rows: list[int] = []
    texts: list[str] = []
    in_array: list[bool] = []
    for row, (text, may_be) in enumerate(zip(_texts(block), is_array, strict=True)):
        items = objects.items(text) if may_be else None
        found = [text] if items is None else items
        rows += [row] * len(found)
        texts += found
        in_array += [items is not None] * len(found)
    block = replace(block.take(pl.Series(rows, dtype=pl.UInt32)), texts=pl.Series(texts, dtype=pl.String))
    is_item = pl.Series(in_array, dtype=pl.Boolean) | block.places["item"].is_not_null()
    item = pl.when(is_item).then(pl.int_range(pl.len()).over("line"))
    return replace(block, places=block.places.with_columns(item=item))


def _listed_statements(block: Block, options: LogOptions) -> pl.Series | None:
    """Return the texts with its list in place of each store's page and Caliper envelope, if there is any."""
    texts = None
    for column in block.columns:
        if column.name in _LIST_KEYS:
            # A record of a platform's own may have a list called `data` too, but not one of statements.
            content = "" if column.name == "statements" else r'(?s:.*"(?:actor|@context)"|\s*\]$)'
            is_list = column.str.contains(rf"^{NESTED}\[{content}").fill_null(False)
            is_list &= ~_is_platform_record(block, options)
            if is_list.any():
                texts = as_json(column).zip_with(is_list, _texts(block) if texts is None else texts)
    return texts


def _by_kind(block: Block, options: LogOptions) -> Iterator[Block]:
    """Yield the plain records and the xAPI or Caliper statements apart."""
    is_marked = _has(block, [column for column in block.columns if column.name in _STATEMENT_KEYS])
    if is_marked.any():
        # Caliper may describe an entity beside its events, so one statement speaks for its whole message.
        lines = block.places["line"]
        is_marked = lines.is_in(lines.filter(is_marked).implode()) & ~_is_platform_record(block, options)
    if not is_marked.any():
        yield block
        return
    if not is_marked.all():
        others = block.take((~is_marked).arg_true())
        yield replace(others, columns=[column for column in others.columns if column.count()])
        block = _without_findings(block.take(is_marked.arg_true()))
    yield replace(block, are_statements=True)


def _is_platform_record(block: Block, options: LogOptions) -> pl.Series:
    """A record may have a key such as `actor` and yet be a platform's own, as the user's mapping shows."""
    if not options.columns.get("learner_id"):
        return _has(block, named(block.columns, "learner_id"))
    return _has(block, named(block.columns, "correct")) | bool(options.columns.get("correct"))


def _has(block: Block, columns: list[pl.Series]) -> pl.Series:
    found = mask(len(block))
    for column in columns:
        found |= column.is_not_null()
    return found


def _without_findings(block: Block) -> Block:
    """What was left out of a block is reported with its first part only."""
    return replace(block, invalid=[], skipped=Counter())


def _texts(block: Block) -> pl.Series:
    assert block.texts is not None
    return block.texts
