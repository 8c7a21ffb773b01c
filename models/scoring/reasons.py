"""Why an alert came: what sets this learner apart from those who go on from the same point.

The features of one group, such as all those of pace, are swapped together for their usual values. A
group's part in the log-odds is the mean of two differences: taking it away from this learner, and giving it
to a usual one. That is its Shapley value wherever groups interact at most in pairs.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from models.bundle import Bundle
from models.engine.columns import Floats, Marks
from models.engine.features import FEATURES, F
from models.schema.messages import MAX_REASONS
from models.scoring import wording

Reason = tuple[str, float | str | None, str]  # the code, the value and a sentence

# A group is negligible below this many log-odds, or below this share of the strongest.
LEAST_ODDS, LEAST_SHARE = 0.07, 0.25
# So many wrong answers in a row mean that a learner is stuck, however usual they are on the platform.
STUCK_STREAK = 3
_ABOUT_ERRORS = {f.name for f in FEATURES if f.group == "errors"}


class Reasons:
    def __init__(self, bundle: Bundle, urgency: Callable[[Floats], Floats]) -> None:
        known, peers = bundle.catalog, bundle.usual
        self._urgency = urgency
        self._peers = peers
        self._labels = bundle.labels
        self._features = [known.features[name] for name in peers.features]
        self._columns = np.array([known.columns[name] for name in peers.features], np.int64)
        groups = [feature.group or feature.name for feature in self._features]
        self._group = np.unique(np.array(groups, str), return_inverse=True)[1]
        self._columns_of_group, self._column_of_feature = np.zeros((2, len(groups), known.width), bool)
        self._columns_of_group[self._group, self._columns] = True
        self._column_of_feature[range(len(groups)), self._columns] = True
        self._is_number = np.array([each.kind == "number" for each in self._features], bool)
        self._says_high = np.array([bool(each.sentence) for each in self._features], bool)
        self._says_low = np.array([bool(each.if_low or each.at_zero) for each in self._features], bool)
        self._others = "Others at this point" if bundle.peers else "Others overall"
        self._own = {field.name for field in bundle.own_fields}

    def __call__(self, features: Floats) -> list[list[Reason]]:
        """Return each row's reasons, the strongest first."""
        peers, values = self._peers, features[:, self._columns]
        stretch = np.searchsorted(peers.positions, features[:, F.position])
        usual = peers.usual[stretch]
        differs = np.isfinite(values) & (values != usual)
        high = differs & np.where(self._is_number, values > peers.high[stretch], values != 0)
        low = differs & np.where(self._is_number, values < peers.low[stretch], values == 0)
        # Only what stands out and can be put into words is worth the model's time.
        rows, places = ((high & self._says_high) | (low & self._says_low)).nonzero()
        parts, alone = self._effects(features, usual, rows, places)

        # Within a group, the feature that matters most by itself speaks for it.
        order = np.lexsort((-alone, -parts, rows))
        order = order[(parts[order] >= LEAST_ODDS) & (alone[order] > 0)]
        chosen: list[dict[int, Reason]] = [{} for _ in features]
        strongest: dict[int, float] = {}
        for row, place, part in zip(*(each[order].tolist() for each in (rows, places, parts)), strict=True):
            group, at = self._group[place], (row, place)
            if (
                group in chosen[row]
                or len(chosen[row]) == MAX_REASONS
                or part < LEAST_SHARE * strongest.get(row, 0)
            ):
                continue
            if reason := self._reason(place, float(values[at]), float(usual[at]), bool(high[at])):
                chosen[row][group] = reason
                strongest.setdefault(row, part)
        return [list(reasons.values()) for reasons in chosen]

    def _effects(
        self, features: Floats, usual: Floats, rows: NDArray[np.int64], places: NDArray[np.int64]
    ) -> tuple[Floats, Floats]:
        """For each given feature of a row, return its group's part, and what the feature alone adds."""
        others = features.copy()
        others[:, self._columns] = usual
        # A group is judged once for a row, however many of its features stand out.
        pairs, pair = np.unique(rows * len(self._group) + self._group[places], return_inverse=True)
        owners, groups = np.divmod(pairs, len(self._group))
        swapped = self._columns_of_group[groups]
        variants = [
            features,
            others,
            np.where(swapped, others[owners], features[owners]),
            np.where(swapped, features[owners], others[owners]),
            np.where(self._column_of_feature[places], others[rows], features[rows]),
        ]
        urgency = self._urgency(np.concatenate(variants)).clip(1e-6, 1 - 1e-6)
        odds = np.split(np.log(urgency / (1 - urgency)), np.cumsum([len(each) for each in variants[:-1]]))
        of_learner, of_others, without_group, with_group, without_feature = odds
        parts = ((of_learner[owners] - without_group) + (with_group - of_others[owners])) / 2
        return parts[pair], of_learner[rows] - without_feature

    def _reason(self, place: int, value: float, usual: float, is_high: bool) -> Reason | None:
        feature = self._features[place]
        code = feature.needs if feature.needs in self._own else feature.name
        if feature.label_of:
            # The model has no view of a label that training did not know.
            text = self._labels.get(feature.name, {}).get(int(value))
            return (code, text, feature.sentence.format(f"'{text}'")) if text and feature.sentence else None
        text = wording.sentence(feature, value, usual, is_high, self._others)
        return (code, wording.rounded(value), text) if text else None


def needs_help(features: Floats, reasons: list[list[Reason]]) -> Marks:
    """Mark who needs help with the subject and not encouragement: those who try, and often fail."""
    about_errors = [any(code in _ABOUT_ERRORS for code, _, _ in each) for each in reasons]
    is_guessing = features[:, F.rapid_share] > 0.5
    stuck: Marks = (features[:, F.wrong_streak] >= STUCK_STREAK) | np.array(about_errors, bool)
    return stuck & ~is_guessing
