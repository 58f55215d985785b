"""Evaluation output: summary text, TREC run files, JSON and a self-contained HTML report."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from expander import codec
from expander.evaluate.metrics import LARGE_NDCG_CHANGE, NDCG, SIGNIFICANCE_LEVEL
from expander.evaluate.runs import QueryResult
from expander.evaluate.search import FIRST_PAGE_SIZE, Evaluation, Summary
from expander.evaluate.tune import describe_settings

FILE_NAMES = ("report.html", "summary.json", "baseline.run", "expanded.run", "used.qrels")
COLUMNS = ("", "as typed", "expanded", "change", "p")
MAX_LISTED_LOSSES = 15
MAX_LISTED_GAINS = 5
_WHITESPACE = re.compile(r"\s")


def build_table_rows(summary: Summary) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (name, *_format_pair(measure, ".4f"), _format_change(measure["change"]), f"{measure['p_value']:.4f}")
        for name, measure in [
            *summary.get("measures", {}).items(),
            *(
                (f"{name}, judged hits only", measure)
                for name, measure in summary.get("judged_only", {}).items()
            ),
        ]
    ]
    growth = summary["median_growth"]
    rows.append(("queries with no result", *_format_pair(summary["zero_result_rate"], ".1%"), "", ""))
    rows.append(
        (
            "median result set",
            *_format_pair(summary["median_matches"], ",.0f"),
            f"×{growth:.2f}" if growth else "",
            "",
        )
    )
    if judged_fractions := summary.get("judged_in_top_10"):
        rows.append(("top 10 hits with a judgment", *_format_pair(judged_fractions, ".1%"), "", ""))
    return rows


def describe_findings(summary: Summary) -> Iterator[str]:
    """Yield the sentences of the summary, starting with the main result."""
    if measures := summary.get("measures"):
        ndcg = measures[NDCG]
        if ndcg["p_value"] < SIGNIFICANCE_LEVEL:
            verb = "raises" if ndcg["expanded"] > ndcg["baseline"] else "lowers"
            yield "Expansion {} nDCG@10 from {} to {}.".format(verb, *_format_pair(ndcg, ".3f"))
        else:
            yield "These queries show no significant change in nDCG@10."
        yield (
            f"It helps {summary['helped']:,} queries "
            f"({summary['helped_much']:,} by over {LARGE_NDCG_CHANGE}) "
            f"and hurts {summary['hurt']:,} ({summary['hurt_much']:,} by over {LARGE_NDCG_CHANGE})."
        )
    yield f"{summary['queries_expanded']:,} of {summary['queries']:,} queries are expanded."
    yield (
        f"The first hit changes for {summary['first_hit_changed']:,}, "
        f"and on average {summary['new_in_top_10']:.1f} of the top 10 are new."
    )
    if tuning := summary.get("tuning"):
        held_out = tuning["held_out"]
        settings = describe_settings(tuning["settings"])
        yield (
            f"On held-out queries, tuning moves nDCG@10 from {held_out['baseline']:.4f} "
            f"to {held_out['expanded']:.4f} (p = {held_out['p_value']:.3f})."
        )
        if tuning["wins"]:
            yield f"Stored: {settings or 'the defaults'}. The other figures are from before tuning."
        else:
            yield "That is no clear win, so the settings stay as they were."


def write_files(
    output_directory: Path,
    evaluation: Evaluation,
    fetch_labels: Callable[[Collection[str]], Mapping[str, str]],
) -> None:
    """Write the files in FILE_NAMES. `fetch_labels` maps document ids to short display labels."""
    qrels = (
        f"{_escape_trec_id(query)} 0 {_escape_trec_id(document)} {grade:g}\n"
        for query, grades in evaluation.judged.grades.items()
        for document, grade in grades.items()
    )
    contents = (
        _render_html(evaluation, fetch_labels),
        codec.dumps(evaluation.summary, pretty=True).decode(),
        _format_trec_run(evaluation.baseline, "baseline"),
        _format_trec_run(evaluation.expanded, "expanded"),
        "".join(qrels),
    )
    for name, content in zip(FILE_NAMES, contents, strict=True):
        (output_directory / name).write_text(content, encoding="utf-8")


def _format_trec_run(results: Mapping[str, QueryResult], tag: str) -> str:
    """Format a TREC run. Scores decrease with rank, so that `trec_eval` keeps the engine's order."""
    return "".join(
        f"{query} Q0 {_escape_trec_id(document)} {rank} {len(ranking.documents) + 1 - rank} {tag}\n"
        for query, (ranking, *_) in zip(map(_escape_trec_id, results), results.values(), strict=True)
        for rank, document in enumerate(ranking.documents, 1)
    )


def _escape_trec_id(identifier: str) -> str:
    """Percent-encode whitespace, which separates the columns of TREC files."""
    return _WHITESPACE.sub(lambda match: quote(match[0]), identifier)


def _render_html(evaluation: Evaluation, fetch_labels: Callable[[Collection[str]], Mapping[str, str]]) -> str:
    summary = evaluation.summary
    measure = "gain" if evaluation.judged.grades else "new_in_top_10"
    rows = sorted(summary["per_query"], key=lambda row: -row[measure])
    gains = [row for row in rows if row[measure] > 0]
    if evaluation.judged.grades:
        losses = [row for row in reversed(rows) if row[measure] < 0]
        groups = {"Worst losses": losses[:MAX_LISTED_LOSSES], "Best gains": gains[:MAX_LISTED_GAINS]}
    else:
        groups = {"Largest changes": gains[: MAX_LISTED_LOSSES + MAX_LISTED_GAINS]}
    cases = {
        title: [_build_query_details(evaluation, row) for row in group] for title, group in groups.items()
    }
    document_ids = {
        hit for group in cases.values() for case in group for hit in (*case["before"], *case["after"])
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html").render(
        summary=summary,
        judged=bool(evaluation.judged.grades),
        findings=list(describe_findings(summary)),
        columns=COLUMNS,
        table=build_table_rows(summary),
        rows=rows,
        measure=measure,
        cases=cases,
        labels=fetch_labels(document_ids),
        template=codec.dumps(summary["template"], pretty=True).decode(),
    )


def _build_query_details(evaluation: Evaluation, row: Mapping[str, Any]) -> dict[str, Any]:
    query = row["id"]
    return {
        **row,
        "expansions": evaluation.expanded[query].expansions,
        "before": evaluation.baseline[query].ranking.documents[:FIRST_PAGE_SIZE],
        "after": evaluation.expanded[query].ranking.documents[:FIRST_PAGE_SIZE],
        "grades": evaluation.judged.grades.get(query, {}),
    }


def _format_pair(pair: Mapping[str, float], format_spec: str) -> Sequence[str]:
    return format(pair["baseline"], format_spec), format(pair["expanded"], format_spec)


def _format_change(change: float | None) -> str:
    return "" if change is None else f"{change:+.1%}"
