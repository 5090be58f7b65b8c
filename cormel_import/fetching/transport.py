"""Send one HTTP request to a server, with the credentials, and read its whole response."""

import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter

from cormel_import.fetching.failures import (
    ConnectionLostError,
    ResponseTooLargeError,
    ServerError,
    TooSlowError,
    root_cause,
)
from cormel_import.fetching.server import Server

MAX_RESPONSE_BYTES = 256 << 20
# On a slower link, gzip saves more time than it costs the server.
FAST_BYTES_PER_SECOND = 40e6

_MAX_CONNECT_SECONDS = 10
_MAX_REDIRECTS = 5
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
_CHUNK_BYTES = 1 << 18
# Even a small response on a fast link may take this long.
_SLACK_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    """Holds a request. `body` is sent as JSON."""

    method: str
    url: str
    params: Mapping[str, Any] | None = None
    body: Any = None


@dataclass(frozen=True)
class Response:
    """Holds a response of any status."""

    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Keeps the connections to one server. Its methods may be called from several threads."""

    def __init__(self, server: Server) -> None:
        self.request_count = 0
        self._server = server
        self._has_answered = False
        self._session = requests.Session()
        adapter = HTTPAdapter(pool_maxsize=server.connections)
        self._session.mount(f"{urlsplit(server.url).scheme}://", adapter)
        self._session.headers.update(
            {
                "Accept": "application/json",
                "Accept-Encoding": "identity",
                "User-Agent": "cormel-import",
            }
        )
        self._session.headers.update(server.headers)
        # Without a function here, the library would send a password from ~/.netrc.
        self._session.auth = self._add_credentials

    def close(self) -> None:
        """Close the connections."""
        self._session.close()

    def send(self, request: Request, timeout_seconds: float) -> Response:
        """Return the response, after any redirects within the server, or raise a ServerError."""
        for _ in range(_MAX_REDIRECTS):
            try:
                response = self._exchange(request, timeout_seconds)
                if not (300 <= response.status < 400 and "Location" in response.headers):
                    return response
                request = self._redirected(request, response.headers["Location"])
            except (requests.RequestException, ValueError) as error:
                raise self._describe_failure(error) from None
        raise ServerError(f"{self._server.url} redirects in a circle.")

    def _add_credentials(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update(self._server.credentials.headers)
        return request

    def _exchange(self, request: Request, timeout_seconds: float) -> Response:
        self.request_count += 1
        has_body = request.body is not None
        with self._session.request(
            request.method,
            request.url,
            params=request.params,
            data=msgspec.json.encode(request.body) if has_body else None,
            headers={"Content-Type": "application/json"} if has_body else None,
            timeout=(min(timeout_seconds, _MAX_CONNECT_SECONDS), timeout_seconds),
            # The library would turn a redirected search into a GET without its query.
            allow_redirects=False,
            # As a setting of the session, this would give way to REQUESTS_CA_BUNDLE.
            verify=self._server.ca_file or True,
            stream=True,
        ) as response:
            self._has_answered = True
            started = time.monotonic()
            body = self._read_body(response)
        if time.monotonic() - started > _SLACK_SECONDS + len(body) / FAST_BYTES_PER_SECOND:
            self._session.headers["Accept-Encoding"] = "gzip"
        return Response(response.status_code, response.reason, response.headers, body)

    def _read_body(self, response: requests.Response) -> bytes:
        chunks = []
        size = 0
        for chunk in response.iter_content(_CHUNK_BYTES):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise ResponseTooLargeError(
                    f"A response of {self._server.url} is over the limit of "
                    f"{MAX_RESPONSE_BYTES >> 20} MiB."
                )
        return b"".join(chunks)

    def _redirected(self, request: Request, location: str) -> Request:
        """Return the same request for a redirect's target, or raise if that is another server."""
        server = self._server
        target = urlsplit(urljoin(request.url, location))
        ours = urlsplit(server.url)
        if (target.scheme, target.netloc.lower()) == (ours.scheme, ours.netloc.lower()):
            params = None if target.query else request.params
            return replace(request, url=target.geturl(), params=params)
        origin = server.quote(f"{target.scheme}://{target.netloc.rpartition('@')[2]}")
        raise ServerError(
            f"{server.url} redirects to another server, {origin}, and nothing was sent there. "
            f"If that is {server.product}, give its URL. If it is a login page: "
            f"{server.credentials.advice()}"
        )

    def _describe_failure(self, error: Exception) -> ServerError:
        """Return the error for a request that got no whole response."""
        server = self._server
        cause = root_cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ServerError(
                f"The certificate of {server.url} is not trusted: "
                f"{server.quote(cause.verify_message)}. If a private authority signed it, name "
                "that one's certificate with --ca-file."
            )
        if isinstance(cause, ssl.SSLError) and cause.reason in _NOT_TLS:
            return ServerError(f"{server.url} does not speak TLS. Try http:// in its place.")
        if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
            seconds = server.timeout_seconds
            return TooSlowError(f"{server.url} was silent for {seconds} s (--timeout).")
        detail = server.quote(getattr(cause, "strerror", None) or str(cause))
        if self._has_answered or isinstance(cause, ConnectionResetError):
            return ConnectionLostError(f"The connection to {server.url} failed: {detail}.")
        # The address is more likely wrong than the server briefly away, so this is not retried.
        return ServerError(f"{server.url} cannot be reached: {detail}.")
