"""The planner's tunable parameters. The defaults are the same for every corpus."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tuning:
    """The field names are stored in state.json."""

    # Multiplier for the boosts of topic words.
    strength: float = 1.3
    # Exponent of the query word weights. 0 disables reweighting.
    reweighting: float = 0.6
    # Weight of a similar term at cosine 1, relative to its source's weight.
    similarity: float = 0.8
    # Minimum log-odds of a related term: by default, and for a query with few matches.
    related: float = 1.0
    related_for_few: float = -3.0
    # Number of feedback passages, and maximum number of topic words.
    feedback_documents: int = 20
    feedback_terms: int = 20
    # Inverse softmax temperature for feedback passages. Higher values favor the top passages.
    feedback_sharpness: float = 9.0


# The values that `evaluate search --tune` tries.
TUNING_GRID: dict[str, tuple[float, ...]] = {
    "similarity": (0.4, 0.8),
    "strength": (0.0, 0.6, 1.3, 2.5),
    "reweighting": (0.0, 0.3, 0.6, 1.0),
}
