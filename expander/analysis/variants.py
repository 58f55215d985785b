"""Generates English spelling variants and inflections. Callers check these candidates against the model."""

import unicodedata
from collections.abc import Iterator, Sequence

import regex

_AMERICAN_SPELLINGS = {
    "grey": "gray",
    "tyre": "tire",
    "plough": "plow",
    "mould": "mold",
    "aluminium": "aluminum",
    "pyjama": "pajama",
    "yoghurt": "yogurt",
    "cosy": "cozy",
    "sceptic": "skeptic",
    "doughnut": "donut",
    "moustache": "mustache",
    "aeroplane": "airplane",
    "aerofoil": "airfoil",
    "whisky": "whiskey",
    "judgement": "judgment",
    "adaptor": "adapter",
    "jewellery": "jewelry",
    "sulph": "sulf",
    "defence": "defense",
    "offence": "offense",
    "licence": "license",
    "programme": "program",
    "manoeuvre": "maneuver",
    "artefact": "artifact",
    "ageing": "aging",
    "woollen": "woolen",
    "leuco": "leuko",
    "barbeque": "barbecue",
    "omelette": "omelet",
    "chilli": "chili",
}
_BRITISH_PREFIX = regex.compile(r"\n(\L<starts>)", starts=list(_AMERICAN_SPELLINGS))
# British to American, applied to text with one word per line. Each pattern starts with a literal, for speed.
_SUBSTITUTIONS = [
    (regex.compile(pattern, regex.MULTILINE), replacement)
    for pattern, replacement in (
        (r"our(?<=[aeiou]\w{1,3}our)(?=s?$|ed|ing|ful|it|abl|less|hood|er|ist|al|y)", "or"),
        (r"re(?<=\w\w[tb]re)(?=s?$)", "er"),
        (r"is(?<=\w{5})(?=(?:e|e[dsr]|ers|ing|ations?|ational)$)", "iz"),
        (r"lys(?=(?:e|ed|ers?|ing)$)", "lyz"),
        (r"ae(?=\w\w)", "e"),
        (r"oe(?=[acdst]\w\w)", "e"),
        (r"ll(?<=[aeiou]\w{1,2}[ea]ll)(?=(?:ed|ing|ers?|ors?|ous)$)", "l"),
        (r"logue(?=s?$)", "log"),
        (r"disc(?=s?$)", "disk"),
    )
]
_ACCENTS = regex.compile(r"(?<=[a-z])\p{Mn}")
# (singular, plural) endings.
_SINGULAR_TO_PLURAL = (
    *(("", "s"), ("s", "ses"), ("x", "xes"), ("h", "hes"), ("o", "oes"), ("y", "ies"), ("f", "ves")),
    *(("fe", "ves"), ("man", "men"), ("us", "i"), ("um", "a"), ("a", "ae"), ("sis", "ses"), ("ix", "ices")),
    *(("ex", "ices"), ("mouse", "mice"), ("foot", "feet"), ("tooth", "teeth"), ("goose", "geese")),
    *(("child", "children"), ("erion", "eria"), ("menon", "mena")),
)
_INFLECTION = regex.compile(r"(?:'s|s'|ies|ied|es|ed|ing|[esy])$")


def compute_spelling_keys(words: Sequence[str]) -> list[str]:
    """Return one key per word. Variants share a key: theatre/theater, café/cafe, note book/notebook."""
    text = _BRITISH_PREFIX.sub(lambda match: "\n" + _AMERICAN_SPELLINGS[match[1]], "\n" + "\n".join(words))
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    for pattern, replacement in _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    return text.replace(" ", "").split("\n")[1 : len(words) + 1]


def _replace_endings(word: str, endings: Sequence[tuple[str, str]]) -> Iterator[str]:
    for old, new in endings:
        if word.endswith(old) and len(form := word[: len(word) - len(old)] + new) > 3:
            yield form


_PLURAL_TO_SINGULAR = [(plural, singular) for singular, plural in _SINGULAR_TO_PLURAL]
PLURAL_ENDINGS = tuple(plural for plural, _ in _PLURAL_TO_SINGULAR)


def generate_singulars(word: str) -> Iterator[str]:
    return iter(()) if word.endswith("ss") else _replace_endings(word, _PLURAL_TO_SINGULAR)


def generate_plurals(word: str) -> Iterator[str]:
    return _replace_endings(word, _SINGULAR_TO_PLURAL)


def strip_inflection(word: str) -> str:
    return _INFLECTION.sub("", word)


def is_inflection(word: str, other_word: str) -> bool:
    """Return whether the words differ only in an inflectional ending, unlike "organ" and "organic"."""
    return strip_inflection(word) == strip_inflection(other_word)
