"""What a bundle is made of. Compiled code checks no bounds, so each part checks itself when it is made."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from models.engine.catalog import PHASE_COUNT

MAX_DEPTH = 12
MAX_INPUTS = 1024
MAX_BINS = 10
# Inputs are cut off at this many standard deviations.
INPUT_LIMIT = 6.0
# The blend reads each member's log-odds only this far from zero.
ODDS_LIMIT = 7.0
# Together with these limits, no sum in the network can leave single precision.
MAX_WEIGHT = 1e6

Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
Value = Annotated[float, Meta(ge=-1e30, le=1e30)]
Code = Annotated[int, Meta(ge=0, lt=2**24)]
Form = Literal["plain", "log", "missing", "is", "rate", "count", "progress"]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _require_weights(*arrays: np.ndarray) -> None:
    for array in arrays:
        require(array.dtype == np.float32 and (abs(array) <= MAX_WEIGHT).all(), "a weight is out of range")


class Input(Struct, frozen=True, omit_defaults=True):
    """One number that the model reads: (a form of a feature - centre) / scale, or 0 where it is missing.

    `is` tests for the label `codes[0]`, `count` counts the answers in that phase, and `rate` looks up a
    label's rate, such as that of dropout. `progress` is how far the session's right answers exceed those that
    are usual with the label, which are its rate.
    """

    feature: str
    form: Form
    centre: Value = 0.0
    scale: Annotated[float, Meta(ge=1e-30, le=1e30)] = 1.0
    codes: tuple[Code, ...] = ()
    rates: tuple[Share, ...] = ()

    def __post_init__(self) -> None:
        require((self.form == "count") == (self.feature == PHASE_COUNT.name), "only phases are counted")
        wanted = 1 if self.form in ("is", "count") else len(self.rates)
        require(len(self.codes) == wanted, "an input has the wrong number of labels")
        require(self.form in ("rate", "progress") or not self.rates, "an input has rates that it cannot use")
        require(all(a < b for a, b in pairwise(self.codes)), "labels are out of order")


def features_behind(inputs: Iterable[Input]) -> list[str]:
    return list(dict.fromkeys(each.feature for each in inputs))


class Trees(Struct, frozen=True, eq=False):
    """One base learner as perfect binary trees, a row each, level by level. Greater values go right."""

    name: str
    link: Literal["odds", "probability"]  # what `bias` and the trees' leaves add up to
    bias: Weight
    inputs: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray

    def __post_init__(self) -> None:
        require(self.leaves.ndim == 2 and len(self.leaves), "a base learner has no trees")
        count, width = self.leaves.shape
        require(width in [2**depth for depth in range(1, MAX_DEPTH + 1)], "a tree is not perfect")
        require(self.inputs.shape == self.thresholds.shape == (count, width - 1), "a tree is not perfect")
        require(self.inputs.dtype == np.uint16, "a tree's inputs are not indexes")
        _require_weights(self.thresholds, self.leaves)


class Layer(Struct, frozen=True, eq=False):
    weights: np.ndarray  # inputs by outputs
    biases: np.ndarray

    def __post_init__(self) -> None:
        require(self.weights.ndim == 2 and self.weights.shape[1:] == self.biases.shape, "a layer is ragged")
        require(0 < len(self.biases) <= MAX_INPUTS, "a layer has too many units, or none")
        _require_weights(self.weights, self.biases)


class Stacked(Struct, frozen=True, eq=False):
    """The whole model.

    The network reads the inputs and then the base learners' probabilities. The log-odds of the risk are
    `blend` times the log-odds of each base learner and of the network, plus `linear` times the inputs,
    plus `bias`.
    """

    inputs: Annotated[tuple[Input, ...], Meta(min_length=1, max_length=MAX_INPUTS)]
    learners: Annotated[tuple[Trees, ...], Meta(min_length=1, max_length=16)]
    network: Annotated[tuple[Layer, ...], Meta(min_length=1, max_length=16)]
    blend: tuple[Weight, ...]
    linear: tuple[Weight, ...]
    bias: Weight

    def __post_init__(self) -> None:
        width = len(self.inputs)
        require(all(trees.inputs.max() < width for trees in self.learners), "a tree reads past the inputs")
        require(len(self.linear) == width, "the linear term does not fit the inputs")
        require(len(self.blend) == len(self.learners) + 1, "the blend does not fit its members")
        most = np.array([INPUT_LIMIT] * width + [1.0] * len(self.learners))
        for layer in self.network:
            require(len(layer.weights) == len(most), "the network's layers do not fit each other")
            most = most @ abs(layer.weights) + abs(layer.biases)
            require(most.max() < 1e37, "the network can overflow")
        require(len(most) == 1, "the network must have one output")

    @property
    def features(self) -> list[str]:
        return features_behind(self.inputs)


class Histogram(Struct, frozen=True):
    """How a feature, or the risk, was spread in training.

    A quantity's bin is the number of `edges` below it. A label's is its place among `edges`, or the next
    for any other label. The last of the `shares` is for missing values.
    """

    name: str
    edges: Annotated[tuple[Value, ...], Meta(max_length=MAX_BINS - 1)]
    shares: tuple[Share, ...]

    def __post_init__(self) -> None:
        require(self.name != PHASE_COUNT.name, "phase counts have no histogram")
        require(len(self.shares) == len(self.edges) + 2, "a histogram is ragged")


class Budgets(Struct, frozen=True):
    """Falling thresholds, and the rising share of scored sessions that each alerts among new learners."""

    thresholds: Annotated[tuple[Share, ...], Meta(min_length=1)]
    rates: tuple[Share, ...]
    default: Share

    def __post_init__(self) -> None:
        require(len(self.thresholds) == len(self.rates), "the table of alert rates is ragged")
        ordered = all(a > b for a, b in pairwise(self.thresholds)) and sorted(self.rates) == list(self.rates)
        require(ordered, "the table of alert rates is out of order")
