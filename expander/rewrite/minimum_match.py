"""The `minimum_should_match` value of a relaxed clause."""

import re

# One condition of `minimum_should_match`, such as "2", "-25%" or "3<90%".
_CONDITION_PATTERN = re.compile(r"(?:(\d{1,9})\s*<\s*)?(-?\d{1,9})(%?)")


def compute_relaxed_minimum(word_count: int, minimum_should_match: object) -> int:
    """Return how many of `word_count` words a relaxed clause requires: half as many, but two of three.

    If `minimum_should_match` has no condition that applies, the original clause required every word.
    """
    required_count = word_count
    for threshold, value, percent_sign in _CONDITION_PATTERN.findall(str(minimum_should_match)):
        if word_count > int(threshold or 0):
            count = int(word_count * int(value) / 100) if percent_sign else int(value)
            required_count = word_count + count if value.startswith("-") else count
    required_count = min(required_count, word_count)
    return max(required_count // 2, 2) if required_count > 2 else 1
