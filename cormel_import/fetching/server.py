"""Describe the server that a fetch asks, from the options that the user gave."""

import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cormel_import.errors import CormelError
from cormel_import.fetching.logins import Login
from cormel_import.files import PathLike

_HEADER = re.compile(r"(?P<name>[\w-]+)\s*[:=]\s*(?P<value>[ -~]+)", re.ASCII)
_SECRET_HEADER = re.compile(r"authorization|cookie|api[-_]?key|token|secret|password", re.I)


@dataclass(frozen=True)
class Server:
    """Holds a server's address, and how to talk to it."""

    # What it is expected to be, such as `Jaeger`.
    product: str
    # This has no login and no final slash, so it may be shown and stored.
    url: str
    login: Login
    headers: Mapping[str, str] = field(repr=False)
    ca_file: str | None
    connections: int
    retries: int
    timeout_seconds: int


def parse_url(url: str, login: Login) -> str:
    """Return the base URL of a server. No error repeats it, since it may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if "@" in url:
        raise CormelError(
            f"The URL has a login, which the shell's history would keep. Leave it out. "
            f"{Login(login.prefix).advice()}"
        )
    if not is_valid or re.search(r"\s", url.strip()):
        raise CormelError("The URL must have the form http://HOST:PORT or https://HOST:PORT.")
    if parts.query or parts.fragment:
        raise CormelError("The URL must be the server's base address, without any ? or # part.")
    return parts.geturl().rstrip("/")


def parse_headers(lines: Sequence[str], login: Login) -> dict[str, str]:
    """Return the headers in lines such as `Name: value`."""
    headers = {}
    for line in lines:
        match = _HEADER.fullmatch(line.strip())
        if not match:
            raise CormelError("--header needs the form 'Name: value', in ASCII and on one line.")
        if _SECRET_HEADER.search(match["name"]):
            raise CormelError(
                f"--header {match['name']} is a login, which other users could see in the list of "
                f"processes. Leave it out. {Login(login.prefix).advice()}"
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
