"""Define the ways in which a request to a server fails, and word their causes."""

import json
import re
from typing import Any

from cormel_import.errors import CormelError

_HTML_TITLE = re.compile(r"<title>(.*?)</title>", re.IGNORECASE | re.DOTALL)


class ServerError(CormelError):
    """A request has failed, after any retries. The message is one or more whole sentences."""


class StatusError(ServerError):
    """The server answered with an error status. `detail` is its own explanation."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message, status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return str(self.args[0])


class ConnectionLostError(ServerError):
    """A server that was there broke off a response, or no longer takes connections."""


class TooSlowError(ServerError):
    """The server, or a gateway before it, gave no answer in time."""


class ResponseTooLargeError(ServerError):
    """A response is over the limit that keeps a fetch's memory bounded."""


def error_text(body: bytes) -> str:
    """Return the explanation in the body of an error response, which is JSON, HTML or text."""
    text = body.decode(errors="replace")
    try:
        value = json.loads(text)
        # Written again, a secret in it has none of the escapes that would hide it from masking.
        return _json_error_text(value) or json.dumps(value, ensure_ascii=False)
    except (ValueError, RecursionError):
        pass
    if text.lstrip().startswith("<"):
        title = _HTML_TITLE.search(text)
        return title[1] if title else ""
    return text


def root_cause(error: BaseException) -> BaseException:
    """Return the innermost exception, whose message has none of the HTTP library's wrappers."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _json_error_text(value: Any) -> str | None:
    """Return the most specific message in an error object of Elasticsearch or Jaeger."""
    if isinstance(value, list):
        return _json_error_text(value[0]) if value else None
    if not isinstance(value, dict):
        return value if isinstance(value, str) else None
    names = ("error", "errors", "root_cause", "reason", "caused_by", "message", "msg", "type")
    return next(filter(None, (_json_error_text(value.get(name)) for name in names)), None)
