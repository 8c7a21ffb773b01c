"""Features of a platform's own fields, which are known only from the bundle."""

import math

from models.engine.columns import Columns, Entry, Floats
from models.engine.features.declare import NAN, Feature, recent
from models.jit import inner
from models.schema.fields import Field

# For each field, a session keeps so many numbers: the field's code, and its values' count, sum and recent
# average.
KEPT = 4
# Each field fills so many columns of the features: its value, and the session's sum, mean and recent average.
COLUMNS = 4


def features_of(field: Field) -> dict[int, Feature]:
    """Return the features that suit the field's kind, by their place among its columns."""
    name = field.name.replace("{", "{{").replace("}", "}}")

    def feature(
        suffix: str, high: str, low: str | None, kind: Entry = "number", unit: Entry = None
    ) -> Feature:
        shared: Entry = {"needs": field.name, "group": f"own {field.name}", "kind": kind, "unit": unit}
        return Feature(field.name + suffix, high, _unread, if_low=low, **shared)

    if field.kind == "label":
        return {0: feature("", f"Learners often stop where {name} is {{}}.", None, "label")}
    if field.kind == "flag":
        total = f"{{}} answer{{s}} so far had {name}."
        lately = f"About {{}} of the latest answers had {name}."
        return {
            0: feature("", f"This answer has {name}.", f"This answer does not have {name}.", "flag"),
            1: feature(".total", total, total, unit="count"),
            3: feature(".recent", lately, lately, unit="share"),
        }
    sentences = {
        0: ("", f"On this answer, {name} is {{}}."),
        2: (".mean", f"In this session, {name} averages {{}}."),
        3: (".recent", f"Lately, {name} averages {{}}."),
    }
    return {place: feature(suffix, text, text) for place, (suffix, text) in sentences.items()}


def _unread(_: object) -> float:
    """`describe` computes an own field's features, since compiled code cannot learn a new declaration."""
    return NAN


@inner
def observe(session: Entry, events: Columns, i: int) -> None:
    kept = session.own
    for field in range(len(events.own)):
        at = _bring_forward(session, events.own_codes[field], field)
        value = events.own[field, i]
        if not math.isnan(value):
            kept[at + 1] += 1
            kept[at + 2] += value
            kept[at + 3] = recent(kept[at + 3], value, kept[at + 1])
    session.own_fields = len(events.own)


@inner
def describe(out: Floats, session: Entry, events: Columns, i: int) -> None:
    for field in range(len(events.own)):
        to, at = COLUMNS * field, KEPT * field
        count = session.own[at + 1]
        out[to] = events.own[field, i]
        out[to + 1] = session.own[at + 2] if count else NAN
        out[to + 2] = out[to + 1] / count
        out[to + 3] = session.own[at + 3] if count else NAN


@inner
def _bring_forward(session: Entry, code: float, field: int) -> int:
    """Move a field's totals to its place in this model's order, or start them there. Return where that is."""
    kept, found = session.own, field
    while found < session.own_fields and kept[KEPT * found] != code:
        found += 1
    if found == session.own_fields:
        session.own_fields += 1
        for each in range(KEPT):
            kept[KEPT * found + each] = 0 if each else code
    for each in range(KEPT if found != field else 0):
        a, b = KEPT * field + each, KEPT * found + each
        kept[a], kept[b] = kept[b], kept[a]
    return KEPT * field
