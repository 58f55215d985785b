"""Planner helpers for tests that need no engine."""

from expander.expand.planner import STAGES, Planner
from expander.rules.matching import Rules


def create_planner(model, rules="", stages=STAGES["all"]):
    return Planner(model, name="shop@1", rules=Rules(rules), stages=stages)


def plan_query(model, text, *pov, **options):
    return create_planner(model, **options).plan(text, pov)


def get_added_terms(model, text, *pov, **options):
    return {expansion.term for expansion in plan_query(model, text, *pov, **options).expansions}


def get_topic_terms(model, text, *pov, **options):
    return {word.text for word in plan_query(model, text, *pov, **options).topic if not word.is_typed}
