"""Property test that sends generated query trees to the engine, both directly and through the proxy.

It checks that no original match is lost, that expansions respect required words and filters, that
`expand=false` changes nothing, and that counts, facets, pages and sorted results agree.

The oracle is an independent word-by-word query for each expandable clause. With substitutes it gives the
documents that must match. With related terms and fuzziness as well, it gives those that may match.
"""

from dataclasses import dataclass

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from expander.expand.planner import Planner
from expander.rules.matching import Rules
from tests.support.engines.selection import HAS_PAINLESS
from tests.support.proxy import open_proxy_client
from tests.support.rewriting import (
    build_bool,
    build_match,
    build_multi_match,
    build_syntax_query,
    get_ids,
    get_scores,
    get_skip_reasons,
)

# These words co-occur in documents, so queries that require all of them still have matches.
WORDS = ["sofa", "leather", "lounge"]
WORD_SETS = [WORDS, WORDS, ["jacket", "waterproof", "mug", "red"], ["knapsack", "rugged", "couch", "4410"]]
WORD_SETS += [["computer", "jakcet", "kettle"]]
FIELDS = ["title", "text"]


@dataclass
class ExpandableNode:
    """A text clause, which the rewriter expands if it is in a scoring position."""

    style: str
    words: list[str]
    required: str
    fuzzy: bool
    has_text = True

    def build_query(self):
        text = " ".join(self.words)
        if self.style.endswith("query_string"):
            return build_syntax_query(
                self.style, text, ["text"], default_operator="or" if self.required == "any" else "and"
            )
        options = {"any": {}, "all": {"operator": "and"}, "most": {"minimum_should_match": "67%"}}[
            self.required
        ]
        if self.is_fuzzy:
            options = options | {"fuzziness": 1}
        if self.style == "match":
            return build_match(text, **options)
        return build_multi_match(text, ["title^2", "text"], type=self.style, **options)

    @property
    def is_fuzzy(self):
        return self.fuzzy and self.style in ("match", "best_fields")

    def build_oracle(self, planner, *, include_related, include_fuzzy):
        plan = planner.plan(" ".join(self.words))
        field_groups = {"best_fields": [["title"], ["text"]], "cross_fields": [FIELDS]}
        field_groups["most_fields"] = field_groups["best_fields"]
        count = len(self.words)
        partial_count = count if self.style.endswith("query_string") else max(count * 67 // 100, 1)
        required_count = {"any": 1, "all": count, "most": partial_count}[self.required]

        def build_word_query(word_index, fields):
            word_query = build_multi_match(
                self.words[word_index], fields, fuzziness=int(self.is_fuzzy and include_fuzzy)
            )
            expansion_queries = [
                build_multi_match(expansion.term, fields, type="phrase")
                for expansion in plan.expansions
                if expansion.start_index == word_index
                and (expansion.kind == "substitute" or (include_related and self.required == "any"))
            ]
            return build_bool(should=[word_query, *expansion_queries])

        return build_bool(
            should=[
                build_bool(
                    should=[build_word_query(word_index, fields) for word_index in range(count)],
                    minimum_should_match=required_count,
                )
                for fields in field_groups.get(self.style, [["text"]])
            ]
        )


@dataclass
class FixedNode:
    clause: dict
    has_text: bool

    def build_query(self):
        return self.clause

    def build_oracle(self, planner, **_):
        return self.clause


@dataclass
class BoolNode:
    must: list
    should: list
    filter: list
    must_not: list
    minimum: int | None

    @property
    def has_text(self):
        return any(child.has_text for child in self.must + self.should + self.filter)

    def build_query(self, convert=lambda child: child.build_query()):
        parts = {key: [convert(child) for child in getattr(self, key)] for key in ("must", "should")}
        parts |= {
            key: [child.build_query() for child in getattr(self, key)] for key in ("filter", "must_not")
        }
        parts |= {} if self.minimum is None else {"minimum_should_match": self.minimum}
        return build_bool(**parts)

    def build_oracle(self, planner, *, include_related, include_fuzzy):
        def convert(child):
            is_optional = any(child is sibling for sibling in self.should)
            required_siblings = (
                self.must + self.filter + (self.should if (self.minimum or 0) > is_optional else [])
            )
            is_only_text = not any(other.has_text for other in required_siblings if other is not child)
            return child.build_oracle(
                planner, include_related=include_related and is_only_text, include_fuzzy=include_fuzzy
            )

        return self.build_query(convert)


@dataclass
class WrapperNode:
    query_type: str
    child: object

    @property
    def has_text(self):
        return self.child.has_text

    def build_query(self, inner=None):
        inner = inner or self.child.build_query()
        content_by_type = {
            "dis_max": {"queries": [inner, build_match("kettle", "brand")], "tie_breaker": 0.2},
            "function_score": {"query": inner, "field_value_factor": {"field": "price", "modifier": "log1p"}},
            "script_score": {"query": inner, "script": {"source": "_score + 1"}},
            "boosting": {"positive": inner, "negative": build_match("sofa"), "negative_boost": 0.5},
            "constant_score": {"filter": inner},
        }
        return {self.query_type: content_by_type[self.query_type]}

    def build_oracle(self, planner, **options):
        return self.build_query(
            None if self.query_type == "constant_score" else self.child.build_oracle(planner, **options)
        )


word_strategy = st.sampled_from(WORDS)
expandable_nodes = st.builds(
    ExpandableNode,
    st.sampled_from(
        ["match", "best_fields", "most_fields", "cross_fields", "simple_query_string", "query_string"]
    ),
    st.sampled_from(WORD_SETS).flatmap(
        lambda words: st.lists(st.sampled_from(words), min_size=1, max_size=3, unique=True)
    ),
    st.sampled_from(["any", "any", "all", "most"]),
    st.booleans(),
)
fixed_nodes = st.one_of(
    st.builds(
        lambda text, match_type: FixedNode(build_multi_match(text, type=match_type), True),
        word_strategy,
        st.sampled_from(["phrase", "phrase_prefix"]),
    ),
    word_strategy.map(lambda text: FixedNode(build_syntax_query("simple_query_string", f'"{text}"'), True)),
    st.sampled_from(["red", "blue"]).map(lambda colour: FixedNode(build_match(colour, "colour"), False)),
    st.integers(10, 700).map(lambda price: FixedNode({"range": {"price": {"gte": price}}}, False)),
)


@st.composite
def trees(draw, depth=2):
    node_type = draw(
        st.sampled_from(
            ["bool", "bool", "wrapped", "leaf"] if depth == 2 else ["leaf", "leaf", "bool", "wrapped"]
        )
    )
    if node_type == "leaf" or depth == 0:
        return draw(expandable_nodes if draw(st.integers(0, 3)) < 3 else fixed_nodes)
    if node_type == "wrapped":
        query_types = [
            "dis_max",
            "function_score",
            *["script_score"] * HAS_PAINLESS,
            "boosting",
            "constant_score",
        ]
        return WrapperNode(draw(st.sampled_from(query_types)), draw(trees(depth - 1)))
    parts = {"must": [], "should": [], "filter": [], "must_not": []}
    for occurrence in draw(st.lists(st.sampled_from(list(parts)), min_size=2, max_size=3)):
        parts[occurrence].append(draw(trees(depth - 1)))
    minimum = draw(st.sampled_from([None, 1, 2][: len(parts["should"]) + 1]))
    return BoolNode(**parts, minimum=minimum)


@pytest.fixture(scope="module")
def planner(products):
    return Planner(products.model, name="oracle", rules=Rules(products.model_store.rules_path.read_text()))


@pytest.fixture(scope="module")
def public_proxy(engine_url, products):
    with open_proxy_client(engine_url, products.models, public=(products.index,)) as client:
        yield client


@settings(max_examples=150)
@given(tree=trees())
@example(tree=ExpandableNode("best_fields", ["leather", "sofa"], "all", fuzzy=False))
@example(
    tree=BoolNode(
        [ExpandableNode("match", [text], "any", fuzzy=False) for text in ("sofa", "leather")],
        [],
        [],
        [],
        None,
    )
)
def test_rewrite_invariants_hold_for_any_query_tree(products, proxy, public_proxy, planner, tree):
    def post_to_proxy(endpoint, **request):
        http_response = proxy.post(f"/{products.index}/{endpoint}", **request)
        assert http_response.status_code == 200
        return http_response.json

    def search_directly(query):
        return products.search(query, size=1000, _source=False)

    def find_oracle_ids(*, include_related, include_fuzzy):
        return set(
            get_ids(
                search_directly(
                    tree.build_oracle(planner, include_related=include_related, include_fuzzy=include_fuzzy)
                )
            )
        )

    query = tree.build_query()
    body = {"query": query, "size": 1000, "_source": False}
    original, response = search_directly(query), post_to_proxy("_search", json=body)
    matched_ids, required_ids = (
        set(get_ids(response)),
        find_oracle_ids(include_related=False, include_fuzzy=False),
    )

    assert "refused" not in get_skip_reasons(response)
    assert get_scores(post_to_proxy("_search?expand=false", json=body)) == get_scores(original)
    assert set(get_ids(original)) <= matched_ids
    # The oracle plans without masks. A private index masks a word that the tree's filters exclude.
    assert (
        set(get_ids(original)) | required_ids
        <= set(get_ids(public_proxy.post(f"/{products.index}/_search", json=body).json))
        <= find_oracle_ids(include_related=True, include_fuzzy=True)
    )

    facets = {"query": query, "size": 0, "aggs": {"brands": {"terms": {"field": "brand"}}}}
    buckets = post_to_proxy("_search", json=facets)["aggregations"]["brands"]["buckets"]
    assert sum(bucket["doc_count"] for bucket in buckets) == len(matched_ids)
    assert post_to_proxy("_count", json={"query": query})["count"] == len(matched_ids)
    assert get_ids(post_to_proxy("_search", json={**body, "from": 3, "size": 4})) == get_ids(response)[3:7]

    lines = b"".join(
        msgspec.json.encode(line) + b"\n" for line in ({}, facets, {}, {**body, "sort": "price"})
    )
    facet_response, sorted_response = post_to_proxy(
        "_msearch", data=lines, content_type="application/x-ndjson"
    )["responses"]
    assert set(get_ids(sorted_response)) == matched_ids
    assert facet_response["hits"]["total"]["value"] == len(get_ids(sorted_response))


def test_generated_words_have_substitutes_and_related_terms(planner):
    """Without expansions, the property test would pass trivially."""
    assert {
        expansion.kind
        for expansion in planner.plan("sofa kettle").expansions + planner.plan("kettle").expansions
    } == {"substitute", "related"}
    assert planner.plan("computer").has_few_matches
    assert planner.plan("computer").expansions
