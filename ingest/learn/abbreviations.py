"""Extract abbreviations that the text defines: "computed tomography (CT)" and "CT (computed tomography)"."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from expander.analysis.analyzer import fold_accents
from expander.analysis.tokenizer import is_stop_word, normalize

MAX_SHORT_FORM_LETTERS = 7
MAX_LONG_FORM_WORDS = 8
# In any language, words up to this length may be absent from a short form: "de", "et", "für".
MAX_SKIPPED_WORD_LENGTH = 3
MIN_CAMEL_CASE_PARTS = 3
_PARENTHESIZED = re.compile(r"\(([^\W\d_][^()\d,;:.\n]{1,60})[);,]")
_CLAUSE_END = re.compile(r"[^\w\s'’-]")
_WORD = re.compile(r"[\w'’]+")
# An elided article or preposition, as in "d'entreprise".
_ELISION = re.compile(r"^[dl]'")
_CAMEL_CASE = re.compile(r"(?:[A-Z][a-z]+)+")
# Characters before the opening parenthesis that are searched for each form.
_SHORT_FORM_LOOKBEHIND = 12
_LONG_FORM_LOOKBEHIND = 90

type AbbreviationCounts = Counter[tuple[str, str]]


def find_abbreviations(texts: Iterable[str]) -> AbbreviationCounts:
    """Count the `texts` that define each lowercase (short form, long form) pair."""
    counts: AbbreviationCounts = Counter()
    for text in texts:
        pairs = (_parse_definition(text, match) for match in _PARENTHESIZED.finditer(text))
        counts.update({pair for pair in pairs if pair})
    return counts


def find_camel_case_abbreviations(cased_forms: Mapping[str, str]) -> AbbreviationCounts:
    """Pair each acronym in `cased_forms` with the camel-case words that it abbreviates: HPA, PVC."""
    counts: AbbreviationCounts = Counter()
    for word, form in cased_forms.items():
        initials = "".join(filter(str.isupper, form))
        is_abbreviated = (
            len(initials) >= MIN_CAMEL_CASE_PARTS and cased_forms.get(initials.lower()) == initials
        )
        if is_abbreviated and _CAMEL_CASE.fullmatch(form):
            counts[initials.lower(), word] = 1
    return counts


def _parse_definition(text: str, match: re.Match[str]) -> tuple[str, str] | None:
    content, start = match[1].strip(), match.start()
    if " " in content:
        short_form = "".join(text[max(start - _SHORT_FORM_LOOKBEHIND, 0) : start].split()[-1:])
        if not short_form.isupper():
            return None
        words = _WORD.findall(normalize(content))
        return (short_form.lower(), " ".join(words)) if _find_long_form(short_form, words) == words else None
    # A title-case word, as in "(Paris)", is a name and not an abbreviation.
    if len(content) > MAX_SHORT_FORM_LETTERS + 1 or content.istitle():
        return None
    clause = _CLAUSE_END.split(text[max(start - _LONG_FORM_LOOKBEHIND, 0) : start].rpartition("\n")[2])[-1]
    long_form = _find_long_form(content, _WORD.findall(normalize(clause)))
    return (content.lower(), " ".join(long_form)) if long_form else None


def _find_long_form(short_form: str, words: list[str]) -> list[str] | None:
    """Return the shortest suffix of `words` that `short_form` abbreviates, or None."""
    letters = short_form.removesuffix("s").lower() if short_form[:-1].isupper() else short_form.lower()
    if not (letters.isalpha() and 2 <= len(letters) <= MAX_SHORT_FORM_LETTERS) or is_stop_word(
        short_form.lower()
    ):
        return None
    folded = [fold_accents(_ELISION.sub("", word)) or word for word in words]
    # A lowercase short form must match initials only, or ordinary parenthetical remarks would match too.
    for allow_inner_letters in (False,) if short_form.islower() else (False, True):
        for word_count in range(1, min(len(words), MAX_LONG_FORM_WORDS) + 1):
            candidate = words[-word_count:]
            if (
                not (is_stop_word(candidate[0]) or is_stop_word(candidate[-1]) or letters in candidate)
                and len("".join(candidate)) > 2 * len(letters)
                and _matches_letters(fold_accents(letters), folded[-word_count:], allow_inner_letters)
                and folded[-word_count][:1] == fold_accents(letters)[:1]
            ):
                return candidate
    return None


def _matches_letters(letters: str, words: list[str], allow_inner_letters: bool) -> bool:
    """Return whether `letters` are the initials of `words`, where stop words and short words may be skipped.

    With `allow_inner_letters`, each initial may be followed by further letters of its word, in order.
    """
    if not words or not letters:
        return not words and not letters
    word, remaining_words = words[0], words[1:]
    is_optional = is_stop_word(word) or (len(word) <= MAX_SKIPPED_WORD_LENGTH and len(words) > 1)
    if is_optional and _matches_letters(letters, remaining_words, allow_inner_letters):
        return True
    position = 0 if word[0] == letters[0] else -1
    for consumed in range(1, len(letters) + 1 if allow_inner_letters else 2):
        if position < 0:
            break
        if _matches_letters(letters[consumed:], remaining_words, allow_inner_letters):
            return True
        position = word.find(letters[consumed : consumed + 1], position + 1)
    return False
