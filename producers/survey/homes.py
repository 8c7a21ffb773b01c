"""The partition to which the platform sends each learner's events."""

from collections.abc import Sequence
from itertools import islice
from operator import eq

from models.engine.erasure import KEY_PREFIX
from models.engine.history import learner_of
from producers.partitioners import Partitioner, partitions_for
from producers.survey.tables import Table

_SAMPLE = 20_000
# A few learners may have been placed by hand, or by a test.
_FITS = 0.95
USUAL: tuple[Partitioner, ...] = ("murmur2", "crc32")


class Homes:
    def __init__(self, partitions: int, tables: Sequence[Table]) -> None:
        """Start from the rows. If a backfill left two copies of one, the home is where it went on."""
        self.partitions = partitions
        self.seen: dict[bytes, int] = {}
        for number, table in enumerate(tables):
            self.seen |= dict.fromkeys(table.rows.keys() - self.seen.keys(), number)
        for number, table in enumerate(tables):
            for key in [key for key in table.rows if self.seen.get(key, number) != number]:
                ours, theirs = answers(table.rows[key]), answers(tables[self.seen[key]].rows[key])
                if ours == theirs:
                    del self.seen[key]
                elif ours > theirs:
                    self.seen[key] = number
        self.seen = {key: number for key, number in self.seen.items() if not key.startswith(KEY_PREFIX)}

    def partitioners(self) -> list[Partitioner]:
        """Return those that put the learners where they are. With no evidence, both usual ones do."""
        keys = list(islice(self.seen, _SAMPLE))
        homes = [self.seen[key] for key in keys]

        def fits(partitioner: Partitioner) -> bool:
            agreeing = sum(map(eq, partitions_for(keys, self.partitions, partitioner), homes, strict=True))
            return agreeing >= _FITS * len(keys)

        return list(filter(fits, USUAL)) or (["fnv1a"] if fits("fnv1a") else [])

    def likeliest(self) -> Partitioner:
        return (self.partitioners() or USUAL)[0]

    def of(self, learners: Sequence[bytes], partitioner: Partitioner) -> list[int]:
        """Return where each learner has been seen, or else where this partitioner puts them."""
        computed = partitions_for(learners, self.partitions, partitioner)
        return list(map(self.seen.get, learners, computed, strict=True))


def answers(stored: bytes) -> int:
    return int(learner_of(stored)["submissions"])
