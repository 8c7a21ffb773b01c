"""This module turns a block of xAPI or Caliper statements into a block with the fields of events."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import polars as pl

from models.schema.table import SCHEMA
from producers.mapping import objects
from producers.mapping.block import Block, Invalid
from producers.standards import Origin, Standards
from producers.standards.messages import Hashed

NO_KEY = (
    "holds xAPI or Caliper messages, whose learners are hashed with a secret key. "
    "Give it with --hash-key-file, or in STOPOUT_HASH_KEY. Make one with: openssl rand -hex 32"
)
_FIELDS = pl.Schema({"row": pl.UInt32} | {name: SCHEMA[name] for name in Hashed._fields})


def translated(block: Block, standards: Standards, origin: Callable[[int], Origin]) -> Block:
    """Return a row for each event. The statements of one line are one message."""
    assert block.texts is not None
    events = []
    invalid = list(block.invalid)
    skipped = block.skipped.copy()
    rows = zip(range(len(block)), *map(list, (*block.places, block.texts)), strict=True)
    for line, members in groupby(rows, key=itemgetter(1)):
        numbers, _, items, texts = zip(*members, strict=True)
        numbered = [(item or 0, objects.parsed(text)) for item, text in zip(items, texts, strict=True)]
        result = standards.translate(numbered, origin(line))
        events += [(numbers[place], *event) for place, event in result.events]
        invalid += [Invalid(line, None, cause, item=items[place]) for place, cause in result.errors]
        skipped.update(result.skipped)
    found = pl.DataFrame(events, schema=_FIELDS, orient="row")
    # A statement's keys are not for the user to map one by one, so they do not count as ignored columns.
    block = replace(block, columns=[], outer=[*block.columns, *block.outer], invalid=invalid, skipped=skipped)
    return replace(block.take(found["row"]), fields=found.drop("row").to_dict())
