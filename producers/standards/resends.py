"""This module recognises an answer that a client sent again under a new id."""

from collections import OrderedDict

from producers.standards.facts import Fact

# Nobody gives the same answer to the same question twice within this time.
_WINDOW_MS = 500
_REMEMBERED = 100_000


class Resends:
    def __init__(self) -> None:
        self._recent = OrderedDict[tuple[int, int], tuple[int, str]]()

    def first_id(self, fact: Fact) -> str | None:
        """Return the id under which an answer first came, so that the engine counts a copy as a duplicate."""
        if not (fact.id and fact.time and fact.response is not None):
            return fact.id
        time = round(fact.time.timestamp() * 1000)
        content = hash((fact.learner, fact.session, fact.item, fact.correct, fact.response))
        slot = time // _WINDOW_MS
        for near in (slot, slot - 1, slot + 1):
            if (first := self._recent.get((content, near))) and abs(time - first[0]) < _WINDOW_MS:
                return first[1]
        self._recent[content, slot] = time, fact.id
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return fact.id
