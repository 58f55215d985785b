"""Learn how the documents capitalize each word: USB, iPhone, Paris."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from expander.model.arrays import Array
from expander.model.strings import MAX_WORD_BYTES

MAX_CASED_FORMS = 20_000
# The share of a word's occurrences that must have inner capitals.
MIN_CASED_SHARE = 0.6
# A longer word in capitals is more likely a heading or emphasis than an acronym.
MAX_ACRONYM_LENGTH = 6
_CASED_WORD = regex.compile(r"\b\p{L}+\p{Lu}\p{L}*\b")


def count_cased_forms(pieces: pa.Array, piece_ids: Array) -> Counter[str]:
    """Count the words with a capital after their first letter. `piece_ids` index the distinct `pieces`."""
    mask = pc.match_substring_regex(pieces, r"\pL\p{Lu}")
    piece_counts = np.bincount(piece_ids, minlength=len(pieces))[mask.to_numpy(zero_copy_only=False)]
    counts: Counter[str] = Counter()
    for piece, count in zip(pieces.filter(mask).to_pylist(), piece_counts.tolist(), strict=True):
        for form in _CASED_WORD.findall(piece[: 2 * MAX_WORD_BYTES]):
            counts[form] += count
    return counts


def select_cased_forms(form_counts: Counter[str], words: Sequence[str], word_counts: Array) -> dict[str, str]:
    """Map each of `words` that usually has inner capitals to its most frequent such form."""
    totals: Counter[str] = Counter()
    forms: dict[str, str] = {}
    for form, count in sorted(form_counts.items(), key=lambda item: (-item[1], item[0])):
        if len(form) <= MAX_ACRONYM_LENGTH or not form.isupper():
            forms.setdefault(form.lower(), form)
            totals[form.lower()] += count
    counted_words = zip(words, word_counts.tolist(), strict=True)
    selected = [word for word, count in counted_words if totals.get(word, 0) >= MIN_CASED_SHARE * count]
    return {word: forms[word] for word in selected[:MAX_CASED_FORMS]}
