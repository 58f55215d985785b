"""The console's Flask application and HTTP server.

The console reads documents with the engine credentials in its environment, and edits rules. It therefore
listens only on loopback, and accepts only same-origin API requests that carry the access token.
"""

import hmac
import logging
import secrets
import socket
from typing import Any
from urllib.parse import urlencode

import msgspec
from flask import Blueprint, Flask, Response, abort, current_app, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from expander.console.comparison import compare_searches
from expander.console.review import QueueCache, build_queue_page
from expander.console.rule_edits import EDIT_HANDLERS, EditRequest, correct_source, measure_effects
from expander.console.search import ConsoleQuery, supports_all_words
from expander.console.word_network import build_word_network
from expander.console.workspace import ModelHandle, Workspace
from expander.engine.client import EngineError
from expander.errors import ExpanderError
from expander.expand.query import parse_pov
from expander.rules.editing import RuleEditor
from expander.rules.format import Synonyms
from expander.rules.validation import find_ineffective_rules

LOOPBACK_HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 64 * 1024
MAX_LISTED_RULES = 200
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

api = Blueprint("api", __name__, url_prefix="/api")


def generate_token() -> str:
    return secrets.token_urlsafe(24)


def format_console_url(port: int, token: str) -> str:
    return f"http://{LOOPBACK_HOST}:{port}/?{urlencode({'token': token})}"


def create_console_server(workspace: Workspace, port: int, token: str) -> BaseWSGIServer:
    """Create a thread-per-request server on loopback, which is sufficient for a single user.

    If `port` is 0, a free port is selected; read it from the server's `port` attribute.
    """
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # disable the access log
    try:
        # Bind here, because Werkzeug exits the process if the port is in use.
        listener = socket.create_server((LOOPBACK_HOST, port))
    except OSError as error:
        raise ExpanderError(
            f"cannot listen on port {port} ({error.strerror}): choose another --port"
        ) from error
    with listener:
        return make_server(
            LOOPBACK_HOST, port, create_console(workspace, token), threaded=True, fd=listener.fileno()
        )


def create_console(workspace: Workspace, token: str) -> Flask:
    app = Flask(__name__)
    # TRUSTED_HOSTS prevents DNS rebinding: the browser sends the other site's name in the Host header.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK_HOST, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    app.extensions.update(workspace=workspace, queue_cache=QueueCache(workspace), token=token)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(api)

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(Exception)
    def handle_error(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return _make_json_response({"error": error.description}, error.code or 500)
        if not isinstance(error, ExpanderError | OSError):
            app.logger.error("a request failed", exc_info=error)
            return _make_json_response({"error": "the console failed; its terminal has the details"}, 500)
        return _make_json_response({"error": str(error)}, 502 if isinstance(error, EngineError) else 400)

    return app


@api.before_request
def reject_cross_origin_request() -> None:
    """Require a same-origin request with a JSON body. Cross-origin JSON would also need a CORS preflight."""
    console_origin = request.host_url.rstrip("/")
    fetch_site = request.headers.get("Sec-Fetch-Site", "same-origin")
    if (request.origin or console_origin) != console_origin or fetch_site != "same-origin":
        abort(403, "the console accepts only same-origin requests")
    if not isinstance(request.get_json(), dict):
        abort(400, "expected a JSON object")


@api.before_request
def require_token() -> None:
    """Check the bearer token, because every local user can connect to loopback."""
    provided_token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not hmac.compare_digest(provided_token.encode(), current_app.extensions["token"].encode()):
        abort(403, "open the address that `expander console` printed, with its token")


@api.post("/indices")
def list_indices() -> Response:
    workspace = _get_workspace()
    return _make_json_response(
        {"indices": workspace.list_indices(), "may_require_all": supports_all_words(workspace.template)}
    )


@api.post("/status")
def get_status() -> Response:
    handle = _open_requested_model()
    state, metadata = handle.state, handle.planner.model.metadata
    return _make_json_response(
        {
            "model": handle.planner.name,
            "serves": bool(state.versions),
            **{name: getattr(state, name) for name in ("mode", "percent", "add", "relax", "staged")},
            "documents": metadata.documents,
            "too_small": metadata.too_small,
        }
    )


@api.post("/search")
def run_search() -> Response:
    workspace, handle = _get_workspace(), _open_requested_model()
    is_preview = handle.is_staged and handle.state.versions
    serving_handle = workspace.open_model(handle.model_store.index) if is_preview else None
    return _make_json_response(compare_searches(workspace, handle, _parse_query(), serving_handle))


@api.post("/word")
def get_word_network() -> Response:
    planner = _open_requested_model().planner
    return _make_json_response(build_word_network(planner, _get_parameter("word", ""), _parse_query().pov))


@api.post("/queue")
def get_queue_page() -> Response:
    handle = _open_requested_model()
    queue_cache: QueueCache = current_app.extensions["queue_cache"]
    learned_requested = _get_parameter("learned", False)
    log_queue = None
    if not learned_requested:
        log_queue = queue_cache.get_log_queue(handle, refresh=_get_parameter("renew", False))
    queue = log_queue or queue_cache.get_learned_queue(handle)
    page = build_queue_page(
        queue, handle.planner, _get_parameter("filter", ""), max(_get_parameter("page", 0), 0)
    )
    has_log = bool(log_queue or (learned_requested and handle.model_store.read_query_counts()))
    return _make_json_response({**page, "learned": not log_queue, "has_log": has_log})


@api.post("/rules")
def list_rules() -> Response:
    handle, filter_text = _open_requested_model(), _get_parameter("filter", "").lower()
    entries = [
        entry for entry in RuleEditor(handle.model_store).read_entries() if filter_text in entry.line.lower()
    ]
    newest_entries = entries[: -MAX_LISTED_RULES - 1 : -1]
    warnings = dict(find_ineffective_rules(newest_entries, handle.planner.blocks, handle.planner.model))
    rows = [
        {
            "line": entry.line,
            "kind": "rule" if isinstance(entry, Synonyms) else entry.kind,
            "idle": warnings.get(entry),
        }
        for entry in newest_entries
    ]
    return _make_json_response({"total": len(entries), "rules": rows})


@api.post(f"/rules/<any({', '.join(EDIT_HANDLERS)}):action>")
def edit_rules(action: str) -> Response:
    old_handle, query = _open_requested_model(), _parse_query()
    text_parameters = {name: _get_parameter(name, "") for name in ("source", "term", "line", "revision")}
    edit = EditRequest(both_ways=_get_parameter("both_ways", False), **text_parameters)
    if action in ("accept", "block") and edit.term and query.text:
        edit = edit._replace(source=correct_source(old_handle.planner, query, edit.source, edit.term))
    change, requested_entries = EDIT_HANDLERS[action](RuleEditor(old_handle.model_store), edit)
    new_handle = _open_requested_model()
    return _make_json_response(
        {
            "saved": [entry.line for entry in (*change.added, *change.updated)],
            "removed": [entry.line for entry in change.removed],
            "revision": change.revision,
            "mode": new_handle.state.mode,
            "add": new_handle.state.add,
            **measure_effects(
                _get_workspace(), old_handle, new_handle, requested_entries, change.removed, query
            ),
        }
    )


def _get_workspace() -> Workspace:
    workspace: Workspace = current_app.extensions["workspace"]
    return workspace


def _open_requested_model() -> ModelHandle:
    return _get_workspace().open_model(_get_parameter("index", ""), staged=_get_parameter("staged", False))


def _parse_query() -> ConsoleQuery:
    relax = _get_parameter("relax", False) if "relax" in request.get_json() else None
    return ConsoleQuery(
        _get_parameter("q", ""), parse_pov(_get_parameter("pov", "")), _get_parameter("all", False), relax
    )


def _get_parameter[Value](name: str, default: Value) -> Value:
    """Return `name` from the JSON request body. Abort with 400 unless it has the type of `default`."""
    value: Any = request.get_json().get(name, default)
    if not isinstance(value, type(default)):
        abort(400, f"{name} must be of type {type(default).__name__}")
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        abort(400, f"{name} is not valid Unicode")
    return value


def _make_json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, mimetype="application/json")
