"""Message catalogues, and the formatting of expansions."""

import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from expander.errors import ExpanderError
from expander.expand import messages
from expander.expand.formatting import ResponseFormatter
from expander.expand.inflections import is_inflected_form
from expander.expand.messages import CATALOGUE_DIRECTORY_VARIABLE, load_catalogues, select_catalogue
from expander.expand.plan import Expansion, Origin
from expander.model.roles import SharedContext

PLUSH = (SharedContext("plush", "near"),)


def format_why(lang, term="couch", source="sofa", origin="similar", **attributes):
    formatter = ResponseFormatter(select_catalogue(load_catalogues(), lang))
    return formatter.format_expansion(Expansion(term, source, 0, 1, origin, 0.4, **attributes))["why"]


@pytest.mark.parametrize("language", ["fr", "de", "es"])
def test_built_in_catalogue_translates_every_message(language):
    english, translated = (
        msgspec.json.decode(
            Path(messages.__file__).with_name("catalogues").joinpath(f"{name}.json").read_bytes()
        )
        for name in ("en", language)
    )
    assert translated.keys() == english.keys() >= set(get_args(Origin))
    for key, template in english.items():
        assert translated[key] != template
        assert set(re.findall(r"\{\w+\}", translated[key])) == set(re.findall(r"\{\w+\}", template))


@pytest.mark.parametrize(
    ("lang", "attributes", "expected"),
    [
        ("en", {"because": PLUSH}, "couch is like sofa: both go with plush"),
        ("en", {"because": PLUSH, "shares_contexts": False}, "couch is like sofa: it appears with plush"),
        ("en", {"term": "couches"}, "“couches” is like “sofa”"),
        (
            "en",
            {"origin": "pov", "pov": ("home",)},
            "couch is common in documents about sofa in the sense of home",
        ),
        ("de-CH", {"term": "Sofas", "source": "Couch"}, "„Sofas“ ähnelt „Couch“"),
        ("xx", {}, "couch is like sofa"),
    ],
)
def test_sentence_follows_language_and_evidence(lang, attributes, expected):
    assert format_why(lang, **attributes) == expected


def test_user_catalogue_overrides_messages_and_adds_languages(tmp_path, monkeypatch):
    (tmp_path / "nl.json").write_text('{"similar": "{term} lijkt op {source}"}')
    (tmp_path / "es.json").write_text('{"similar": "también: {term}"}', "utf-8")
    monkeypatch.setenv(CATALOGUE_DIRECTORY_VARIABLE, str(tmp_path))
    assert format_why("nl", "banks") == "banks lijkt op sofa"
    assert (format_why("es"), format_why("es", origin="synonym")) == (
        "también: couch",
        "«couch» es similar a «sofa»",
    )


@pytest.mark.parametrize(
    "content",
    ['{"similar": "{word}"}', '{"similar": "{term.upper}"}', '{"similar": ""}', '{"simlar": "x"}', "["],
)
def test_invalid_user_catalogue_is_rejected_with_its_path(tmp_path, monkeypatch, content):
    (tmp_path / "nl.json").write_text(content)
    monkeypatch.setenv(CATALOGUE_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(ExpanderError, match=r"nl\.json"):
        load_catalogues()


@pytest.mark.parametrize(
    ("language", "text", "other_text", "expected"),
    [
        ("en", "knives", "knife", True),
        ("en", "flash drives", "Flash drive", True),
        ("en", "organic", "organ", False),
        ("en", "plane", "plan", False),
        ("en", "color", "colour", False),
        ("fr", "chevaux", "cheval", True),
        ("de", "straße", "strasse", False),
        ("ja", "椅子", "机", False),
    ],
)
def test_inflections_are_recognized(language, text, other_text, expected):
    assert is_inflected_form(text, other_text, language) is expected
