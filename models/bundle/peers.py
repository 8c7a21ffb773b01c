"""What is usual at each point of a session among learners who go on, which reasons compare with."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from models.bundle.parts import Histogram, require


class Peers(Struct, frozen=True, eq=False):
    """The tables have a row for each stretch of positions, and a column for each of `features`.

    `usual` is the median, or NaN where most learners have no value or no label prevails. `low` and `high`
    are the quartiles. None of them describes any one learner.
    """

    positions: tuple[int, ...]  # the last of each stretch but the final one, which has no end
    features: tuple[str, ...]
    low: np.ndarray
    usual: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        require(
            all(0 < a < b < 2**31 for a, b in pairwise((0.5, *self.positions))), "positions are out of order"
        )
        for table in (self.low, self.usual, self.high):
            fits = table.dtype == np.float32 and table.shape == (len(self.positions) + 1, len(self.features))
            require(fits, "the table of usual values is ragged")

    @classmethod
    def from_histograms(cls, histograms: Sequence[Histogram], labels: Collection[str]) -> Peers:
        """A bundle of format 1 knows only how each feature was spread over all positions together."""
        kept = [each for each in histograms if each.name not in ("risk", "position")]
        quartiles = np.full((3, 1, len(kept)), np.nan, np.float32)
        for column, each in enumerate(kept):
            if each.edges and each.name not in labels:
                shares = np.cumsum(each.shares[:-1])
                places = shares.searchsorted(shares[-1] * np.array([0.25, 0.5, 0.75]))
                quartiles[:, 0, column] = np.take(each.edges, places, mode="clip")
        return cls((), tuple(each.name for each in kept), *quartiles)
