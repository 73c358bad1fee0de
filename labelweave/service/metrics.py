"""What `/metrics` tells Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from labelweave.data.answers import Answer
from labelweave.report.drift import measure_drift
from labelweave.service.watcher import ModelWatcher

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# Prometheus keeps a series for each label, so only the commonest are reported one by one.
_MOST_LABELS = 200


class Metrics(Collector):
    """Counters since the server started, and gauges that are worked out from recent rows when asked for."""

    def __init__(self, watcher: ModelWatcher) -> None:
        self._watcher = watcher
        self.registry = registry = CollectorRegistry()
        self._latency = Histogram(
            "labelweave_request_seconds",
            "Time taken by requests for predictions, by HTTP status.",
            ["status"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._rows = Counter("labelweave_rows", "Rows predicted.", registry=registry)
        self._reviewed = Counter("labelweave_review_rows", "Rows marked for review.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, status: int, seconds: float) -> None:
        self._latency.labels(status).observe(seconds)

    def count_answers(self, answers: list[Answer]) -> None:
        self._rows.inc(len(answers))
        self._reviewed.inc(sum(answer["review"] for answer in answers))

    def collect(self) -> Iterator[Metric]:
        served = self._watcher.current
        totals = served.recent_totals()
        drift = measure_drift(served.model, totals)
        for name, meaning, value in (
            ("model_loaded_timestamp_seconds", "When the model in use was loaded.", self._watcher.loaded_at),
            ("model_stale", "1 if the model file was replaced by a bad one.", self._watcher.is_stale),
            ("recent_rows", "The rows that shares and drift are measured on.", totals.rows),
            ("review_share", "The share of recent rows marked for review.", drift["review_share"]["now"]),
            ("drift", "1 if recent rows differ from training beyond chance.", drift["drifted"]),
            ("emptied_columns", "Columns that are now mostly empty.", len(drift["empty_columns"])),
        ):
            yield GaugeMetricFamily(f"labelweave_{name}", meaning, float(value))
        labels = sorted(drift["labels"], key=lambda rate: (not rate["drifted"], -rate["training"]))
        for name, meaning, key in (
            ("label_rate", "The share of recent rows that got the label.", "now"),
            ("label_training_rate", "The share of training rows that got the label.", "training"),
            ("label_drift", "1 if the label's rate has drifted.", "drifted"),
        ):
            family = GaugeMetricFamily(f"labelweave_{name}", meaning, labels=["label"])
            for rate in labels[:_MOST_LABELS]:
                family.add_metric([rate["label"]], float(rate[key]))
            yield family
