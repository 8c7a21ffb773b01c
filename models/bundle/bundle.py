"""A trained model with all that serving needs, and its file. Opening one runs no code from it."""

import hashlib
import struct
import zlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from models import files
from models.bundle.parts import Budgets, Histogram, Input, Share, Stacked, features_behind, require
from models.bundle.peers import Peers
from models.bundle.sketch import Sketch
from models.bundle.timing import Timing
from models.engine.catalog import Catalog, catalog
from models.engine.policy import Thresholds
from models.errors import StopoutError
from models.schema.fields import Field

FORMAT = 2
MAX_BYTES = 64 * 2**20
_MAGIC = b"STOPOUT\n"
# The magic, the format, the length of the JSON, and the SHA-256 of the compressed JSON and arrays.
_HEAD = struct.Struct("<8sII32s")

# An alert clears once the odds fall to this share of the odds that raised it.
CLEAR_ODDS = 0.75
# The level `high` starts where this share of the alert rate would.
HIGH_SHARE = 1 / 3


def clear_below(elevated: float) -> float:
    return CLEAR_ODDS * elevated / (1 - elevated + CLEAR_ODDS * elevated)


def check_alert_rate(rate: float | None) -> None:
    if rate is not None and not 0 < rate <= 1:
        raise StopoutError(f"--alert-rate is a share of sessions, above 0 and at most 1, not {rate:g}.")


class Provenance(Struct, frozen=True):
    data_hash: str  # of the training examples, so the same for a log in any file format
    seed: int
    versions: dict[str, str]
    learners: int
    sessions: int
    dropouts: int
    submissions: int


class Summary(Struct, frozen=True):
    """What training chose, and how it did on out-of-fold learners."""

    auc: float
    base_rate: Share
    selection: str
    subsets: dict[str, float]  # each candidate set of inputs, with its validation error
    dropped: tuple[str, ...]  # features that were constant, mostly missing or copies of others
    parameters: dict[str, dict[str, Any]]
    too_good: dict[str, float] = {}  # own fields that probably know the future, with their AUC
    alerts: dict[str, Share] = {}  # the shares of first alerts that were "right" and "in_time"


class Bundle(Struct, frozen=True, eq=False, dict=True, kw_only=True):
    model: Stacked
    labels: dict[str, dict[int, str]]  # for each label feature, the texts of the codes that the model knows
    budgets: Budgets
    histograms: tuple[Histogram, ...]
    idle_ms: Annotated[int, Meta(gt=0, le=2**40)]
    horizon: Annotated[int, Meta(gt=0)] | None
    invented: bool
    fields: tuple[str, ...]  # optional event fields that the training log had, and that the inputs rest on
    closed_by: dict[str, Share]  # shares of the training sessions: "completed", "session_end" and "idle"
    learners: Sketch
    provenance: Provenance
    summary: Summary
    # A bundle of format 1 has none of these, and alerts on the risk alone.
    own_fields: tuple[Field, ...] = ()
    timing: Timing | None = None
    peers: Peers | None = None

    def __post_init__(self) -> None:
        described = [each.name for each in self.histograms if each.name != "risk"]
        for name in (*self.features, *described, *(self.peers.features if self.peers else ())):
            require(name in self.catalog.features, f"this release has no feature {name!r}")
        for trees in self.timing.ensembles if self.timing else ():
            require(trees.inputs.max() < len(self.inputs), "a tree reads past the inputs")

    @property
    def catalog(self) -> Catalog:
        return catalog(self.own_fields)

    @cached_property
    def id(self) -> str:
        text, arrays = self._contents()
        return hashlib.sha256(text + arrays).hexdigest()[:12]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.model.inputs + (self.timing.inputs if self.timing else ())

    @property
    def features(self) -> list[str]:
        return features_behind(self.inputs)

    @property
    def mix(self) -> float:
        """This is the weight of `leaving_soon` against the risk in the urgency that raises alerts."""
        return self.timing.mix if self.timing else 0.0

    @property
    def usual(self) -> Peers:
        return self.peers or Peers.from_histograms(self.histograms, self.labels)

    def thresholds(self, alert_rate: float | None = None) -> Thresholds:
        """Return the thresholds that alert nearest to this share of scored sessions."""
        check_alert_rate(alert_rate)
        rate = self.budgets.default if alert_rate is None else alert_rate
        elevated = self.budgets.thresholds[self._nearest(rate)]
        high = self.budgets.thresholds[self._nearest(self.alert_rate(rate) * HIGH_SHARE)]
        return Thresholds(clear_below(elevated), elevated, high)

    def alert_rate(self, wanted: float | None = None) -> float:
        """Return the share that `thresholds` really alerted. Ties, the cooldown and the cap can move it."""
        return self.budgets.rates[self._nearest(self.budgets.default if wanted is None else wanted)]

    def _nearest(self, rate: float) -> int:
        return int(abs(np.array(self.budgets.rates) - rate).argmin())

    def to_bytes(self) -> bytes:
        text, arrays = self._contents()
        body = zlib.compress(text + arrays)
        return _HEAD.pack(_MAGIC, FORMAT, len(text), hashlib.sha256(body).digest()) + body

    def save(self, path: Path) -> None:
        files.save(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Bundle:
        try:
            with path.open("rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES), str(path))
        except OSError as error:
            raise StopoutError(f"Cannot read the model {path}: {error.strerror}.") from error

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The file") -> Bundle:
        if not data.startswith(_MAGIC):
            raise StopoutError(f"{name} is not a Stopout model. `stopout train` writes one.")
        try:
            require(len(data) > _HEAD.size, "it is cut short")
            _, version, length, checksum = _HEAD.unpack_from(data)
            if version > FORMAT:
                raise StopoutError(
                    f"{name} is a model of format {version}, and this release reads up to {FORMAT}. "
                    "Upgrade Stopout, or train again with this release."
                )
            body = data[_HEAD.size :]
            require(version and hashlib.sha256(body).digest() == checksum, "its checksum does not match")
            inflater = zlib.decompressobj()
            contents = inflater.decompress(body, MAX_BYTES)
            require(inflater.eof, f"it does not unpack within {MAX_BYTES >> 20} MB")
            arrays = contents[length:]
            bundle = msgspec.json.decode(
                contents[:length], type=cls, dec_hook=lambda _, place: _array(place, arrays)
            )
        except (ValueError, RecursionError, zlib.error) as error:
            raise StopoutError(f"{name} is a damaged model: {error}. Copy or train it again.") from error
        # Encoding it again could give other bytes, once a later release has added a field.
        bundle.__dict__["id"] = hashlib.sha256(contents).hexdigest()[:12]
        return bundle

    def _contents(self) -> tuple[bytes, bytes]:
        arrays = bytearray()

        def place(array: np.ndarray) -> _Place:
            start, kind = len(arrays), array.dtype.newbyteorder("<")
            arrays.extend(array.astype(kind).tobytes())
            return _Place(kind.str, array.shape, start)  # type: ignore[arg-type]

        return msgspec.json.encode(self, enc_hook=place), bytes(arrays)


_Size = Annotated[int, Meta(ge=0, le=MAX_BYTES)]


class _Place(Struct):
    """A place stands in the JSON for an array that follows it."""

    type: Literal["<f4", "<u2"]
    shape: Annotated[tuple[_Size, ...], Meta(min_length=1, max_length=2)]
    start: _Size


def _array(described: object, arrays: bytes) -> np.ndarray:
    place = msgspec.convert(described, _Place)
    return np.frombuffer(arrays, place.type, int(np.prod(place.shape)), place.start).reshape(place.shape)
