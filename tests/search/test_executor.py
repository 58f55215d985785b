"""The executor's retry logic, tested with a scripted transport."""

from expander.expand.plan import Plan
from expander.search.executor import BatchFailure, execute_searches
from expander.search.failures import make_error_response
from expander.search.plan import RewritePlan
from expander.search.request import SearchRequest


class ScriptedTransport:
    """Returns `batch_results` in turn, and records the bodies of each batch by plan index."""

    def __init__(self, *batch_results):
        self.batch_results, self.batches = list(batch_results), []

    def send_batch(self, rewrites):
        self.batches.append({index: rewrite.body["query"] for index, rewrite in rewrites.items()})
        return self.batch_results.pop(0)


def make_plan(text, *, is_expanded=True):
    expanded = SearchRequest({"query": f"expanded {text}"}, {}, "expanded", is_rewritten=True)
    return RewritePlan(
        SearchRequest({"query": text}, {}), expanded if is_expanded else None, text_plans={text: Plan(text)}
    )


def get_outcomes(results):
    return [result.response["fields"]["expander"]["outcome"] for result in results]


def test_a_fallback_leaves_the_plan_reusable():
    plan, refusal = make_plan("sofa"), make_error_response(400)
    (result,) = execute_searches([plan], ScriptedTransport([refusal], [{}]))
    assert (get_outcomes([result]), result.refusal) == (["fallback"], refusal)
    assert get_outcomes(execute_searches([plan], ScriptedTransport([{}]))) == ["expanded"]


def test_only_searches_with_the_refused_text_fall_back():
    transport = ScriptedTransport([{}, {}, make_error_response(400)], [{}, {}])
    results = execute_searches([make_plan("sofa"), make_plan("lamp"), make_plan("sofa")], transport)
    assert transport.batches[1] == {0: "sofa", 2: "sofa"}
    assert get_outcomes(results) == ["fallback", "expanded", "fallback"]


def test_a_failed_batch_is_resent_including_its_unchanged_searches():
    transport = ScriptedTransport(BatchFailure(make_error_response(400)), [{}, {}])
    results = execute_searches([make_plan("lamp", is_expanded=False), make_plan("sofa")], transport)
    assert transport.batches == [{0: "lamp", 1: "expanded sofa"}, {0: "lamp", 1: "sofa"}]
    assert get_outcomes(results) == ["unchanged", "fallback"]


def test_an_overload_error_is_redacted_and_not_retried():
    transport = ScriptedTransport([make_error_response(429, {"reason": "cannot run expanded sofa"})])
    (result,) = execute_searches([make_plan("sofa")], transport)
    assert (result.response["status"], len(transport.batches)) == (429, 1)
    assert "sofa" not in str(result.response)
