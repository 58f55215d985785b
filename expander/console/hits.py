"""Formatting of hits as a title and a snippet, with separate highlights for typed and added words."""

from collections.abc import Callable, Sequence

from expander.analysis.tokenizer import split_query
from expander.engine.search_template import extract_source_text, list_text_fields
from expander.model.schema import Model
from expander.rewrite.dsl import Json

MAX_TITLE_LENGTH = 160
MAX_SNIPPET_LENGTH = 220
MAX_FRAGMENTS_PER_FIELD = 4
# Characters per field that are sent to the page, which checks them for typed words.
MAX_SOURCE_LENGTH = 30_000
# Private-use characters instead of tags, so that the page never parses a document as HTML.
_HIGHLIGHT_START, _HIGHLIGHT_END = "\ue000", "\ue001"


def build_highlight_options(fields: Sequence[str]) -> Json:
    return {
        "pre_tags": [_HIGHLIGHT_START],
        "post_tags": [_HIGHLIGHT_END],
        "require_field_match": False,
        "order": "score",
        "fragment_size": MAX_SNIPPET_LENGTH,
        "number_of_fragments": MAX_FRAGMENTS_PER_FIELD,
        "fields": {field: {} for field in fields},
    }


def format_hits(hits: Sequence[Json], model: Model, query_text: str) -> list[Json]:
    # Compare tokens, because the engine highlights "wi" and "fi" separately for the query "wi-fi".
    typed_tokens = {token for word in split_query(query_text) for token in model.get_key(word.text).split()}

    def is_typed(highlighted_text: str) -> bool:
        return typed_tokens.issuperset(model.get_key(highlighted_text).split())

    fields = list_text_fields(model)
    return [_format_hit(hit, fields, is_typed) for hit in hits]


def _format_hit(hit: Json, fields: Sequence[str], is_typed: Callable[[str], bool]) -> Json:
    highlights = hit.get("highlight", {})
    best_fragments = {field: fragments[0] for field, fragments in highlights.items()}
    texts = {field: text for field in fields if (text := extract_source_text(hit.get("_source"), field))}
    source_texts = [text[:MAX_SOURCE_LENGTH] for text in texts.values()]
    title_field = next(iter(texts), "")
    title = f"Document {hit['_id']}"
    if title_field and len(texts[title_field]) <= MAX_TITLE_LENGTH:
        title = texts.pop(title_field)
        best_fragments.pop(title_field, None)
        # The engine ends a fragment at any period, even in "2 in. pipe", so merge all of them into the title.
        for raw_fragment in highlights.get(title_field, ()):
            fragment = " ".join(raw_fragment.split())
            title = title.replace(
                fragment.replace(_HIGHLIGHT_START, "").replace(_HIGHLIGHT_END, ""), fragment, 1
            )
    elif len(texts) > 1:
        title = f"{texts.pop(title_field)[:MAX_TITLE_LENGTH]}…"
    default_snippet = next(iter(texts.values()), "")
    if len(default_snippet) > MAX_SNIPPET_LENGTH:
        default_snippet = f"{default_snippet[:MAX_SNIPPET_LENGTH]}…"
    snippet = max(
        best_fragments.values(),
        key=lambda fragment: fragment.count(_HIGHLIGHT_START),
        default=default_snippet,
    )
    return {
        "id": hit["_id"],
        "score": hit.get("_score"),
        "title": _split_highlights(title, is_typed),
        "snippet": _split_highlights(snippet, is_typed),
        "fields": hit.get("fields", {}),
        "_source": source_texts if "fields" in hit else [],
    }


def _split_highlights(fragment: str, is_typed: Callable[[str], bool]) -> list[tuple[str, str | None]]:
    """Split `fragment` into (text, label) segments. The label is "typed", "added", or None for plain text."""
    prefix, *parts = fragment.split(_HIGHLIGHT_START)
    segments: list[tuple[str, str | None]] = [(prefix, None)]
    for part in parts:
        highlighted_text, _, plain_text = part.partition(_HIGHLIGHT_END)
        segments += [
            (highlighted_text, "typed" if is_typed(highlighted_text) else "added"),
            (plain_text, None),
        ]
    return segments
