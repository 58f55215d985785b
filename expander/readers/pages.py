"""Text, Markdown and HTML files. Each file is one document."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from expander.readers.source import Record, Source
from expander.readers.text import extract_page_text, parse_html

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_FRONT_MATTER_PATTERN = re.compile(r"\A---[ \t]*\n(?=[\w-]+:)(.*?)\n---[ \t]*\n", re.DOTALL)
_TITLE_PATTERN = re.compile(r"^title:[ \t]*[\"']?(.+?)[\"']?[ \t]*$", re.MULTILINE)


def read_page(source: Source, file_format: str, relative_path: str) -> Iterator[Record]:
    """Yield one record with `title`, `text` and the id `relative_path`, or none if the page has no text.

    The title comes from the front matter, `<title>`, the first `<h1>` or the file name, in that order.
    """
    with source.open_text() as file:
        text = file.read()
    title = ""
    if file_format == "markdown":
        if front_matter := _FRONT_MATTER_PATTERN.match(text):
            title = next(iter(_TITLE_PATTERN.findall(front_matter[1])), "")
            text = text[front_matter.end() :]
        text = _get_markdown_parser().render(text)
    if file_format != "text":
        page = parse_html(text)
        headings = (node.text() for selector in ("head > title", "h1") for node in page.css(selector))
        title = title or " ".join(next(filter(str.strip, headings), "").split())
        page.strip_tags(["nav"])
        text = extract_page_text(page)
    if text := text.strip():
        file_stem = relative_path.rpartition("/")[2].partition(".")[0]
        title = title or re.sub(r"[-_]+", " ", file_stem)
        yield Record(source.name, {"title": title, "text": text}, relative_path)


@cache
def _get_markdown_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])
