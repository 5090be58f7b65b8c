"""Send every request of a fetch: with the login, few at once, and again after a passing failure."""

import random
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any, Self, TypeVar
from urllib.parse import urljoin, urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from cormel_import.fetching.failures import (
    ResponseTooLargeError,
    ServerError,
    StatusError,
    error_text,
    excerpt,
    root_cause,
)
from cormel_import.fetching.server import Server
from cormel_import.progress import Progress

MAX_RESPONSE_BYTES = 256 << 20
# A server that asks for a longer pause is left alone, and the user resumes the fetch later.
MAX_PAUSE_SECONDS = 300
FIRST_PAUSE_SECONDS = 0.5

_MAX_BACKOFF_SECONDS = 30
_MAX_CONNECT_SECONDS = 10
_MAX_REDIRECTS = 5
_OVERLOADED = (429, 503)
_PASSING_STATUSES = (408, 500, 502, 504, *_OVERLOADED)
# Servers also answer 500 to requests that can never succeed.
_MAX_RETRIES_OF_500 = 2
_CHUNK_BYTES = 1 << 18
# On a slower link, gzip saves more time than it costs the server.
FAST_BYTES_PER_SECOND = 40e6

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class _Response:
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class Client:
    """Talks to one server. Its methods may be called from several threads."""

    def __init__(self, server: Server, progress: Progress) -> None:
        self.server = server
        self.request_count = 0
        self._progress = progress
        self._session = _new_session(server)
        # Unlike an executor's threads, these do not make an interrupted run wait for a response.
        self._threads = ThreadPool(server.connections)
        self._has_answered = False
        self._is_closed = threading.Event()
        # No thread sends a request before this monotonic time.
        self._paused_until = 0.0
        # Once the server has said that it is overloaded, requests take turns.
        self._is_overloaded = False
        self._turn = threading.Lock()
        self._notices: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed.set()
        self._threads.terminate()
        self._session.close()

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
        is_repeatable: bool = True,
    ) -> bytes:
        """Return the body of a successful response, or raise a ServerError.

        A request that is not repeatable is sent once. Its failure still pauses later requests.
        """
        attempt = 0
        while True:
            allowed_retries = self.server.retries
            requested_pause = 0.0
            try:
                response = self._send_in_turn(method, path, params, body)
            except requests.RequestException as error:
                failure = self._connection_failure(error)
            else:
                if response.status < 300:
                    return response.body
                failure = self._status_failure(response, path)
                if response.status not in _PASSING_STATUSES:
                    raise failure
                if response.status == 500:
                    allowed_retries = min(allowed_retries, _MAX_RETRIES_OF_500)
                self._is_overloaded |= response.status in _OVERLOADED
                requested_pause = _requested_pause(response)
            if requested_pause > MAX_PAUSE_SECONDS:
                raise ServerError(f"{failure} It asks for a pause of {requested_pause:,.0f} s.")
            backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(attempt, 10), _MAX_BACKOFF_SECONDS)
            pause = max(requested_pause, backoff * random.uniform(1, 1.25))
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            if attempt >= allowed_retries or not is_repeatable:
                raise failure
            self._notify_once(f"{failure} The request is sent again after a pause.")
            attempt += 1

    def send_and_forget(self, method: str, path: str, body: Any) -> None:
        """Send a request once and at once, for which neither the answer nor a failure matters."""
        with suppress(requests.RequestException, ServerError):
            self._send(method, self.server.url + path, None, body, timeout_seconds=2)

    def decode(self, body: bytes | msgspec.Raw, expected: type[ResultT]) -> ResultT:
        """Decode the JSON of a response, or raise if it is not what the product sends."""
        try:
            return msgspec.json.decode(body, type=expected)
        except (ValueError, RecursionError) as error:
            is_page = bytes(body)[:100].lstrip().startswith(b"<")
            raise self.unexpected("it sent a web page" if is_page else str(error)) from None

    def unexpected(self, cause: str) -> ServerError:
        """Return the error for a response that the product would not send."""
        return ServerError(
            f"{self.server.url} does not answer as {self.server.product}'s API does: "
            f"{self.quote(cause)}. Check the URL."
        )

    def quote(self, text: str) -> str:
        """Return a server's message, shortened and without secrets, for use in one of ours."""
        from cormel_import.formats.secrets.masking import redact

        return excerpt(redact(self.server.login.mask(text)[:10_000]))

    def _send_in_turn(
        self, method: str, path: str, params: Mapping[str, Any] | None, body: Any
    ) -> _Response:
        """Wait for the end of any pause, send a request, and follow redirects within the server."""
        url = self.server.url + path
        with self._turn if self._is_overloaded else nullcontext():
            while (pause := self._paused_until - time.monotonic()) > 0:
                if self._is_closed.wait(pause):
                    raise ServerError("The fetch has ended.")
            for _ in range(_MAX_REDIRECTS):
                response = self._send(method, url, params, body, self.server.timeout_seconds)
                if not (300 <= response.status < 400 and "Location" in response.headers):
                    return response
                url = self._check_redirect(urljoin(url, response.headers["Location"]))
                params = None if urlsplit(url).query else params
        raise ServerError(f"{self.server.url} redirects {path} in a circle.")

    def _send(
        self,
        method: str,
        url: str,
        params: Mapping[str, Any] | None,
        body: Any,
        timeout_seconds: float,
    ) -> _Response:
        self.request_count += 1
        with self._session.request(
            method,
            url,
            params=params,
            data=None if body is None else msgspec.json.encode(body),
            headers=None if body is None else {"Content-Type": "application/json"},
            timeout=(min(timeout_seconds, _MAX_CONNECT_SECONDS), timeout_seconds),
            # The library would turn a redirected search into a GET without its query.
            allow_redirects=False,
            # As a setting of the session, this would give way to REQUESTS_CA_BUNDLE.
            verify=self.server.ca_file or True,
            stream=True,
        ) as response:
            self._has_answered = True
            content = self._read_body(response)
        return _Response(response.status_code, response.reason, response.headers, content)

    def _read_body(self, response: requests.Response) -> bytes:
        """Return a response's body. If it came slowly, ask for compression from now on."""
        started = time.monotonic()
        chunks = []
        size = 0
        for chunk in response.iter_content(_CHUNK_BYTES):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise ResponseTooLargeError(
                    f"A response of {self.server.url} is over the limit of "
                    f"{MAX_RESPONSE_BYTES >> 20} MiB."
                )
        if time.monotonic() - started > 0.1 + size / FAST_BYTES_PER_SECOND:
            self._session.headers["Accept-Encoding"] = "gzip"
        return b"".join(chunks)

    def _check_redirect(self, url: str) -> str:
        """Return the target of a redirect, or raise if that is another server."""
        target = urlsplit(url)
        ours = urlsplit(self.server.url)
        if (target.scheme, target.netloc.lower()) == (ours.scheme, ours.netloc.lower()):
            return url
        origin = self.quote(f"{target.scheme}://{target.netloc.rpartition('@')[2]}")
        raise ServerError(
            f"{self.server.url} redirects to another server, {origin}, and nothing was sent there. "
            f"If that is {self.server.product}, give its URL. If it is a login page: "
            f"{self.server.login.advice()}"
        )

    def _connection_failure(self, error: requests.RequestException) -> ServerError:
        """Return the error for a request that got no whole response. Raise it if it is final."""
        url = self.server.url
        cause = root_cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise ServerError(
                f"The certificate of {url} is not trusted: {excerpt(cause.verify_message)}. "
                "If a private authority signed it, name that one's certificate with --ca-file."
            ) from None
        if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
            return ServerError(f"{url} was silent for {self.server.timeout_seconds} s (--timeout).")
        detail = self.quote(getattr(cause, "strerror", None) or str(cause))
        if not self._has_answered and not isinstance(cause, ConnectionResetError):
            # The address is more likely wrong than the server briefly away.
            raise ServerError(f"{url} cannot be reached: {detail}.") from None
        return ServerError(f"The connection to {url} failed: {detail}.")

    def _status_failure(self, response: _Response, path: str) -> StatusError:
        detail = self.quote(error_text(response.body))
        status = self.quote(f"{response.status} {response.reason}")
        message = f"{self.server.url} answered {path} with {status}"
        message += f": {detail}." if detail and detail not in status else "."
        if response.status in (401, 403):
            is_about_tenant = "tenant" in detail.lower() or "org id" in detail.lower()
            message += " Check --tenant." if is_about_tenant else f" {self.server.login.advice()}"
        return StatusError(message, response.status, detail)

    def _notify_once(self, notice: str) -> None:
        """Tell the user of the first few kinds of trouble."""
        if notice not in self._notices and len(self._notices) < 5:
            self._notices.add(notice)
            self._progress.notify(notice)


def _new_session(server: Server) -> requests.Session:
    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if server.login.authorization:
            request.headers["Authorization"] = server.login.authorization
        return request

    session = requests.Session()
    session.mount(f"{urlsplit(server.url).scheme}://", HTTPAdapter(pool_maxsize=server.connections))
    session.headers.update(
        {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "cormel-import"}
    )
    session.headers.update(server.headers)
    # Without a function here, the library would send a login from ~/.netrc in place of ours.
    session.auth = authorise
    return session


def _requested_pause(response: _Response) -> float:
    """Return the seconds in `Retry-After`, which may be a number or a date."""
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0
