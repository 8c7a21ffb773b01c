"""Prometheus metrics, recorded once per batch. No label ever holds anything from an event."""

from collections.abc import Callable, Iterable, Iterator
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from models.engine.engine import Notices, Result
from models.engine.notices import ABANDONED
from models.engine.step import RESENT
from models.schema.messages import Alert, RefusalCode, Rejected
from stream.kafka.sender import now_ms
from stream.monitoring.drift import DriftWindow
from stream.monitoring.vitals import Vitals
from stream.serving import Model, Serving

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)


class Metrics(Collector):
    def __init__(self, serving: Serving) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.vitals: Callable[[], Vitals] = Vitals
        self.registry, self._serving = CollectorRegistry(), serving
        self._window = DriftWindow(serving.model)
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"stopout_{name}", about, labels, registry=self.registry)

        self._events = counter("events", "Valid events read, resent ones included.")
        self._duplicates = counter("duplicates", "Events dropped because their event_id was seen before.")
        self._scores = counter("scores", "Submissions scored.")
        self._rejected = counter("rejected", "Records sent to the rejected topic.", "reason")
        self._alerts = counter("alerts", "Messages sent to the risk topic.", "type", "level")
        self._sessions = counter("sessions_closed", "Sessions, by their first outcome.", "outcome")
        self._judged = counter("closed_scores", "Scores whose sessions have closed.")
        self._predicted = counter("closed_risk", "The sum of those scores.")
        self._observed = counter("closed_dropouts", "Those of the scores that dropout followed.")
        about = "From the timestamp of a batch's oldest record until its scores are sent."
        self._latency = Histogram(
            "stopout_latency_seconds", about, buckets=_LATENCY_BUCKETS, registry=self.registry
        )
        # A series that starts at its first count would hide that count from rate().
        for code in get_args(RefusalCode):
            self._rejected.labels(code)
        for kind in ("raised", "escalated", "cleared"):
            for level in ("elevated", "high"):
                self._alerts.labels(kind, level)
        for outcome in ("completed", "abandoned"):
            self._sessions.labels(outcome)

    def count_events(self, result: Result, oldest_ms: int, model: Model) -> None:
        steps = result.steps
        self._events.inc(len(steps.status))
        self._scores.inc(len(result.scored))
        if len(result.scored) < len(steps.status):
            self._duplicates.inc(int(np.count_nonzero(steps.status == RESENT)))
        self._latency.observe(max(now_ms() - oldest_ms, 0) / 1000)
        if self._window.model is not model:
            self._window = DriftWindow(model)
        self._window.add(result)

    def count_rejections(self, rejected: Iterable[Rejected]) -> None:
        for message in rejected:
            self._rejected.labels(message.code).inc()

    def count_notices(self, alerts: Iterable[Alert], notices: Notices, model: Model) -> None:
        for alert in alerts:
            self._alerts.labels(alert.type, alert.level).inc()
        closed = notices.first_outcomes
        if len(closed):
            left = closed["scored"][closed["cause"] == ABANDONED]
            self._sessions.labels("abandoned").inc(len(left))
            self._sessions.labels("completed").inc(len(closed) - len(left))
            self._judged.inc(int(closed["scored"].sum()))
            self._predicted.inc(float(closed["risk_sum"].sum()))
            self._observed.inc(
                int((left if model.horizon is None else np.minimum(left, model.horizon)).sum())
            )

    def collect(self) -> Iterator[Metric]:
        now, serving, model = self.vitals(), self._serving, self._serving.model
        yield GaugeMetricFamily("stopout_ready", "1 while /readyz answers 200.", now.ready)
        yield GaugeMetricFamily("stopout_learners", "Learners' rows in memory.", now.learners)
        yield GaugeMetricFamily("stopout_open_sessions", "As of the sweep's last round.", now.open_sessions)
        yield GaugeMetricFamily(
            "stopout_stalled_seconds", "The longest that any work has waited.", now.stalled_s
        )
        yield GaugeMetricFamily(
            "stopout_model_file_refused", "1 while the file is not served.", serving.file_refused
        )
        yield GaugeMetricFamily("stopout_held_back", "Records behind an open transaction.", now.held_back)
        lag = GaugeMetricFamily("stopout_lag", "Records not yet read.", labels=["partition"])
        for number, behind in now.lags.items():
            lag.add_metric([str(number)], behind)
        info = GaugeMetricFamily("stopout_model_info", "The model in use.", labels=["model", "invented"])
        info.add_metric([model.id, str(model.invented).lower()], 1)
        swaps = CounterMetricFamily("stopout_model_swaps", "Changes of the bundle's file.", labels=["result"])
        for result, count in serving.swaps.items():
            swaps.add_metric([result], count)
        yield from (lag, info, swaps)
        yield from _drift(
            self._window if self._window.model is model else DriftWindow(model), now.has_history
        )


def _drift(window: DriftWindow, has_history: bool) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "stopout_drift_learners", "What the recent traffic is worth.", window.effective_learners()
    )
    if (limit := window.limit()) is not None:
        yield GaugeMetricFamily("stopout_drift_limit", "A higher index is a real shift.", limit)
        indexes = GaugeMetricFamily("stopout_drift_psi", "Against training.", labels=["feature", "ageing"])
        for name, index in window.drift.psi().items():
            # After a backfill the learners' histories are as full as in training, so nothing ages.
            ageing = name in window.drift.ageing and not has_history
            indexes.add_metric([name, str(ageing).lower()], index)
        yield indexes
