"""The stages that apply curated synonym rules."""

from collections.abc import Iterator, Sequence

from expander.analysis.analyzer import split_word
from expander.analysis.tokenizer import Word, is_code
from expander.expand.context import PlanningContext
from expander.expand.plan import Expansion
from expander.expand.stage import EMPTY_RESULT, ResultBuilder, StageResult
from expander.model.schema import Model
from expander.rules.matching import RuleMatch, Rules, iter_analyzers

DEFAULT_RULE_WEIGHT = 0.8


def split_words_for_rules(model: Model, rules: Rules, words: list[Word], pov: Sequence[str]) -> list[Word]:
    """Split each word in which a rule match starts or ends, as the engine's tokenizer would.

    With a rule for "sofa", "sofa-bed" becomes two words. Without one it stays one word.
    """
    if not rules.has_synonyms:
        return words
    parts_by_word = [[word] if is_code(word.text) else split_word(word) for word in words]
    all_parts = [part for parts in parts_by_word for part in parts]
    if len(all_parts) == len(words) or any(analyzer.keeps_symbols for analyzer in model.analyzers.values()):
        return words
    matches = [match for _, match in _iter_matches(model, rules, [part.raw_text for part in all_parts], pov)]
    first_parts = {all_parts[match.start_index] for match in matches}
    last_parts = {all_parts[match.end_index - 1] for match in matches}
    return [
        part
        for word, parts in zip(words, parts_by_word, strict=True)
        for part in (
            [word] if first_parts.isdisjoint(parts[1:]) and last_parts.isdisjoint(parts[:-1]) else parts
        )
    ]


def _iter_matches(
    model: Model, rules: Rules, raw_texts: Sequence[str], pov: Sequence[str]
) -> Iterator[tuple[str, RuleMatch]]:
    """Yield (analyzer name, match) for each search analyzer of the model."""
    for name, analyzer, lexicon in iter_analyzers(model):
        yield from ((name, match) for match in rules.find_matches(raw_texts, pov, analyzer, lexicon))


def apply_rules(context: PlanningContext) -> StageResult:
    """Add the terms of matching rules, each restricted to the analyzers under which its rule matches."""
    if not context.rules.has_synonyms:
        return EMPTY_RESULT
    model, query, builder = context.model, context.query, ResultBuilder(context)
    analyzers_by_match: dict[RuleMatch, set[str]] = {}
    pov = [word.text for word in query.pov_words]
    for name, match in _iter_matches(model, context.rules, query.raw_texts, pov):
        if query.corrections and not query.get_corrected_text(match.start_index, match.end_index):
            continue  # The pass before spelling correction has handled this match.
        if model.analyzers[name].keeps_boundary_tokens(match.term):
            analyzers_by_match.setdefault(match, set()).add(name)
        else:
            reason = f"the analyzer {name} drops part of it"
            builder.reject(match.term, match.start_index, match.end_index, reason)
    for (start, end, term, weight, fields), analyzers in analyzers_by_match.items():
        if not builder.reject_if_blocked(term, start, end):
            expansion = Expansion(
                term,
                query.get_source_text(start, end),
                start,
                end,
                "rule",
                weight or DEFAULT_RULE_WEIGHT,
                query.get_corrected_text(start, end),
                frozenset(analyzers if len(analyzers) < len(model.analyzers) else ()),
                fields,
            )
            builder.add_expansion(expansion, model.get_key(term))
    return builder.build()


def apply_rules_to_corrections(context: PlanningContext) -> StageResult:
    return apply_rules(context) if context.query.corrections else EMPTY_RESULT
