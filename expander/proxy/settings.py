"""The proxy's configuration and limits."""

from dataclasses import dataclass, field
from pathlib import Path

MEGABYTE = 1 << 20
# Searches that exceed these limits are forwarded unexpanded.
MAX_SEARCH_BYTES = 10 * MEGABYTE
MAX_MSEARCH_ITEMS = 100
# Reindex and force-merge requests take much longer than searches.
WRITE_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Settings:
    # Comma-separated URLs of the engine's nodes.
    url: str
    models: Path
    # Patterns for the indices in which every client may read every document.
    public: tuple[str, ...] = ()
    allow_writes: bool = False
    cors: tuple[str, ...] = ()
    elastic_clients: bool = False
    # (pattern, index) pairs: a search of a name that matches the pattern uses the model of the index.
    aliases: tuple[tuple[str, str], ...] = ()
    # Timeout in seconds for a search, including its wait in the queue and all its round trips.
    timeout: float = 25
    # Maximum request body size in bytes, before and after decompression. The default matches the engine's.
    max_body: int = 100 * MEGABYTE
    # The engine's maximum clause count per query.
    max_clauses: int = 1024
    access_log: bool = False
    # A directory for model copies that processes share. If None, each process makes private copies.
    copies: Path | None = None
    # The bearer token that makes private indices visible in health and metrics.
    operator_token: str | None = field(default=None, repr=False)
    # How many requests a process sends to the engine concurrently. Further requests wait in a queue.
    threads: int = 256
