"""Infer brands from the first words of product titles, for collections without a brand field."""

from collections import Counter
from collections.abc import Sequence


def infer_brands(titles: Sequence[str]) -> list[str]:
    """Return each title's brand: its first word, or its first two words.

    Two words are used if they start at least two titles, and over half of those with the same first word.
    """
    prefixes = [tuple(title.lower().split()[:2]) for title in titles]
    first_word_counts, prefix_counts = Counter(prefix[:1] for prefix in prefixes), Counter(prefixes)
    return [
        " ".join(prefix if prefix_counts[prefix] > max(first_word_counts[prefix[:1]] / 2, 1) else prefix[:1])
        for prefix in prefixes
    ]
