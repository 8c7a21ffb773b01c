"""Whether a crowd of learners was trained on, from a sketch that cannot say so of any one of them."""

import hashlib
import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from models.engine.columns import Hashes

# So many learners share a counter that one learner moves it by about a third of its noise.
CROWD = 8


class Overlap(NamedTuple):
    share: float  # the estimated share of the given learners that the model trained on
    error: float  # that estimate's standard error

    @property
    def seen(self) -> bool:
        """Chance alone gives this for about one in 700 sets of new learners."""
        return self.share > 3 * self.error


class Sketch(Struct, frozen=True):
    """A count sketch: each learner adds 1 to one counter, or takes 1 from it."""

    counters: Annotated[tuple[Annotated[int, Meta(ge=-(2**31), lt=2**31)], ...], Meta(min_length=1)]
    digest: str  # of the whole set, so that the very same learners are recognised for certain

    @classmethod
    def of(cls, learner_hashes: Hashes) -> Sketch:
        learners = np.unique(learner_hashes)
        size = max(1, len(learners) // CROWD)
        counters = np.bincount(*_places(learners, size), minlength=size)
        return cls(tuple(counters.astype(int).tolist()), _digest(learners))

    def overlap(self, learner_hashes: Hashes) -> Overlap:
        learners = np.unique(learner_hashes)
        if _digest(learners) == self.digest:
            return Overlap(1.0, 0.0)
        places, signs = _places(learners, len(self.counters))
        votes = np.array(self.counters)[places] * signs
        # A class has so few counters that all can be near 0 by chance, which would pass for certainty.
        variance = max(float((votes**2).mean()), CROWD)
        return Overlap(float(votes.mean().clip(0, 1)), math.sqrt(variance / len(learners)))


def _places(learners: Hashes, size: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    # The lowest bit of a hash is always set.
    bits = (learners >> np.uint64(1)).astype(np.int64)
    return (bits >> 1) % size, (bits & 1) * 2.0 - 1


def _digest(learners: Hashes) -> str:
    return hashlib.sha256(learners.astype("<u8").tobytes()).hexdigest()[:16]
