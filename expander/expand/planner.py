"""Builds the plan for a query text and a point of view, by running the stages and merging their results."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import msgspec

from expander.analysis.quantities import parse_quantity
from expander.analysis.tokenizer import Word, split_query
from expander.cache import memoize
from expander.errors import ModelError
from expander.expand.context import AnalyzedQuery, PlanningContext
from expander.expand.explanation import Explainer
from expander.expand.feedback import add_feedback
from expander.expand.formatting import ResponseFormatter
from expander.expand.masking import CorpusVocabulary, WordMask
from expander.expand.messages import load_catalogues, select_catalogue
from expander.expand.plan import (
    BLOCKED_REASON,
    MAX_BOOST_BY_KIND,
    TRUSTED_ORIGINS,
    Expansion,
    Plan,
    Skipped,
    TypedWord,
)
from expander.expand.pov_terms import add_pov_terms
from expander.expand.quantities import add_quantities
from expander.expand.query import analyze_word
from expander.expand.rules import apply_rules, apply_rules_to_corrections, split_words_for_rules
from expander.expand.similar_terms import add_similar_terms
from expander.expand.spelling import correct_spelling
from expander.expand.stage import Stage, StageResult, merge_result
from expander.expand.substitutes import add_known_substitutes
from expander.expand.tuning import Tuning
from expander.expand.variants import add_compound_parts, add_variants, remove_identifier_expansions
from expander.expand.votes import apply_votes
from expander.expand.word_weights import add_word_weights
from expander.model.schema import Model
from expander.model.store import Shelf, State
from expander.rules.blocks import Blocks
from expander.rules.keyword_values import get_block_stemmer
from expander.rules.matching import Rules
from expander.rules.query_rules import Boost, QueryRules, TextEdit, apply_edits, describe_rules
from expander.similarity.pov import PointOfView

# A query is not expanded if its text and POV together exceed either limit.
MAX_CHARACTERS = 4_000
MAX_WORDS = 400
# Estimated sizes for the caches: of one word, term or note in a plan, and of a mask with its lookups.
_PLAN_ITEM_BYTES, _MASK_BYTES = 400, 50_000


def remove_related_terms(context: PlanningContext) -> StageResult:
    related = [expansion for expansion in context.expansions if expansion.kind == "related"]
    return StageResult(removed_expansions=related)


_WORD_STAGES = (
    apply_rules,
    add_quantities,
    add_variants,
    correct_spelling,
    add_compound_parts,
    apply_rules_to_corrections,
    add_known_substitutes,
    add_similar_terms,
)
# The stages for each value of `expander mode --add`, in execution order.
STAGES: dict[str, tuple[Stage, ...]] = {
    "none": (),
    "rules": (apply_rules,),
    "substitutes": (*_WORD_STAGES, apply_votes, remove_identifier_expansions, remove_related_terms),
    "all": (
        *_WORD_STAGES,
        add_pov_terms,
        apply_votes,
        remove_identifier_expansions,
        add_word_weights,
        add_feedback,
    ),
}


def select_stages(state: State) -> list[Stage]:
    """Return the stages that the controls in `state` enable."""
    stages = [stage for stage in STAGES[state.add] if state.corrections or stage is not correct_spelling]
    if not state.related and add_feedback in stages:
        stages.insert(stages.index(add_feedback), remove_related_terms)
    return stages


class Planner:
    """Plans queries for one model. `stages` may be any subsequence of a value of `STAGES`."""

    def __init__(
        self,
        model: Model,
        *,
        name: str,
        rules: Rules | None = None,
        tuning: Tuning = Tuning(),  # noqa: B008
        stages: Sequence[Stage] = STAGES["all"],
    ) -> None:
        self.model = model
        self.name = name
        self.rules = rules or Rules()
        self.tuning = tuning
        self.blocks = Blocks(self.rules.blocks, model.usage.keyword_values, get_block_stemmer(model))
        self.rule_analyzer = self.blocks.analyzer
        self.query_rules = QueryRules(
            self.rules.query_rules if apply_rules in stages else (), self.rule_analyzer
        )
        self.explain = Explainer(model).explain
        # Co-occurrence statistics of a very small corpus are noise, so only curated rules apply to it.
        self._stages = [stage for stage in stages if stage is apply_rules or not model.metadata.too_small]
        self._uses_corpus = any(stage is not apply_rules for stage in self._stages)
        self._catalogues, self._vocabulary = load_catalogues(), CorpusVocabulary(model)
        self.get_mask = memoize(partial(WordMask, self._vocabulary), lambda _: _MASK_BYTES)
        self._lookup: Any = memoize(lambda function, text: function(model, text))
        # A `PointOfView` has a few float arrays over all nodes.
        self._get_pov = memoize(partial(PointOfView, model), lambda _: 32 * len(model.vectors))
        self._get_cached_plan = memoize(self._build_plan, _estimate_plan_bytes)

    @classmethod
    def open(cls, model_store: Shelf, model: Model | None = None, rules: Rules | None = None) -> Self:
        """Create a planner with the settings in `model_store`. `model` and `rules` are loaded if None."""
        model, state = model or model_store.load_model(), model_store.read_state()
        try:
            tuning = msgspec.convert(state.tuning, Tuning, strict=False)
        except msgspec.ValidationError as error:
            raise ModelError(f"the stored tuning of {model_store.index!r} is invalid: {error}") from error
        rules = rules or Rules.load(model_store.rules_path)
        name = f"{model_store.index}@{model.version}"
        tuning = tuning if state.topic else replace(tuning, strength=0)
        return cls(model, name=name, rules=rules, tuning=tuning, stages=select_stages(state))

    def plan(self, text: str, pov: tuple[str, ...] = (), masked_words: frozenset[str] = frozenset()) -> Plan:
        """Plan `text` as if no document contained `masked_words`."""
        if len(text) + sum(map(len, pov)) > MAX_CHARACTERS:
            return _create_skipped_plan(text, f"over the limit of {MAX_CHARACTERS} characters")
        return self._get_cached_plan(text, pov, masked_words)

    def find_boosts(
        self,
        text: str,
        edits: Sequence[TextEdit],
        pov: tuple[str, ...],
        masked_words: frozenset[str] = frozenset(),
        unfinished_word: str = "",
    ) -> list[Boost]:
        """Return the `#@raise` and `#@lower` rules that match `text` as typed, edited or corrected."""
        if not self.query_rules.has_boosts:
            return []
        plan = self.plan(apply_edits(text, edits), pov, masked_words)
        versions = text, plan.text, plan.apply_corrections(plan.expansions)
        return self.query_rules.find_boosts([f"{version} {unfinished_word}" for version in versions], pov)

    def create_formatter(self, lang: str = "") -> ResponseFormatter:
        """Return a formatter for the language `lang`, or for the index's if `lang` has no catalogue."""
        language = self.model.language.code
        catalogue = select_catalogue(self._catalogues, lang, language)
        return ResponseFormatter(catalogue, self.model.get_display_form, language)

    def describe(self, text: str, pov: tuple[str, ...] = (), lang: str = "") -> dict[str, Any]:
        """Return the `fields.expander` object for a query, without any privacy filtering."""
        edits = self.query_rules.find_edits(text, pov)
        plan, formatter = self.plan(apply_edits(text, edits), pov), self.create_formatter(lang)
        edits = edits if plan.text != text else []
        rule_fields = describe_rules(plan.text if edits else "", edits, self.find_boosts(text, edits, pov))
        return formatter.format_block(
            self.name,
            "expanded" if plan.expansions or plan.topic or rule_fields else "unchanged",
            [self.explain(plan, expansion) for expansion in filter(formatter.is_announced, plan.expansions)],
            [word.text for word in plan.topic if not word.is_typed],
            plan.skipped,
            **rule_fields,
            corrected=plan.apply_corrections(plan.expansions),
            did_you_mean=plan.apply_suggestions([*plan.expansions, *plan.suggestions]),
        )

    def _build_plan(self, text: str, pov: tuple[str, ...], masked_words: frozenset[str]) -> Plan:
        typed_words, typed_pov_words = split_query(text), split_query(" ".join(pov))
        if len(typed_words) + len(typed_pov_words) > MAX_WORDS:
            return _create_skipped_plan(text, f"over the limit of {MAX_WORDS} words")
        mask = self.get_mask(masked_words)
        typed_words = split_words_for_rules(mask.model, self.rules, typed_words, pov)
        context = self._create_context(typed_words, typed_pov_words, mask)
        uncorrected_words = context.query.words
        for stage in self._stages:
            context = merge_result(context, stage(context))
        words = [
            TypedWord(*typed_word, round(weight, 2), not (word.entries or word.is_stop_word or word.is_code))
            for typed_word, weight, word in zip(
                typed_words, context.word_weights, uncorrected_words, strict=True
            )
        ]
        expansions = [
            expansion._replace(boost=_compute_boost(context.query, expansion))
            for expansion in context.expansions
        ]
        expansions.sort(key=lambda expansion: expansion.kind == "related")
        return Plan(
            text,
            tuple(words),
            tuple(expansions),
            context.topic_words,
            tuple(_iter_skipped(context, text)),
            context.rejections,
            context.query.has_few_matches(context.expansions),
            pov,
            self._list_corpus_words(context) if self._uses_corpus else (),
            context.keyword_values,
            context.suggestions,
        )

    def _list_corpus_words(self, context: PlanningContext) -> tuple[str, ...]:
        """Return the unmasked corpus words in the query, in its POV, and in other forms of absent words."""
        query = context.query
        texts = [" ".join([word.text for word in words]) for words in (query.words, query.pov_words)]
        if query.corrections:
            texts.append(query.get_normalized_text(0, len(query.words)))
        texts += [
            expansion.term
            for expansion in context.expansions
            if expansion.origin in TRUSTED_ORIGINS and expansion.origin != "rule"
            if query.has_absent_word(expansion.start_index, expansion.end_index)
        ]
        words = dict.fromkeys(self._vocabulary.iter_corpus_words(texts))
        return tuple([word for word in words if word not in query.mask])

    def _create_context(
        self, typed_words: list[Word], typed_pov_words: list[Word], mask: WordMask
    ) -> PlanningContext:
        def lookup_masked[T](function: Callable[[Model, str], T], text: str, /) -> T:
            is_present = mask.model.lexicon.lookup_text(text) is not None
            return cast(T, self._lookup(function, text)) if is_present else function(mask.model, text)

        lookup = lookup_masked if mask else self._lookup
        words = tuple([lookup(analyze_word, word.text) for word in typed_words])
        pov_words = tuple([lookup(analyze_word, word.text) for word in typed_pov_words])
        return PlanningContext(
            self.model,
            self.rules,
            self.tuning,
            lookup,
            partial(PointOfView, mask.model) if mask else self._get_pov,
            AnalyzedQuery.create(self.model, mask, self.blocks, tuple(typed_words), words, pov_words, {}),
            used_keys=frozenset([key for word in words + pov_words for key in word.keys if key not in mask]),
            word_weights=(1.0,) * len(words),
        )


def _compute_boost(query: AnalyzedQuery, expansion: Expansion) -> float:
    """Return min(weight, cap) * min(source IDF / term IDF, 1), so a rarer term cannot outscore its source.

    The IDF ratio is omitted for a source of only stop words, which has no score to compare with.
    """
    source = expansion.corrected_source or expansion.source
    idf_ratio = query.mask.model.get_idf(None, source) / query.model.get_idf(None, expansion.term)
    is_scored = not all(
        word.is_stop_word for word in query.words[expansion.start_index : expansion.end_index]
    )
    return min(expansion.boost, MAX_BOOST_BY_KIND[expansion.kind]) * (min(idf_ratio, 1) if is_scored else 1)


def _iter_skipped(context: PlanningContext, text: str) -> Iterator[Skipped]:
    """Yield the reasons why single words, or the whole `text`, were not expanded."""
    query, is_too_small = context.query, context.model.metadata.too_small
    expanded_indices = context.get_expanded_indices()
    for index, word in enumerate(query.words):
        if index in query.matched_blocks.blocked_words:
            yield Skipped(word.text, BLOCKED_REASON)
        elif word.is_code and not (
            index in expanded_indices or parse_quantity(query.typed_words[index].raw_text)
        ):
            yield Skipped(word.text, "codes are not expanded")
        elif not (word.entries or word.is_stop_word or is_too_small or index in expanded_indices):
            yield Skipped(word.text, "unknown word: no document has it", reveals_vocabulary=True)
    for word in query.pov_words:
        if not (word.entries or word.is_stop_word):
            yield Skipped(
                word.text, "unknown point-of-view word: no document has it", reveals_vocabulary=True
            )
    if not context.expansions:
        reason = "the index is too small to learn from" if is_too_small else "no similar term fits"
        yield Skipped(text, reason, reveals_vocabulary=not is_too_small)


def _estimate_plan_bytes(plan: Plan) -> int:
    """Estimate from item counts, because measuring every object would slow down planning."""
    item_count = sum(map(len, (plan.words, plan.expansions, plan.topic, plan.skipped, plan.rejections)))
    return _PLAN_ITEM_BYTES * (item_count + 1) + 8 * sys.getsizeof(plan.text)


def _create_skipped_plan(text: str, reason: str) -> Plan:
    return Plan(text, skipped=(Skipped(f"{text[:40]}…", reason),))
