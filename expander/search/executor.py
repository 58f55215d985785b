"""The search executor: send plans through a transport, mask words, relax, fall back, and annotate."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from expander.rewrite.dsl import Json
from expander.search.annotation import annotate_response
from expander.search.failures import can_fail_selectively, is_final_failure, refused
from expander.search.plan import RewritePlan
from expander.search.privacy import redact_errors
from expander.search.probes import RELAXATION_PROBE_NAME, add_probe, build_dry_run, needs_dry_run
from expander.search.relaxation import COUNT_PROBE, pop_match_count
from expander.search.request import SearchRequest
from expander.search.result import Rewrite, SearchResult

# Masking a word can lead to a spelling correction, which must be probed in turn. This bounds the sequence.
MAX_PLANS_PER_SEARCH = 5

# Yields each request of one search, and is sent the response to it.
type Steps[T] = Generator[Rewrite, Json, T]


@dataclass(frozen=True, slots=True)
class BatchFailure:
    """The engine rejected a whole batch with the single error `response`."""

    response: Json


class Transport(Protocol):
    def send_batch(self, rewrites: Mapping[int, Rewrite]) -> list[Json] | BatchFailure:
        """Send `rewrites`, which are keyed by the index of their plan, and return the responses in order.

        An error response triggers the fallback. An exception aborts all searches.
        """


class _RewriteFailedError(Exception):
    def __init__(self, rewrite: Rewrite, response: Json, *, is_final: bool) -> None:
        self.rewrite, self.response, self.is_final = rewrite, response, is_final


def execute_searches(plans: Sequence[RewritePlan], transport: Transport) -> list[SearchResult]:
    """Run `plans` and return a result with an annotated response for each."""
    searches = dict(enumerate(map(run_search, plans)))
    pending = {index: next(search) for index, search in searches.items()}
    results: dict[int, SearchResult] = {}
    while pending:
        batch_result = transport.send_batch(pending)
        is_batch_failure = isinstance(batch_result, BatchFailure)
        responses = (
            [batch_result.response] * len(pending) if isinstance(batch_result, BatchFailure) else batch_result
        )
        retries: dict[int, Rewrite] = {}
        for index, response in zip(pending, responses, strict=True):
            try:
                retries[index] = searches[index].send(response)
            except StopIteration as stop:
                results[index] = stop.value
        restarts = {}
        if retries and is_batch_failure:  # The other searches in the batch have no result either.
            restarts = {index: pending[index].plan for index in pending.keys() - retries.keys()}
        for index, plan in (restarts | _propagate_fallbacks(results, retries)).items():
            searches[index] = run_search(plan)
            retries[index] = next(searches[index])
        pending = dict(sorted(retries.items()))
    return [results[index] for index in range(len(plans))]


def run_search(plan: RewritePlan) -> Steps[SearchResult]:
    """Run one search without doing any I/O. If the engine refuses a rewritten request, send the original."""
    refusal = None
    try:
        plan, result = yield from _run_rewritten_search(plan)
        if result:
            return result
    except _RewriteFailedError as failure:
        if failure.is_final:
            return SearchResult(failure.rewrite, failure.response)
        plan, refusal = failure.rewrite.plan.fall_back("refused"), failure.response
    except Exception as error:  # A partly annotated response may contain terms that the caller must not see.
        plan = plan.fall_back("rewriter", error)
    rewrite = Rewrite(plan, plan.original)
    response = yield rewrite
    if "error" not in response:
        rewrite.annotate(response)
    return SearchResult(rewrite, response, refusal)


def _run_rewritten_search(plan: RewritePlan) -> Steps[tuple[RewritePlan, SearchResult | None]]:
    """Return the final plan, and its result unless the original request remains to be sent."""
    matched_words: set[str] = set()
    for _ in range(MAX_PLANS_PER_SEARCH):
        probe, request = plan.word_probe, plan.expanded or plan.original
        if plan.bypass_reason or not (probe or plan.expanded):
            return plan, None
        is_dry_run = needs_dry_run(request) and bool(probe or request.can_be_relaxed)
        try:
            response = yield from _send_with_probes(plan, request, is_dry_run=is_dry_run)
            if request.can_be_relaxed and pop_match_count(response) == 0 and plan.relaxed:
                request = plan.relaxed
                if probe or not is_dry_run:
                    response = yield from _send_with_probes(plan, request, is_dry_run=is_dry_run)
        except _RewriteFailedError as failure:
            if failure.is_final or not (unmatched_words := (yield from _find_unmatched_words(plan))):
                raise
            plan = plan.mask_words(unmatched_words)
            continue
        if probe:
            probe_result = probe.pop_result(response, is_relaxed=request.outcome == "relaxed")
            matched_words |= probe_result.matched_words
            words = probe.queries.keys() - probe_result.failed_corrections
            if scope_request := probe.build_scope_request(words - matched_words):
                scope_response = yield from _send_request(plan, scope_request)
                matched_words |= probe.pop_result(scope_response).matched_words
            # Corrections are masked last, because their failure can depend on a word that must be masked.
            if unmatched_words := words - matched_words or probe_result.failed_corrections:
                plan = plan.mask_words(unmatched_words)
                continue
            plan = replace(plan, word_probe=None)
        if is_dry_run:
            if not request.is_rewritten:
                return plan, None
            response = yield from _send_request(plan, request)
        annotate_response(response, plan, request)
        # With a probe, even the original request is sent and returned in serialized form.
        return plan, SearchResult(Rewrite(plan, replace(request, is_rewritten=True)), response)
    return replace(plan, expanded=None, relaxation=None), None


def _find_unmatched_words(plan: RewritePlan) -> Steps[set[str]]:
    """Return the words to mask after a failure that the caller may have provoked to confirm a guess."""
    if not (probe := plan.word_probe) or plan.is_public or not can_fail_selectively(plan.original.body):
        return set()
    request = probe.build_scope_request(probe.queries) or probe.add_to(build_dry_run(plan.original))
    response = yield from _send_request(plan, request)
    return probe.queries.keys() - probe.pop_result(response).matched_words


def _send_with_probes(plan: RewritePlan, request: SearchRequest, *, is_dry_run: bool) -> Steps[Json]:
    if is_dry_run:
        request = add_probe(build_dry_run(request), RELAXATION_PROBE_NAME, COUNT_PROBE)
    return _send_request(plan, plan.word_probe.add_to(request) if plan.word_probe else request)


def _send_request(plan: RewritePlan, request: SearchRequest) -> Steps[Json]:
    """Return the response to `request`. Raises `_RewriteFailedError` unless it is usable."""
    rewrite = Rewrite(plan, request)
    response = yield rewrite
    is_final = is_final_failure(response)
    if is_final:
        redact_errors(response)
    if "error" in response or (refused(response) and not is_final):
        raise _RewriteFailedError(rewrite, response, is_final=is_final)
    return response


def _propagate_fallbacks(
    results: Mapping[int, SearchResult], retries: Mapping[int, Rewrite]
) -> dict[int, RewritePlan]:
    """Return a fallback for each search that shares a query text with a search that is falling back.

    Otherwise the facet counts of one search would disagree with the hits of another.
    """
    failed_texts = {text for retry in retries.values() if retry.plan.fallback_cause for text in retry.texts}
    rewrites = {index: result.rewrite for index, result in results.items()} | dict(retries)
    return {
        index: rewrite.plan.fall_back("refused")
        for index, rewrite in rewrites.items()
        if rewrite.changed and failed_texts.intersection(rewrite.texts)
    }
