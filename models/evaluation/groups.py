"""Learners are divided into groups here, in such a way that no figure can be traced to one of them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.evaluation.formats import Json

# No figure is shown that rests on fewer learners: it would be noise, and could tell on one of them.
MIN_LEARNERS = 10

Group = tuple[Json, NDArray[np.intp]]


def pooled_groups(values: pl.Series, learners: pl.Series | NDArray[Any], most: int) -> list[Group]:
    """Return the label and the rows of each of the `most` largest groups, and of the rest as one.

    A rest that is too small joins the smallest named group. If it were only left out, subtracting the
    groups from the totals would bring it back.
    """
    frame = pl.DataFrame({"value": values, "learner": learners}).with_row_index("row")
    groups = frame.group_by("value").agg("row", size=pl.col("learner").n_unique())
    groups = groups.sort("size", "value", descending=[True, False])
    count = min(int((groups["size"] >= MIN_LEARNERS).sum()), most)
    if not count:
        return []
    labels = [{"value": value, "holds": "value"} for value in groups["value"][:count]]
    rows = [each.to_numpy().astype(np.intp) for each in groups["row"][:count]]
    rest = np.setdiff1d(np.arange(len(frame)), np.concatenate(rows), assume_unique=True)
    if frame["learner"].gather(rest).n_unique() >= MIN_LEARNERS:
        labels.append({"value": None, "holds": "smaller groups"})
        rows.append(rest)
    elif len(rest):
        labels[-1]["holds"] = "value and smaller groups"
        rows[-1] = np.union1d(rows[-1], rest)
    return list(zip(labels, rows, strict=True))


def group_name(group: Json) -> str:
    """Return what a group is called in a table or a sentence."""
    if group["holds"] == "smaller groups":
        return "(all smaller groups)"
    name = "(not given)" if group["value"] is None else str(group["value"])
    return name if group["holds"] == "value" else f"{name} (and all smaller groups)"
