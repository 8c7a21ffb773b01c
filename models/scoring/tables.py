"""A worker's scores and alerts for a whole log, as tables with the messages' fields as columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from models.bundle import Bundle
from models.engine.catalog import PHASE_CODES, PHASE_COUNT, PHASE_COUNTS, WIDTH
from models.engine.columns import NO_TIME, Columns
from models.engine.engine import Result
from models.engine.notices import SCORE
from models.engine.policy import Thresholds
from models.engine.step import Rules
from models.schema.messages import MAX_REASONS, Alert
from models.schema.table import CONTEXT, SCHEMA, context_columns
from models.scoring import Scorer, outputs
from models.scoring.offline import SITTING
from models.scoring.run import Run
from models.scoring.stamps import MILLION, message_ids, millionths, quiet_times

_NUMBERS: dict[str, pl.DataType] = {
    **dict.fromkeys(("sitting", "position", "schema_version"), pl.Int64()),
    **dict.fromkeys(("risk", "leaving_soon"), pl.Float64()),
}


@dataclass(frozen=True)
class Scored:
    """What a stretch of the log leads to."""

    frame: pl.DataFrame
    events: Columns
    result: Result
    scorer: Scorer

    def scores(self) -> pl.DataFrame:
        steps, rows, predicted = self.result.steps, self.result.scored, self.result.predicted
        id_seed, sitting, position = steps.id_seed[rows], steps.sitting[rows], steps.position[rows]
        quiet_at = pl.Series(quiet_times(self.events.time[rows], predicted.quiet_after))
        context = context_columns(self.frame.columns)
        events = self.frame.select("learner_id", "session_id", "event_id", "time", "topic", *context)
        return events[rows].select(
            pl.Series("id", message_ids(id_seed, sitting, position, SCORE), pl.String),
            *("learner_id", "session_id", "event_id", "time"),
            pl.Series("sitting", sitting),
            pl.Series("position", position),
            pl.Series("risk", millionths(predicted.risk) / MILLION),
            pl.lit(self.scorer.bundle.id).alias("model"),
            pl.Series("leaving_soon", millionths(predicted.leaving_soon) / MILLION, nan_to_null=True),
            *("topic", *context),
            quiet_at=quiet_at.replace(NO_TIME, None).cast(SCHEMA["time"]),
            schema_version=pl.lit(1),
        )

    def with_features(self, labels: pl.DataFrame) -> pl.DataFrame:
        """Return the scores with every feature, and with the `label` of those that training would use."""
        bundle, made, rows = self.scorer.bundle, self.result.features, self.result.scored
        columns = []
        for name, feature in bundle.catalog.features.items():
            if feature.label_of:
                columns.append(self.frame[feature.label_of][rows].alias(name))
            elif feature is not PHASE_COUNT:
                columns.append(pl.Series(name, made[:, bundle.catalog.columns[name]], nan_to_null=True))
        codes, counts = made[:, PHASE_CODES:PHASE_COUNTS], made[:, PHASE_COUNTS:WIDTH]
        for code, phase in bundle.labels.get("phase", {}).items():
            columns.append(
                pl.Series(f"{PHASE_COUNT.name}.{phase}", np.where(codes == code, counts, 0).sum(axis=1))
            )
        steps, scores = self.result.steps, self.scores()
        sitting = steps.sitting[rows].astype(np.int32)
        keys = pl.DataFrame(
            {"id_seed": steps.id_seed[rows], "sitting": sitting, "position": steps.position[rows]}
        )
        label = keys.join(labels, on=[*SITTING, "position"], how="left", maintain_order="left")["label"]
        # An own field may have a score's name. The two features that the score has anyway are left out.
        wanted = [each for each in columns if each.name not in ("position", "topic")]
        taken = {*scores.columns, label.name}
        return scores.hstack(
            [*(c.alias(f"feature.{c.name}") if c.name in taken else c for c in wanted), label]
        )

    def score_lines(self) -> list[bytes]:
        return outputs.scores(self.result, self.events, self.scorer.bundle.id)

    def alerts(self) -> list[Alert]:
        pending = outputs.alerts(self.result.notices, self.scorer.bundle.id)
        outputs.explain(pending, self.result, self.events, self.scorer)
        return [alert for _, alert in pending]

    def alert_table(self, alerts: list[Alert]) -> pl.DataFrame:
        """Return the alerts with a column for each part of the context, and two for each reason."""
        rows = msgspec.to_builtins(alerts)
        for row in rows:
            row |= {CONTEXT + name: text for name, text in (row["context"] or {}).items()}
            for rank, reason in enumerate(row["reasons"], 1):
                row |= {f"reason_{rank}": reason["text"], f"reason_{rank}_code": reason["code"]}
        names = [name for name in Alert.__struct_fields__ if name not in ("context", "reasons")]
        names += [f"reason_{rank + 1}{part}" for rank in range(MAX_REASONS) for part in ("", "_code")]
        names += context_columns(self.frame.columns)
        return pl.DataFrame(rows, {name: _NUMBERS.get(name, pl.String()) for name in names})


def scored(batches: Iterable[pl.DataFrame], bundle: Bundle, thresholds: Thresholds) -> Iterator[Scored]:
    """Run a log through a worker's engine, with nobody held out."""
    scorer = Scorer(bundle)
    run = Run(Rules(bundle.idle_ms, 0.0, thresholds), 0, bundle.own_fields)
    return (Scored(*each, scorer) for each in run.over(batches, scorer.predict))
