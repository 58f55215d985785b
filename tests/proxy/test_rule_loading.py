"""Rules are analyzed when they are loaded, so a search does not wait for that."""

from expander.rules import matching
from tests.support.searching import build_search_body, get_added_terms


def test_sources_are_analyzed_once_at_load_and_never_in_a_search(proxy, shelf, shop, monkeypatch):
    def record_analysis(analyzer, lexicon, text, analyze_text=matching._analyze_text):
        analyzed_texts.add(text)
        return analyze_text(analyzer, lexicon, text)

    analyzed_texts = set()
    monkeypatch.setattr(matching, "_analyze_text", record_analysis)
    rules = "davenport => couch\ndaybed => couch\n"
    shelf.rules_path.write_text(rules)
    proxy.reload()
    assert {"davenport", "daybed"} <= analyzed_texts
    analyzed_texts.clear()
    shelf.rules_path.write_text(rules + "divan => couch\n")
    proxy.reload()
    assert analyzed_texts == {"divan"}
    assert "couch" in get_added_terms(
        proxy.post(f"/{shop}/_search", json=build_search_body("davenport")).json
    )
    assert "daybed" not in analyzed_texts
