"""Prometheus metrics. Label values are constants or model names, never client input."""

import os
import time
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from expander.proxy.registry import ModelRegistry

_LATENCY_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 25)
_LAST_TRANSIENT_FAILURE_METRIC = "expander_engine_last_sick_timestamp_seconds"


class Metrics:
    def __init__(self, model_registry: ModelRegistry) -> None:
        process_registry = CollectorRegistry()

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"expander_{name}", description, labels, registry=process_registry)

        def create_histogram(name: str, description: str) -> Histogram:
            return Histogram(
                f"expander_{name}",
                description,
                ["route"],
                buckets=_LATENCY_BUCKETS,
                registry=process_registry,
            )

        self.requests = create_counter("requests", "Requests, by route and status class.", "route", "status")
        self.searches = create_counter("searches", "Searches, by outcome.", "index", "outcome")
        self.empty_searches = create_counter("empty_searches", "Searches with no hits.", "index", "outcome")
        self.rescues = create_counter(
            "rescues", "Searches that have hits only because they were rewritten.", "index", "outcome"
        )
        self.corrections = create_counter("corrections", "Searches with a spelling correction.", "index")
        self.rule_hits = create_counter("rule_hits", "Searches expanded by a curated rule.", "index")
        self.fallbacks = create_counter(
            "fallbacks", "Searches that fell back to the original query after an error.", "index", "cause"
        )
        self.added_terms = create_counter(
            "added_terms", "Terms added to searches, or only planned in shadow mode.", "index", "outcome"
        )
        self.shadow_comparisons = create_counter(
            "shadow_comparisons", "Sampled searches, by the effect of expansion.", "index", "result"
        )
        self.proxy_seconds = create_histogram("proxy_seconds", "Request time spent in the proxy.")
        self.engine_seconds = create_histogram("engine_seconds", "Request time spent waiting for the engine.")
        self.last_transient_failure = Gauge(
            _LAST_TRANSIENT_FAILURE_METRIC,
            "Unix time of the last search for which the engine was overloaded or partly unavailable.",
            multiprocess_mode="max",
            registry=process_registry,
        )
        self._scrape_registry = process_registry
        # In multiprocess mode, the library stores each worker's values in a file in this directory.
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._scrape_registry = CollectorRegistry()
            MultiProcessCollector(self._scrape_registry)  # type: ignore[no-untyped-call]
        self._scrape_registry.register(_ModelCollector(model_registry))

    def get_seconds_since_transient_failure(self) -> float:
        """Return the time since the latest transient failure in any worker."""
        return time.time() - (self._scrape_registry.get_sample_value(_LAST_TRANSIENT_FAILURE_METRIC) or 0)

    def render_exposition(self, visible_indices: Collection[str] | None) -> bytes:
        """Return the Prometheus text format for `visible_indices`, or for all indices if that is None."""
        if visible_indices is None:
            return generate_latest(self._scrape_registry)
        return generate_latest(_FilteredCollector(self._scrape_registry, visible_indices))


class _FilteredCollector(Collector):
    """Hides the samples of all indices except `visible_indices`.

    Their counters would reveal whether a guessed word was expanded. Their gauges are aggregated into one
    maximum with an empty `index` label, so that an alert on a stale or corrupt model still fires.
    """

    def __init__(self, registry: CollectorRegistry, visible_indices: Collection[str]) -> None:
        self._registry, self._visible_indices = registry, {"", *visible_indices}

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            visible_samples, hidden_values = [], []
            for sample in family.samples:
                if sample.labels.get("index", "") in self._visible_indices:
                    visible_samples.append(sample)
                else:
                    hidden_values.append(sample.value)
            family.samples = visible_samples
            if hidden_values and family.type == "gauge":
                family.add_sample(family.name, {"index": ""}, max(hidden_values))
            yield family


class _ModelCollector(Collector):
    """Computes the age and the load status of each model at scrape time."""

    def __init__(self, model_registry: ModelRegistry) -> None:
        self._model_registry = model_registry

    def collect(self) -> Iterator[Metric]:
        age = GaugeMetricFamily(
            "expander_model_age_seconds", "Seconds since the model was built.", labels=["index"]
        )
        load_failed = GaugeMetricFamily(
            "expander_model_load_failed", "1 if the newest model or rules failed to load.", labels=["index"]
        )
        for model in self._model_registry.list_models():
            load_failed.add_metric([model.index], model.error is not None)
            if model.built_at:
                age.add_metric([model.index], time.time() - model.built_at)
        yield from (age, load_failed)
