"""Message catalogues: the sentence templates of each language, one `LANG.json` file for each."""

import os
from collections.abc import Mapping
from pathlib import Path
from string import Formatter

import msgspec

from expander.errors import ExpanderError

# Names a directory of the user's catalogues, which override single messages or add languages.
CATALOGUE_DIRECTORY_VARIABLE = "EXPANDER_MESSAGES"
DEFAULT_LANGUAGE = "en"
_BUILT_IN_DIRECTORY = Path(__file__).with_name("catalogues")

# Templates by message key.
type Catalogue = Mapping[str, str]


def load_catalogues() -> dict[str, Catalogue]:
    """Return the catalogues by lowercase language tag.

    A missing message of "fr-ca" comes from "fr", and then from English.
    """
    catalogues = _read_directory(_BUILT_IN_DIRECTORY)
    english = catalogues[DEFAULT_LANGUAGE]
    if directory := os.environ.get(CATALOGUE_DIRECTORY_VARIABLE):
        for language, catalogue in _read_directory(Path(directory), english).items():
            catalogues[language] = catalogues.get(language, {}) | catalogue
    # English quotes plurals, which a catalogue for another language does not inherit.
    defaults = catalogues[DEFAULT_LANGUAGE] | {"plural": "{word}"}
    return {
        language: defaults | catalogues.get(language.partition("-")[0], {}) | catalogue
        for language, catalogue in catalogues.items()
    }


def select_catalogue(catalogues: Mapping[str, Catalogue], *languages: str) -> Catalogue:
    """Return the catalogue of the first of `languages` that has one, or else the English catalogue."""
    for tag in map(_normalize_tag, languages):
        if catalogue := catalogues.get(tag) or catalogues.get(tag.partition("-")[0]):
            return catalogue
    return catalogues[DEFAULT_LANGUAGE]


def _normalize_tag(language: str) -> str:
    return language.lower().replace("_", "-")


def _read_directory(directory: Path, reference: Catalogue | None = None) -> dict[str, dict[str, str]]:
    """Read the catalogues in `directory`, and validate their keys and placeholders against `reference`."""
    catalogues, path = {}, directory
    try:
        for path in sorted(directory.iterdir()):
            if path.suffix == ".json" and not path.name.startswith("."):
                catalogue = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, str])
                if reference:
                    _validate_catalogue(catalogue, reference)
                catalogues[_normalize_tag(path.stem)] = catalogue
    except (OSError, ValueError) as error:
        raise ExpanderError(f"cannot load message catalogue {path}: {error}") from None
    return catalogues


def _validate_catalogue(catalogue: Catalogue, reference: Catalogue) -> None:
    for key, template in catalogue.items():
        if key not in reference:
            raise ValueError(f"unknown key {key!r}: expected one of {', '.join(reference)}")
        allowed = _list_placeholders(reference[key])
        if not template.strip() or not _list_placeholders(template) <= allowed:
            raise ValueError(f"{key!r} must be a non-empty text with only {', '.join(sorted(allowed))}")


def _list_placeholders(template: str) -> set[str]:
    return {
        f"{{{name}{conversion or ''}{specification}}}"
        for _, name, specification, conversion in Formatter().parse(template)
        if name is not None
    }
