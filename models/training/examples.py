"""Training examples: the features that the engine made of a log, with what then happened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from models.engine.catalog import Catalog, catalog
from models.engine.columns import LABEL, NO_TIME, SUBMISSION, Floats, Ints, Marks
from models.engine.engine import NO_ALERTS
from models.engine.notices import BY_ANSWER, BY_END, CLOSINGS
from models.engine.step import RESENT, SCORED, Rules
from models.schema.events import IDLE_MS
from models.schema.fields import Field
from models.scoring.offline import SITTING, outcome_table, settle
from models.scoring.run import Run, label_codes

# A session is given as long to end as this share of them take.
_LONG = 0.99


@dataclass(frozen=True)
class Examples:
    """The scored submissions of the sessions that had time to end, each learner's in order.

    `about` has a row for each row of `features`, with the columns
    - `learner` and `session`: numbered from 0
    - `learner_hash`: the same for that learner id in any log
    - `position`, `time` (null without one) and `clock` (the time as the policy sees it)
    - `dropout`, and `remaining`: the submissions that followed in the session
    - `wait`: the seconds until the next of those, or null
    - `closed_by`: "completed" (a submission), "session_end" or "idle"
    - the log's columns that were asked for, each as `log.NAME`
    """

    features: Floats
    about: pl.DataFrame
    labels: dict[str, dict[int, str]]  # for each label field of the events: code to text
    fields: frozenset[str]  # the event fields that the log had a value for
    idle_ms: int
    own_fields: tuple[Field, ...] = ()
    too_late: int = 0  # the sessions that were left out, because they began too near the end of the log

    @property
    def catalog(self) -> Catalog:
        return catalog(self.own_fields)

    @property
    def learner(self) -> Ints:
        return self.about["learner"].to_numpy()

    def __len__(self) -> int:
        return len(self.about)

    def targets(self, horizon: int | None = None) -> Marks:
        """Mark the rows whose session was abandoned; with a horizon, before that many more submissions."""
        leaves = self.about["dropout"].to_numpy()
        return leaves if horizon is None else leaves & (self.about["remaining"].to_numpy() < horizon)

    def labelled(self, horizon: int | None) -> pl.DataFrame:
        """Return what a model is trained to predict, as `label` beside what identifies each submission."""
        return self.about.select(*SITTING, "position", label=self.targets(horizon))

    def some_learners(self, most: int, seed: int, among: Marks | None = None) -> Marks:
        """Mark the rows of whole learners, drawn from those `among` until they have `most` rows."""
        sizes = np.bincount(self.learner, among)
        order = np.random.default_rng(seed).permutation(len(sizes))
        drawn = np.zeros(len(sizes), bool)
        drawn[order[sizes[order].cumsum() - sizes[order] < most]] = True
        rows: Marks = drawn[self.learner]
        return rows if among is None else rows & among

    def take(self, rows: Marks) -> Examples:
        return replace(self, features=self.features[rows], about=self.about.filter(rows))


def examples(
    batches: Iterable[pl.DataFrame],
    now_ms: int,
    idle_ms: int = IDLE_MS,
    keep: Sequence[str] = (),
    own_fields: tuple[Field, ...] = (),
) -> Examples:
    run = Run(Rules(idle_ms, 0.0, NO_ALERTS), now_ms, own_fields)
    known = catalog(own_fields)
    blocks, rows, outcomes, fields = [], [], [], set[str]()
    labels: dict[str, dict[int, str]] = {f.label_of: {} for f in known.features.values() if f.label_of}
    for frame, events, result in run.over(batches):
        fields.update(column.name for column in frame if column.count())
        blocks.append(result.features)
        outcomes.append(outcome_table(result.notices))
        steps = result.steps
        made = {
            "id_seed": steps.id_seed,
            "sitting": steps.sitting.astype(np.int32),
            "position": steps.position,
            "clock": steps.clock,
            "learner_hash": events.hashes[LABEL.learner_id],
            "scored": steps.status == SCORED,
        }
        kept = [frame[name].cast(pl.String).alias(f"log.{name}") for name in keep]
        answers = (events.kind == SUBMISSION) & (steps.status != RESENT)
        rows.append(pl.DataFrame(made).with_columns(frame["time"], *kept).filter(answers))
        for field, seen in labels.items():
            texts = frame[field].drop_nulls().unique().replace("", None).drop_nulls()
            seen.update(zip(label_codes(texts).astype(int).tolist(), texts, strict=True))
    if not rows:
        nothing = pl.DataFrame(schema={"dropout": pl.Boolean, "remaining": pl.Int64})
        return Examples(
            np.empty((0, known.width), np.float32), nothing, labels, frozenset(), idle_ms, own_fields
        )

    closed, still_open = settle(run, outcomes)
    sittings = _that_had_time(closed, still_open, run.end, idle_ms)
    too_late = len(closed) + still_open - len(sittings)
    wait = (pl.col("time").shift(-1).over(SITTING) - pl.col("time")).dt.total_milliseconds().clip(0) / 1000
    about = pl.concat(rows).with_columns(wait=wait).filter("scored")
    about = about.join(sittings.with_row_index("session"), on=SITTING, how="left", maintain_order="left")
    used = about["dropout"].is_not_null().to_numpy()
    closings = dict(zip((BY_ANSWER, BY_END), CLOSINGS, strict=False))
    about = about.filter(used).with_columns(
        learner=pl.col("learner_hash").rank("dense").cast(pl.Int64) - 1,
        session=pl.col("session").rank("dense").cast(pl.Int64) - 1,
        remaining=pl.col("length") - pl.col("position"),
        closed_by=pl.col("closed_by").replace_strict(
            closings, default="idle", return_dtype=pl.Enum(CLOSINGS)
        ),
    )
    about = about.drop("length", "scored", "started_at", "last_time")
    return Examples(_gathered(blocks, used), about, labels, frozenset(fields), idle_ms, own_fields, too_late)


def _that_had_time(sittings: pl.DataFrame, still_open: int, log_end: int, idle_ms: int) -> pl.DataFrame:
    """Return the closed sittings to learn from.

    A dropout shows only after the idle limit, so near the end of a log only completions would be known.
    Sittings are therefore chosen by when they began, whatever became of them. That is needless where the
    platform has told every outcome.
    """
    if log_end == NO_TIME or (not still_open and sittings["closed_by"].is_in([BY_ANSWER, BY_END]).all()):
        return sittings
    start, last = pl.col("started_at"), pl.col("last_time")
    settled_by = log_end - idle_ms
    settled = sittings.filter(last < settled_by)
    long = settled.filter(start != NO_TIME).select((last - start).quantile(_LONG, "higher")).item() or 0
    return settled.filter(start < settled_by - long)


def _gathered(blocks: list[Floats], wanted: Marks) -> Floats:
    """Join the blocks' wanted rows, letting go of each block on the way, so that memory does not double."""
    features = np.empty((int(wanted.sum()), blocks[0].shape[1]), np.float32)
    read = written = 0
    while blocks:
        block = blocks.pop(0)
        rows = block[wanted[read : read + len(block)]]
        features[written : written + len(rows)] = rows
        read, written = read + len(block), written + len(rows)
    return features
