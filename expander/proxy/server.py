"""Run the proxy under gunicorn, which (unlike granian) gives a WSGI app the raw, percent-encoded path."""

import ctypes
import gc
import logging
import platform
import socket
import ssl
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from threadpoolctl import threadpool_limits

from expander.engine.client import Engine
from expander.errors import ExpanderError
from expander.model.jit import compile_jit_functions
from expander.model.store import list_store_directories
from expander.proxy.app import create_app
from expander.proxy.logs import JsonLinesFormatter, log_event
from expander.proxy.request import UNDERSCORED_HEADERS
from expander.proxy.settings import Settings
from expander.proxy.worker import ThreadPerConnectionWorker

# Exceeds the 60 s idle timeout of common load balancers, so that they close an idle connection first.
_KEEPALIVE_SECONDS = 75
# Per worker. At this limit, a new connection replaces the one that has been idle or stalled longest.
_MAX_CONNECTIONS = 1000
# A worker is restarted if loading its models, or the interval between its heartbeats, takes longer.
_WORKER_TIMEOUT_SECONDS = 300
_SHUTDOWN_MARGIN_SECONDS = 5
_M_ARENA_MAX = -8  # The `mallopt` parameter, from glibc's malloc.h.
_LOGGING_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLinesFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
    "loggers": {
        "expander": {"level": "INFO"},
        "gunicorn.error": {"level": "WARNING", "handlers": [], "propagate": True},
    },
}


class NoAccessLogger(Logger):  # type: ignore[misc]
    def access(self, *_: object) -> None:
        """Disable gunicorn's access log, because request targets can contain query text."""


class _GunicornApplication(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, options: dict[str, Any]) -> None:
        self._settings, self._options = settings, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        """Create the app. This runs in each worker, so a restarted worker loads the current models."""
        # There is already one worker per core, so disable the thread pools of native libraries.
        threadpool_limits(1)
        app = create_app(self._settings)
        app.extensions["expander"].registry.start_watching()
        log_event("worker ready")
        return app


def run_server(
    settings: Settings, *, host: str, port: int, workers: int, tls: tuple[Path, Path] | None
) -> None:
    """Serve until terminated by a signal. On SIGTERM, in-flight requests complete first.

    `tls` has the paths of the certificate and the private key.
    """
    # Validate the URL now, to report one error instead of a traceback from each worker.
    Engine(settings.url).close()
    options = _build_tls_options(*tls) if tls else {}
    listener = _create_listener(host, port)
    url_host = f"[{host}]" if ":" in host else host
    address = f"{'https' if tls else 'http'}://{url_host}:{listener.getsockname()[1]}"

    def log_startup(_arbiter: object) -> None:
        log_event(
            "serving", address=address, workers=workers, public=settings.public, writes=settings.allow_writes
        )
        if not list_store_directories(settings.models):
            reason = "searches pass through unexpanded until `expander build` has run"
            log_event("no model", logging.WARNING, models=settings.models, reason=reason)

    options |= {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "worker_class": ThreadPerConnectionWorker,
        "logger_class": NoAccessLogger,
        "worker_connections": _MAX_CONNECTIONS,
        "keepalive": _KEEPALIVE_SECONDS,
        "graceful_timeout": int(settings.timeout) + _SHUTDOWN_MARGIN_SECONDS,
        "timeout": _WORKER_TIMEOUT_SECONDS,
        # At least as high as the engine's limits.
        "limit_request_line": 8190,
        "limit_request_field_size": 32768,
        "limit_request_fields": 200,
        # gunicorn drops headers with an underscore unless listed here. It trusts no other forwarder header.
        "forwarder_headers": ",".join(UNDERSCORED_HEADERS),
        "forwarded_allow_ips": "*",
        "secure_scheme_headers": {},
        "control_socket_disable": True,
        "logconfig_dict": _LOGGING_CONFIG,
        "when_ready": log_startup,
    }
    # glibc's per-thread malloc arenas fragment, which can double a worker's memory usage over time.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    compile_jit_functions()
    # Exclude imported modules from garbage collection, so that forked workers keep sharing their memory.
    gc.freeze()
    _GunicornApplication(settings, options).run()


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise ExpanderError(f"cannot listen on {host}:{port}: {error.strerror}") from error


def _build_tls_options(certificate: Path, key: Path) -> dict[str, Any]:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except ssl.SSLError as error:
        raise ExpanderError(
            f"{certificate} and {key} are not a PEM certificate and its private key"
        ) from error
    return {
        "certfile": str(certificate),
        "keyfile": str(key),
        "ssl_context": lambda _config, _default: context,
    }
