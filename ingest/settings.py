"""The build options that are stored in settings.json and reused by later builds."""

import shlex
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from expander import codec
from expander.errors import ExpanderError
from expander.model.store import Shelf, prepare_write, write_atomically

SYSTEM_WORDNET = Path("/usr/share/wordnet")


@dataclass(frozen=True, slots=True)
class Settings:
    """None means unset, so the stored value applies. An empty value clears the stored value."""

    fields: list[str] | None = None
    filter: dict[str, Any] | None = None
    id_field: str | None = None
    language: str | None = None
    parser: str | None = None
    wordnet: str | None = None
    background: str | None = None
    encoder: str | None = None
    encoder_budget: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the settings that are not None."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def merge_with_stored(self, stored: Settings) -> Settings:
        """Return these settings, with each unset value taken from `stored`."""
        return replace(stored, **self.to_dict())

    def resolve_wordnet_directory(self) -> Path | None:
        """Return the `wordnet` directory. If it is unset, return the system's WordNet if installed."""
        if self.wordnet is None:
            return SYSTEM_WORDNET if (SYSTEM_WORDNET / "data.noun").is_file() else None
        if self.wordnet and not Path(self.wordnet, "data.noun").is_file():
            raise ExpanderError(
                f"--wordnet {self.wordnet} has no data.noun: pass WordNet's dict directory, or '' for none"
            )
        return Path(self.wordnet) if self.wordnet else None


def describe_settings(settings: dict[str, Any]) -> str:
    """Format `settings` as the equivalent command-line options."""
    options = []
    for name, value in settings.items():
        if name == "fields":
            value = ",".join(value)
        elif name == "filter" and value:
            value = msgspec.json.encode(value).decode()
        options.append(f"--{name.replace('_', '-')} {shlex.quote(str(value or ''))}")
    return " ".join(options)


def load_settings(model_store: Shelf) -> Settings:
    path = model_store.settings_path
    try:
        return msgspec.json.decode(path.read_bytes(), type=Settings) if path.exists() else Settings()
    except msgspec.DecodeError as error:
        raise ExpanderError(f"{path} is damaged ({error}): delete it and pass every option again") from error


def save_settings(model_store: Shelf, settings: Settings) -> None:
    write_atomically(model_store.settings_path, codec.dumps(settings.to_dict(), pretty=True))


def prepare_settings(model_store: Shelf, settings: Settings) -> AbstractContextManager[None]:
    """Return `prepare_write` for the file that `save_settings` writes."""
    return prepare_write(model_store.settings_path, codec.dumps(settings.to_dict(), pretty=True))
