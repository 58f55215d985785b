"""Resolve an index expression to a model, without a request to the engine."""

import base64
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

NO_MODEL_REASON = "no model has been built for this index"
MULTIPLE_MODELS_REASON = "the search spans indices that do not share one model"

# For each shard, a point-in-time id encodes the index name, index UUID, shard number and node id. Strings are
# length-prefixed. The format is undocumented, so a search whose id does not match is forwarded unexpanded.
_PIT_SHARD = re.compile(rb"\x16(?P<uuid>[\w-]{22})[\x80-\xff]*[\x00-\x7f]\x01?\x16(?P<node>[\w-]{22})")
# The longest name whose length prefix is a single byte.
_MAX_NAME_LENGTH = 127
# Elasticsearch inserts a date before the generation number, and its lifecycle actions add a prefix.
_BACKING_INDEX = re.compile(r"(?:[\w-]+-)?\.ds-(?P<stream>.+?)(?:-\d{4}\.\d\d\.\d\d)?-\d{6,}")


class ModelResolutionError(Exception):
    """No single model applies. Clients see the message, so it must not reveal other index names."""


def matches_pattern(pattern: str, name: str) -> bool:
    """Match `name` against `pattern`, in which `*` is the only wildcard, without regex backtracking."""
    prefix, *literals = pattern.split("*")
    if not literals:
        return pattern == name
    suffix = literals.pop()
    if not name.startswith(prefix):
        return False
    position = len(prefix)
    for literal in literals:
        if (position := name.find(literal, position)) < 0:
            return False
        position += len(literal)
    return name.endswith(suffix, position)


def get_data_stream_name(name: str) -> str:
    """Return the data stream of the backing index `name`, or else `name`. A rollover does not change it."""
    match = _BACKING_INDEX.fullmatch(name) if len(name) <= 2 * _MAX_NAME_LENGTH else None
    return match["stream"] if match else name


def is_public(model_name: str, indices: Collection[str], patterns: Sequence[str]) -> bool:
    """Return whether the `--public` `patterns` cover `model_name` or all the `indices` it was built from.

    The name in a request is irrelevant. `--public 'shop*'` covers a model of `shop`, but not a model of
    `shop,staff`, nor a model whose index only has an alias `shop-eu`.
    """

    def matches_all(names: Iterable[str]) -> bool:
        return all(
            any(
                matches_pattern(pattern, candidate)
                for pattern in patterns
                for candidate in (name, get_data_stream_name(name))
            )
            for name in names
        )

    is_name_public = "*" not in model_name and matches_all(model_name.split(","))
    return is_name_public or (bool(indices) and matches_all(indices))


class IndexResolver:
    def __init__(
        self, names_by_model: Mapping[str, Collection[str]], aliases: Sequence[tuple[str, str]]
    ) -> None:
        """`names_by_model` maps each model name to its concrete indices and their aliases.

        `aliases` has the (pattern, model name) pairs of `Settings.aliases`.
        """
        self._aliases = [(pattern, model) for pattern, model in aliases if model in names_by_model]
        self._models_by_name: dict[str, set[str]] = {}
        for model, names in names_by_model.items():
            for name in {*names, *map(get_data_stream_name, names)}:
                self._models_by_name.setdefault(name, set()).add(model)
        self._models_by_name.update({model: {model} for model in names_by_model})
        self._model_names = frozenset(names_by_model)

    def can_match_unknown_indices(self, target: str) -> bool:
        """Return whether `target` may also match indices without a model, which only the engine knows."""
        if target in self._model_names or any(
            matches_pattern(pattern, target) for pattern, _ in self._aliases
        ):
            return False
        return "*" in target or target in ("", "_all")

    def resolve_model(self, target: str) -> str:
        """Return the name of the one model for all indices in `target`, or raise `ModelResolutionError`.

        An empty `target` means all indices.
        """
        if target in self._model_names:
            return target
        # Maps each matched name to its models. "" represents an index without a model.
        matches: dict[str, set[str]] = {}
        for part in ["*"] if target in ("", "_all") else target.split(","):
            if part.startswith("-"):
                excluded_names = {name for name in matches if matches_pattern(part[1:], name)}
                excluded_models = set().union(*(matches[name] for name in excluded_names))
                matches = {
                    name: models - excluded_models
                    for name, models in matches.items()
                    if name not in excluded_names
                }
            elif aliased := {model for pattern, model in self._aliases if matches_pattern(pattern, part)}:
                matches[part] = {part} if part in self._model_names else aliased
            elif "*" in part:
                matches |= {
                    name: models
                    for name, models in self._models_by_name.items()
                    if matches_pattern(part, name)
                }
            else:
                matches[part] = self._models_by_name.get(part) or self._models_by_name.get(
                    get_data_stream_name(part), {""}
                )
        candidates = set().union(*matches.values())
        if len(candidates) > 1:
            raise ModelResolutionError(MULTIPLE_MODELS_REASON)
        if not any(candidates):
            raise ModelResolutionError(NO_MODEL_REASON)
        return candidates.pop()


def decode_point_in_time_indices(pit_id: str) -> str:
    """Return the comma-separated index names in `pit_id`. A point-in-time search has none in its path."""
    try:
        content = base64.urlsafe_b64decode(pit_id + "==")
    except ValueError:
        content = b""
    names, uuids = set(), set()
    for shard in _PIT_SHARD.finditer(content):
        if shard["node"] in uuids:  # The table of alias filters, keyed by index UUID, follows the last shard.
            break
        uuids.add(shard["uuid"])
        end = shard.start()
        # A byte inside the name may look like a length prefix, so take the longest printable candidate.
        lengths = [
            length
            for length in range(1, min(end, _MAX_NAME_LENGTH + 1))
            if content[end - length - 1] == length
        ]
        candidates = (content[end - length : end].decode(errors="replace") for length in reversed(lengths))
        if name := next(filter(str.isprintable, candidates), None):
            names.add(name)
    if not names:
        raise ModelResolutionError("the point in time does not tell which index it is on")
    return ",".join(sorted(names))
