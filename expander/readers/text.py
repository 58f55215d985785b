"""Extraction of plain text from HTML and from the fields of a document."""

import html
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

_BLOCK_SELECTOR = (
    "address,article,aside,blockquote,br,dd,div,dl,dt,figcaption,footer,h1,h2,h3,h4,h5,h6,header,hr,li,"
    "main,nav,ol,option,p,pre,section,table,td,th,title,tr,ul"
)
_PARAGRAPH_SEPARATOR = "\u2029"
# Matches a closing tag, a tag that needs no closing tag, or a comment, but not "a < b" or "List<String>".
_MARKUP_PATTERN = re.compile(
    r"</[a-z][\w:-]*\s*>|<(?:br|hr|img|p|li)(?:\s[^<>]{0,2000})?/?>|<!--", re.IGNORECASE
)
_ENTITY_PATTERN = re.compile(r"&#?\w{1,32};")


def strip_markup(text: str) -> str:
    """Return `text` without HTML tags and with character entities decoded."""
    if "<" in text and _MARKUP_PATTERN.search(text):
        return extract_page_text(parse_html(text))
    return _ENTITY_PATTERN.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def parse_html(text: str) -> LexborHTMLParser:
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser(text)


def extract_page_text(page: LexborHTMLParser) -> str:
    """Return the visible text of `page`, with one line per block element. Modifies `page`."""
    page.strip_tags(["head", "script", "style", "template", "noscript"])
    for block in page.css(_BLOCK_SELECTOR):
        block.insert_before(_PARAGRAPH_SEPARATOR)
        block.insert_after(_PARAGRAPH_SEPARATOR)
    blocks = (page.body.text() if page.body else "").split(_PARAGRAPH_SEPARATOR)
    return "\n".join(filter(None, (" ".join(block.split()) for block in blocks)))


def extract_texts_by_path(source: dict[str, object], paths: Collection[str]) -> dict[str, str]:
    """Return the plain text of the document `source` at each of `paths`, with one line per array item."""
    texts_by_path: dict[str, list[str]] = {}
    for path, value in iter_leaves(source):
        if path in paths and value is not None:
            texts_by_path.setdefault(path, []).append(strip_markup(str(value)))
    return {path: "\n".join(texts) for path, texts in texts_by_path.items()}


def iter_leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Yield each scalar in the JSON `value` with its dotted path. The items of an array share one path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from iter_leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from iter_leaves(item, path)
    else:
        yield path, value
