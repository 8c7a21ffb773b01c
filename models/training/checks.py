"""What can be wrong with a log: too little to learn from, or an own field that knows the future."""

import numpy as np
from sklearn.metrics import roc_auc_score

from models.errors import StopoutError
from models.training.examples import Examples
from models.training.fitting import Array, learner_folds
from models.training.labels import Labels

# Training needs so many of each outcome.
MIN_SESSIONS, MIN_LEARNERS = 20, 10
# Whole models seldom reach this AUC on real learners, let alone single fields.
TOO_GOOD = 0.9


def too_good(examples: Examples, y: Array) -> dict[str, float]:
    """Return the own fields that alone give away the outcome or the last answer, with their AUC."""
    known = examples.catalog
    stride = len(y) // 50_000 + 1
    groups = examples.learner[::stride]
    targets = [each[::stride] for each in (y, examples.targets(1)) if np.ptp(each[::stride].astype(int))]
    found = {}
    for field in examples.own_fields:
        names = [name for name, feature in known.features.items() if feature.needs == field.name]
        columns = [examples.features[::stride, known.columns[name]] for name in names]
        aucs = [
            _auc_alone(column, field.kind == "label", target, groups)
            for column in columns
            for target in targets
        ]
        if max(aucs, default=0) >= TOO_GOOD:
            found[field.name] = round(max(aucs), 3)
    return found


def _auc_alone(column: Array, is_label: bool, y: Array, groups: Array) -> float:
    """A number is cut into stretches that count as labels, since what it gives away need not rise with it."""
    if not is_label:
        edges = np.unique(np.sort(column)[np.arange(1, 32) * len(column) // 32])
        column = edges.searchsorted(column) + edges.searchsorted(column, "right")
    labels = Labels(np.nan_to_num(column, nan=2**24), groups)
    rates = labels.unseen_rates(y.astype(float), learner_folds(groups, y, 0))
    return float(roc_auc_score(y, np.nan_to_num(rates, nan=y.mean())))


def check_trainable(examples: Examples, horizon: int | None = None, among: Array | bool = True) -> None:
    """Refuse a log that has too little of either outcome `among` its rows, and say what would help."""
    usable = examples.about["session"].n_unique() if len(examples) else 0
    late = ""
    if examples.too_late > usable:
        late = (
            f" {examples.too_late:,} sessions were left out, as they began too near the end of the log for a "
            f"dropout to show: that takes {examples.idle_ms // 60_000} idle minutes."
        )
    if not len(examples):
        raise StopoutError(
            "The log has nothing to learn from: no session with a known outcome has a submission before the "
            "one that completes it. `stopout validate` counts its sessions." + late
        )
    y = examples.targets(horizon)
    for dropout in (True, False):
        rows = examples.about.select("session", "learner").filter((y == dropout) & among)
        sessions, learners = rows["session"].n_unique(), rows["learner"].n_unique()
        if sessions >= MIN_SESSIONS and learners >= MIN_LEARNERS:
            continue
        if dropout:
            kind = "abandoned sessions"
            advice = "Use a longer log, or a shorter --idle-minutes if learners come back after giving up."
        elif horizon:
            kind = f"sessions that go on for {horizon} more submissions, or are completed"
            advice = "Use a longer log, or a smaller --horizon."
        else:
            kind = "completed sessions with a submission to score"
            advice = (
                "Use a longer log, and mark finished sessions with `completed` or a session_end. If sessions "
                "have no set end, --horizon K predicts leaving within the next K submissions."
            )
        raise StopoutError(
            f"Too few {kind}: {sessions} by {learners} learners, and training needs {MIN_SESSIONS} by "
            f"{MIN_LEARNERS}.{late} {advice}"
        )
