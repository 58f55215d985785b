"""The stage interface: stages return their changes, and the planner merges them."""

import pytest

from expander.expand.plan import Expansion
from expander.expand.planner import STAGES
from expander.expand.stage import StageResult
from tests.support.planning import get_added_terms, plan_query

RULES = "jacket => parka"


@pytest.mark.parametrize("stage", STAGES["all"], ids=lambda stage: stage.__name__)
@pytest.mark.parametrize(("text", "pov"), [("leathr jakcet 2x4", ()), ("bass computer", ("fishing",))])
def test_stage_has_no_effect_unless_its_result_is_merged(articles, stage, text, pov):
    def discard_result(context):
        stage(context)
        return StageResult()

    index = STAGES["all"].index(stage)
    stages = [*STAGES["all"][:index], discard_result, *STAGES["all"][index:]]
    expected = plan_query(articles, text, *pov, rules=RULES)
    assert plan_query(articles, text, *pov, rules=RULES, stages=stages) == expected


def test_stage_receives_and_can_remove_earlier_results(shop):
    parka, anorak = (Expansion(term, "jacket", 0, 1, "rule", 0.5) for term in ("parka", "anorak"))

    def add_expansions(_context):
        return StageResult(expansions=[parka, anorak])

    def remove_first_expansion(context):
        return StageResult(removed_expansions=context.expansions[:1])

    assert get_added_terms(shop, "jacket", stages=[add_expansions, remove_first_expansion]) == {"anorak"}
