"""Describe the server that a fetch asks, check the options that name it, and read its JSON."""

import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from cormel_import.errors import CormelError
from cormel_import.fetching.credentials import Credentials
from cormel_import.fetching.failures import ServerError, error_text
from cormel_import.files import PathLike
from cormel_import.formats.text.listing import MAX_EXCERPT_CHARACTERS, excerpt

_HEADER = re.compile(r"(?P<name>[\w-]+)\s*[:=]\s*(?P<value>[ -~]+)", re.ASCII)
_SECRET_HEADER = re.compile(r"authorization|cookie|api[-_]?key|token|secret|password", re.I)
# A header's value of this length could be a secret, whatever its name.
_MIN_SECRET_CHARACTERS = 8

DecodedT = TypeVar("DecodedT")
StructT = TypeVar("StructT", bound=msgspec.Struct)


@dataclass(frozen=True)
class Server:
    """Holds a server's address, and how to talk to it."""

    # What it is expected to be, such as `Jaeger`.
    product: str
    # This has no credentials and no final slash, so it may be shown and stored.
    url: str
    credentials: Credentials
    headers: Mapping[str, str] = field(repr=False)
    ca_file: str | None
    connections: int
    retries: int
    timeout_seconds: int

    def decode(self, body: bytes | msgspec.Raw, expected: type[DecodedT]) -> DecodedT:
        """Decode the JSON of a response, or raise if it is not what the product sends."""
        try:
            return msgspec.json.decode(body, type=expected)
        except (ValueError, RecursionError) as error:
            raise self.undecodable(bytes(body), error) from None

    def decode_optional_fields(self, body: bytes, expected: type[StructT]) -> StructT:
        """Decode an object that may lack all its fields, but must then not have others."""
        names = self.decode(body, dict[str, msgspec.Raw]).keys()
        if names and names.isdisjoint(expected.__struct_encode_fields__):
            raise self.unexpected(f"it sent {error_text(body)}")
        return self.decode(body, expected)

    def undecodable(self, body: bytes, error: Exception) -> ServerError:
        """Return the error for a response that could not be decoded."""
        is_page = body[:100].lstrip().startswith(b"<")
        return self.unexpected("it sent a web page" if is_page else str(error))

    def unexpected(self, cause: str) -> ServerError:
        """Return the error for a response that the product would not send."""
        return ServerError(
            f"{self.url} does not answer as {self.product}'s API does: {self.quote(cause)}. "
            "The URL may be wrong, or a proxy or a login page may have answered."
        )

    def quote(self, text: str) -> str:
        """Return a message of the server's, shortened and without secrets, for one of ours."""
        from cormel_import.formats.secrets.masking import redact

        text = self.credentials.mask(text)
        for name, value in self.headers.items():
            if len(value) >= _MIN_SECRET_CHARACTERS:
                text = text.replace(value, f"[{name}]")
        masked = redact(text[: 10 * MAX_EXCERPT_CHARACTERS])
        return excerpt(masked).rstrip(".")


def parse_url(url: str, credentials: Credentials) -> str:
    """Return the base URL of a server. No error repeats it, since it may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if "@" in url:
        raise CormelError(
            f"The URL has credentials, which the shell's history would keep. Leave them out. "
            f"{credentials.how_to_set()}"
        )
    if not is_valid or re.search(r"\s", url.strip()):
        raise CormelError("The URL must have the form http://HOST:PORT or https://HOST:PORT.")
    if parts.query or parts.fragment:
        raise CormelError("The URL must be the server's base address, without any ? or # part.")
    return parts.geturl().rstrip("/")


def parse_headers(lines: Sequence[str], credentials: Credentials) -> dict[str, str]:
    """Return the headers in lines such as `Name: value`."""
    headers = {}
    for line in lines:
        match = _HEADER.fullmatch(line.strip())
        if not match:
            raise CormelError("--header needs the form 'Name: value', in ASCII and on one line.")
        if _SECRET_HEADER.search(match["name"]):
            raise CormelError(
                f"--header {match['name']} holds credentials, which other users could see in the "
                f"list of processes. Leave it out. {credentials.how_to_set()} For a key or a "
                f"cookie in another header, put its name in {credentials.prefix}_API_KEY_HEADER."
            )
        headers[match["name"]] = match["value"]
    return headers


def check_ca_file(path: PathLike | None) -> str | None:
    """Return the path of a file of certificates, or raise if it has none."""
    if path is None:
        return None
    if not Path(path).is_file():
        raise CormelError(f"--ca-file {path} does not exist, or is not a file.")
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise CormelError(f"--ca-file {path} holds no certificate in PEM format.") from None
    return str(path)
