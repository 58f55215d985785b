"""The generations of indices that builds create for one `--index` name, and the alias that selects one.

products-20260131-020000-9f2c     an index from `--replace`; hidden and read-only while no alias uses it
products-...-9f2c-original        a backup of the concrete index `products`, which the alias replaced
products-original                 the hidden alias of that backup
INDEX-filling                     a hidden alias that marks an index that has never been live
"""

import re
import secrets
import time
from collections.abc import Collection
from typing import Any

from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.indices import Index, fetch_indices


def generate_index_name(name: str) -> str:
    return f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def get_backup_name(name: str) -> str:
    return f"{name}-original"


def get_filling_alias(index_name: str) -> str:
    return f"{index_name}-filling"


def list_generations(engine: Engine, name: str) -> list[Index]:
    """Return the indices that builds created for `name`.

    Both the build metadata and the index name must match, because a user's clone has the same metadata.
    """
    name_pattern = re.compile(rf"{re.escape(name)}(-\d{{8}}-\d{{6}}-[0-9a-f]{{4}})?(-original)?")
    indices_by_name = {
        index.name: index
        for index in fetch_indices(engine, f"{name}-*", hidden=True) + fetch_indices(engine, name)
        if index.build_metadata.get("name") == name and name_pattern.fullmatch(index.name)
    }
    return list(indices_by_name.values())


def is_filling(index: Index) -> bool:
    return get_filling_alias(index.name) in index.aliases


def is_in_use(index: Index) -> bool:
    """Return whether `index` has the `--index` name itself, or any alias other than the internal ones."""
    name = index.build_metadata["name"]
    internal_aliases = {get_filling_alias(index.name), get_backup_name(name)}
    return index.name == name or bool(index.aliases.keys() - internal_aliases)


def delete_index(engine: Engine, index_name: str) -> None:
    try:
        engine.request_json("DELETE", f"/{quote_path_segment(index_name)}")
    except EngineError as error:
        # Another build, or an earlier attempt of this request, can already have deleted the index.
        if error.error_type != "index_not_found_exception":
            raise


def move_alias(engine: Engine, name: str, live_indices: list[Index], new_index: Index) -> None:
    """Atomically move the alias `name` from `live_indices` to `new_index`, with its filter and routing.

    The request fails if the alias has moved concurrently. An alias can have only one write index, so the
    second of two builds fails even if `live_indices` is empty.
    """
    alias_options = live_indices[-1].aliases.get(name, {}) if live_indices else {}
    actions: list[dict[str, Any]] = [
        {"add": {"is_write_index": True, **alias_options, "index": new_index.name, "alias": name}}
    ]
    if is_filling(new_index):
        actions.append(_build_remove_action(new_index.name, get_filling_alias(new_index.name)))
    for index in live_indices:
        if index.name == name:
            actions += _build_backup_actions(engine, name, get_backup_name(new_index.name))
        elif index.name != new_index.name:
            actions.append(_build_remove_action(index.name, name))
    engine.request_json("POST", "/_aliases", {"actions": actions})


def _build_backup_actions(engine: Engine, name: str, backup_name: str) -> list[dict[str, Any]]:
    """Return actions that delete the concrete index `name`, and move the backup alias to `backup_name`."""
    backup_alias = get_backup_name(name)
    stale_names = [
        index.name
        for index in fetch_indices(engine, backup_alias)
        if index.build_metadata.get("name") == name
    ]
    return [
        {"remove_index": {"index": name}},
        *(_build_remove_action(index_name, backup_alias) for index_name in stale_names),
        _build_remove_action(backup_name, get_filling_alias(backup_name)),
        {"add": {"index": backup_name, "alias": backup_alias, "is_hidden": True}},
    ]


def _build_remove_action(index_name: str, alias: str) -> dict[str, Any]:
    return {"remove": {"index": index_name, "alias": alias, "must_exist": True}}


def block_writes(engine: Engine, index_name: str) -> None:
    """Add a write block. Unlike the `index.blocks.write` setting, this API waits for in-flight writes."""
    engine.request_json("PUT", f"/{quote_path_segment(index_name)}/_block/write")


def allow_writes(engine: Engine, index_name: str) -> None:
    engine.request_json("PUT", f"/{quote_path_segment(index_name)}/_settings", {"index.blocks.write": None})


def sync_index_states(engine: Engine, name: str, changed_names: Collection[str]) -> None:
    """Make the unused generations of `name` hidden and read-only, and the used ones visible and writable.

    Hiding prevents duplicate hits for the pattern `NAME*`. The write block makes a write that started before
    the alias move fail instead of being lost. An index in use is updated only if it is in `changed_names`,
    because any other write block was not set by this command.
    """
    resolved_names = {
        index.name for changed_name in changed_names for index in fetch_indices(engine, changed_name)
    }
    for index in list_generations(engine, name):
        is_unused = not is_in_use(index)
        is_hidden = index.settings.get("index.hidden") == "true"
        if is_filling(index) or not (is_unused or index.name in resolved_names):
            continue
        if (is_hidden, index.is_write_blocked) != (is_unused, is_unused):
            settings = dict.fromkeys(("index.hidden", "index.blocks.write"), is_unused or None)
            engine.request_json("PUT", f"/{quote_path_segment(index.name)}/_settings", settings)
