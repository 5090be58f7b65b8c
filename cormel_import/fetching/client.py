"""Send the requests of a fetch gently: few at once, and again after a transient failure.

urllib3's own retries would not do, since they neither cover the reading of a body nor let one
response pause all connections.
"""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any, Self, TypeVar

from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from cormel_import.fetching.failures import (
    ConnectionLostError,
    ServerError,
    StatusError,
    TooSlowError,
    error_text,
)
from cormel_import.fetching.server import Server
from cormel_import.fetching.transport import Request, Response, Transport
from cormel_import.progress import Progress

FIRST_PAUSE_SECONDS = 0.5
# A server that asks for a longer pause is left alone, and the user resumes the fetch later.
MAX_PAUSE_SECONDS = 300

_MAX_BACKOFF_SECONDS = 30
_OVERLOAD_STATUSES = (429, 503)
_GATEWAY_TIMEOUT = 504
# Servers also answer 500 to requests that can never succeed.
_MAX_RETRIES_OF_500 = 2
_MAX_NOTICES = 5

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class Client:
    """Talks to one server. Its methods may be called from several threads."""

    def __init__(self, server: Server, progress: Progress) -> None:
        self.server = server
        self.transport = Transport(server)
        self._progress = progress
        # Unlike an executor's threads, these do not make an interrupted run wait for a response.
        self._threads = ThreadPool(server.connections)
        # No thread sends a request before this monotonic time.
        self._paused_until = 0.0
        # Once the server has said that it is overloaded, each request holds this lock.
        self._is_overloaded = False
        self._serial_lock = threading.Lock()
        self._has_stopped = threading.Event()
        self._stop_reason = ""
        self._notices: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("The fetch has ended.")
        self._threads.terminate()
        self.transport.close()

    def stop(self, reason: str) -> None:
        """Let every request that has not been sent yet fail with this reason."""
        self._stop_reason = reason
        self._has_stopped.set()

    def map(
        self, function: Callable[[ItemT], ResultT], items: Iterable[ItemT]
    ) -> Iterator[ResultT]:
        """Yield the results of a function that sends requests, run on each connection's thread."""
        return self._threads.imap(function, items)

    def submit(self, function: Callable[[], ResultT]) -> "AsyncResult[ResultT]":
        """Start a function that sends requests, while the caller goes on."""
        return self._threads.apply_async(function)

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        final_errors: tuple[type[ServerError], ...] = (),
    ) -> bytes:
        """Return the body of a successful response, or raise a ServerError.

        The `final_errors` are not retried, though they still pause the requests after them.
        """
        request = Request(method, self.server.url + path, params, body)
        attempt = 0
        while True:
            try:
                return self._send_throttled(request, path)
            except ServerError as error:
                allowed_retries = self._allowed_retries(error)
                if allowed_retries is None:
                    raise
                backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(attempt, 10), _MAX_BACKOFF_SECONDS)
                self._pause(backoff * random.uniform(1, 1.25))
                if attempt >= allowed_retries or isinstance(error, final_errors):
                    raise
                self.notify_once(f"{error} The request is sent again after a pause.")
            attempt += 1

    def search(self, path: str, params: Mapping[str, Any]) -> bytes:
        """Send a search for traces. A time-out is not retried, since a narrower search follows."""
        return self.request("GET", path, params, final_errors=(TooSlowError,))

    def send_and_forget(self, method: str, path: str, body: Any) -> None:
        """Send a request once and at once, for which neither the answer nor a failure matters."""
        with suppress(ServerError):
            self.transport.send(Request(method, self.server.url + path, None, body), 2)

    def notify_once(self, notice: str) -> None:
        """Tell the user of the first few kinds of trouble."""
        if notice not in self._notices and len(self._notices) < _MAX_NOTICES:
            self._notices.add(notice)
            self._progress.notify(notice)

    def _allowed_retries(self, error: ServerError) -> int | None:
        """Return how often a request may be repeated, or None if its failure is not transient."""
        status = error.status if isinstance(error, StatusError) else None
        if status == 500:
            return min(self.server.retries, _MAX_RETRIES_OF_500)
        is_transient = status in (408, 502, *_OVERLOAD_STATUSES) or isinstance(
            error, ConnectionLostError | TooSlowError
        )
        return self.server.retries if is_transient else None

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _send_throttled(self, request: Request, path: str) -> bytes:
        """Send a request once any pause is over, and raise if its status is an error."""
        with self._serial_lock if self._is_overloaded else nullcontext():
            while not self._has_stopped.wait(max(self._paused_until - time.monotonic(), 0)):
                if time.monotonic() >= self._paused_until:
                    response = self.transport.send(request, self.server.timeout_seconds)
                    if response.status < 300:
                        return response.body
                    raise self._note_failure(response, path)
        raise ServerError(self._stop_reason)

    def _note_failure(self, response: Response, path: str) -> ServerError:
        """Slow down as far as a failed response asks for, and return its error."""
        error = _status_error(self.server, response, path)
        self._is_overloaded |= response.status in _OVERLOAD_STATUSES
        pause = _requested_pause(response)
        if pause > MAX_PAUSE_SECONDS:
            self.stop(f"{error} It asks for a pause of {pause:,.0f} s.")
            return ServerError(self._stop_reason)
        self._pause(pause)
        return TooSlowError(str(error)) if response.status == _GATEWAY_TIMEOUT else error


def _status_error(server: Server, response: Response, path: str) -> StatusError:
    detail = server.quote(error_text(response.body))
    status = server.quote(f"{response.status} {response.reason}")
    message = f"{server.url} answered {path} with {status}"
    message += f": {detail}." if detail and detail not in status else "."
    if response.status in (401, 403):
        is_about_tenant = "tenant" in detail.lower() or "org id" in detail.lower()
        message += " Check --tenant." if is_about_tenant else f" {server.credentials.advice()}"
    return StatusError(message, response.status, detail)


def _requested_pause(response: Response) -> float:
    """Return the seconds in `Retry-After`, which may be a number or a date."""
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0
