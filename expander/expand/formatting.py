"""Formats expansions as the JSON of `fields.expander`, with sentences from a message catalogue."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from expander.expand.inflections import is_inflected_form
from expander.expand.messages import Catalogue
from expander.expand.plan import TRUSTED_ORIGINS, Expansion, Skipped

_SINGULAR_ENDINGS = ("ss", "sis")
_IRREGULAR_PLURALS = ("people", "mice", "men", "feet", "teeth", "geese", "children", "eria", "fungi")


@dataclass(frozen=True, slots=True)
class ResponseFormatter:
    catalogue: Catalogue
    # Maps a lowercase word or phrase to the letter case that the documents use.
    get_display_form: Callable[[str], str] = str
    # The language code of the documents, which can differ from that of `catalogue`.
    document_language: str = ""

    def format_block(
        self,
        model: str | None,
        outcome: str,
        expansions: Iterable[Expansion] = (),
        topic: Iterable[str] = (),
        skipped: Iterable[Skipped] = (),
        **optional_fields: object,
    ) -> dict[str, Any]:
        """Return a response's top-level `fields.expander` object. Falsy `optional_fields` are omitted."""
        return {
            "model": model,
            "outcome": outcome,
            **{key: value for key, value in optional_fields.items() if value},
            "expansions": list(map(self.format_expansion, expansions)),
            "topic": list(map(self.get_display_form, topic)),
            "skipped": [{"text": text, "reason": reason} for text, reason, _ in dict.fromkeys(skipped)],
        }

    def is_announced(self, expansion: Expansion) -> bool:
        """Return false for an inflection of the source, which a searcher regards as the same word."""
        source = expansion.corrected_source or expansion.source
        return expansion.origin in ("rule", "spelling") or not is_inflected_form(
            expansion.term, source, self.document_language
        )

    def format_expansion(self, expansion: Expansion) -> dict[str, Any]:
        display, origin = self.get_display_form, expansion.origin
        term = expansion.term if origin == "rule" else display(expansion.term)
        contexts = {display(context.term): context.role for context in expansion.because}
        source = display(expansion.corrected_source) if expansion.corrected_source else expansion.source
        # A scroll page does not know the point of view.
        key = "votes" if origin == "pov" and not expansion.pov else origin
        why = self._format_sentence(key, term, source, ", ".join(expansion.pov))
        if contexts and origin not in TRUSTED_ORIGINS:
            template = self.catalogue["shared_contexts" if expansion.shares_contexts else "own_contexts"]
            why = template.format(sentence=why, contexts=", ".join(contexts))
        return {
            "term": term,
            "source": expansion.source,
            "kind": expansion.kind,
            "boost": float(f"{expansion.boost:.3g}"),
            "pov": list(expansion.pov),
            "because": [{"term": context, "role": role} for context, role in contexts.items()],
            "like": list(map(display, expansion.like)),
            "why": why,
        }

    def format_topic_entry(self, word: str, query_text: str) -> dict[str, str]:
        """Return the entry for a hit that contains the topic word `word`."""
        term = self.get_display_form(word)
        why = self._format_sentence("topic", term, query_text)
        return {"term": term, "source": query_text, "kind": "topic", "why": why}

    def _format_sentence(self, key: str, term: str, source: str, pov: str = "") -> str:
        # A quoted word takes a singular verb, so a singular that is mistaken for a plural stays grammatical.
        if _can_be_plural(term):
            term, source = (self.catalogue["plural"].format(word=word) for word in (term, source))
        return self.catalogue[key].format(term=term, source=source, pov=pov)


def _can_be_plural(term: str) -> bool:
    return term.endswith(_IRREGULAR_PLURALS) or (term.endswith("s") and not term.endswith(_SINGULAR_ENDINGS))
