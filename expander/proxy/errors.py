"""Proxy errors in the engine's JSON error format, so that client libraries raise their usual exceptions."""

import msgspec

from expander.engine.connection import HttpResponse


class ProxyError(Exception):
    def __init__(self, status: int, error_type: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.error_type = error_type

    def to_json(self) -> dict[str, object]:
        cause = {"type": self.error_type, "reason": str(self)}
        return {"error": {"root_cause": [cause], **cause}, "status": self.status}

    def to_response(self) -> HttpResponse:
        return create_json_response(self.to_json(), self.status)


def create_bad_request_error(reason: str) -> ProxyError:
    return ProxyError(400, "illegal_argument_exception", reason)


def create_forbidden_error(reason: str) -> ProxyError:
    return ProxyError(403, "security_exception", reason)


def create_not_found_error(reason: str) -> ProxyError:
    return ProxyError(404, "resource_not_found_exception", reason)


def create_json_response(content: object, status: int = 200) -> HttpResponse:
    return HttpResponse(status, {"content-type": "application/json"}, msgspec.json.encode(content))
