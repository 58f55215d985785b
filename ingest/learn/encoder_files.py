"""Locate an encoder's files in a directory or on the Hugging Face Hub, and read its declared settings."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from expander.errors import ExpanderError

TOKENIZER_FILE, CONFIG_FILE, SAFETENSORS_FILE = "tokenizer.json", "config.json", "model.safetensors"
# In order of preference.
_WEIGHT_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", SAFETENSORS_FILE)
# A socket raises OverflowError for a timeout whose milliseconds do not fit in a C int.
_MAX_SOCKET_TIMEOUT_SECONDS = (2**31 - 1) // 1000
_POOLING_MODES = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "max": "max",
    "max_tokens": "max",
}


class Pin(NamedTuple):
    revision: str
    sha256: Mapping[str, str]


# Both use mean pooling and no prompts.
ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PINS = {
    ENGLISH: Pin(
        "751bff37182d3f1213fa05d7196b954e230abad9",
        {
            TOKENIZER_FILE: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        },
    ),
    MULTILINGUAL: Pin(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        {
            TOKENIZER_FILE: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
            CONFIG_FILE: "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
            SAFETENSORS_FILE: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        },
    ),
}


class EncoderUnavailableError(ExpanderError):
    """The encoder is not cached and cannot be downloaded."""


@dataclass(frozen=True)
class EncoderSettings:
    """What a model declares in the configuration files of Sentence Transformers."""

    pooling: str = "mean"
    query_prompt: str = ""
    document_prompt: str = ""


@dataclass(frozen=True)
class EncoderFiles:
    tokenizer: Path
    weights: Path
    # Only safetensors weights need it.
    config: Path | None
    settings: EncoderSettings
    checksums: list[str]


class _Repository:
    """A directory, or a model on the Hub. A cached file is used without a request."""

    def __init__(self, name: str) -> None:
        # Read by huggingface_hub when it is imported.
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        self.name = name
        self.pin = PINS.get(name)
        self.download_error: Exception | None = None

    def find_file(self, file_name: str, *, download: bool = True) -> Path | None:
        """Return None for an absent file. Offline, an uncached file also counts as absent."""
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, file_name)).is_file() else None
        if self.pin and file_name not in self.pin.sha256:
            return None
        from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

        # The library prefers this setting, from the environment, to its `etag_timeout` parameter.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_SOCKET_TIMEOUT_SECONDS)
        revision = self.pin.revision if self.pin else None
        try:
            # A value that is neither a path nor None records that the Hub has no such file.
            cached = try_to_load_from_cache(self.name, file_name, revision=revision)
            if cached is not None or not download:
                return Path(cached) if isinstance(cached, str) else None
            return Path(hf_hub_download(self.name, file_name, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.HFValidationError:
            raise ExpanderError(
                f"--encoder {self.name} is neither a directory nor the name of a model on the Hub"
            ) from None
        except Exception as error:  # raised by the library, its HTTP client or the file system
            self.download_error = error
            return None

    def require_file(self, *alternatives: str) -> tuple[str, Path]:
        """Return the name and path of the first alternative that is cached, or else can be downloaded."""
        self.download_error = None
        for download in (False, True):
            for file_name in alternatives:
                if path := self.find_file(file_name, download=download):
                    return file_name, path
        if self.download_error:
            cause = str(self.download_error).strip().partition("\n")[0]
            raise EncoderUnavailableError(f"cannot download the encoder {self.name} ({cause})")
        raise ExpanderError(f"the encoder {self.name} has no {' or '.join(alternatives)}")

    def read_json(self, file_name: str) -> Any:
        return msgspec.json.decode(path.read_bytes()) if (path := self.find_file(file_name)) else None


def locate_encoder(name: str) -> EncoderFiles:
    """Find or download the files of `name`, and verify those of a pinned model."""
    repository = _Repository(name)
    paths = dict([repository.require_file(TOKENIZER_FILE)])
    try:
        settings = _read_settings(repository)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ExpanderError(f"cannot use the encoder {name}: {error}") from error
    weights_name, weights = repository.require_file(*_WEIGHT_FILES)
    paths[weights_name] = weights
    if weights_name == SAFETENSORS_FILE:
        paths.update([repository.require_file(CONFIG_FILE)])
    checksums = []
    for file_name, path in paths.items():
        with path.open("rb") as content:
            checksums.append(hashlib.file_digest(content, "sha256").hexdigest())
        if repository.pin and checksums[-1] != repository.pin.sha256[file_name]:
            raise ExpanderError(f"{path} does not match its pinned checksum: delete it and build again")
    return EncoderFiles(paths[TOKENIZER_FILE], weights, paths.get(CONFIG_FILE), settings, checksums)


def _read_settings(repository: _Repository) -> EncoderSettings:
    """Raise ValueError for a declaration that cannot be honoured."""
    pooling_directory = "1_Pooling"
    for module in repository.read_json("modules.json") or []:
        module_type = module["type"].rpartition(".")[2]
        if module_type == "Pooling":
            pooling_directory = module["path"]
        elif module_type not in ("Transformer", "Normalize"):
            raise ValueError(f"modules.json lists a {module_type} module, which is not supported")
    pooling = repository.read_json(f"{pooling_directory}/config.json") or {"pooling_mode": "mean"}
    prefix = "pooling_mode_"
    flags = [key.removeprefix(prefix) for key, value in pooling.items() if key.startswith(prefix) and value]
    declared_modes = pooling.get("pooling_mode", flags)
    mode = declared_modes if isinstance(declared_modes, str) else "+".join(declared_modes)
    if mode not in _POOLING_MODES:
        raise ValueError(f"its pooling mode {mode!r} is not one of mean, cls and max")

    config = repository.read_json("config_sentence_transformers.json") or {}
    prompts = config.get("prompts") or {}
    query_prompt, document_prompt = (
        next(filter(None, map(prompts.get, [*names, config.get("default_prompt_name")])), "")
        for names in (["query"], ["document", "passage", "corpus"])
    )
    if (query_prompt or document_prompt) and not pooling.get("include_prompt", True):
        raise ValueError("pooling with include_prompt=false is not supported")
    return EncoderSettings(_POOLING_MODES[mode], query_prompt, document_prompt)
