"""Read, write and check expected.json, which contains the published counts and scores."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.relevance.tables import Results
from expander.evaluate.metrics import MEASURES

EXPECTED_PATH = Path(__file__).with_name("expected.json")
# Floating-point sums differ between machines, and can swap documents with nearly equal scores.
TOLERANCE = 0.003
# The keys are "collection/documents", "collection/queries" and "collection/system/measure".
type MetricValues = dict[str, float]


def collect_metrics(results: Results, document_counts: Mapping[str, int]) -> MetricValues:
    values: MetricValues = {}
    for system, by_collection in results.items():
        for name, result in by_collection.items():
            values[f"{name}/documents"] = document_counts[name]
            values[f"{name}/queries"] = result.query_count
            values |= {
                f"{name}/{system}/{measure}": round(result.compute_mean(measure), 4) for measure in MEASURES
            }
    return values


def find_deviations(actual: MetricValues, expected: MetricValues) -> Iterator[str]:
    for name, value in actual.items():
        if name not in expected:
            yield f"{name}: {value}, no expected value is recorded"
        elif abs(value - expected[name]) > TOLERANCE:
            yield f"{name}: {value}, expected {expected[name]}"


def load_expected() -> MetricValues:
    return dict(json.loads(EXPECTED_PATH.read_text()))


def record_expected(actual: MetricValues) -> None:
    EXPECTED_PATH.write_text(json.dumps(load_expected() | actual, indent=1, sort_keys=True) + "\n")
