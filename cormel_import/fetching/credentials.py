"""Read the credentials for a server from the environment, or from files that it names.

Each kind of server has variables of its own, so that a password for one never goes to another.
"""

import json
import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path

from cormel_import.errors import CormelError

_SECRET_KINDS = ("PASSWORD", "API_KEY", "TOKEN")


@dataclass(frozen=True)
class Credentials:
    """Holds the header that logs in to a server, if the user has set credentials."""

    # What the variables' names start with, such as `JAEGER`.
    prefix: str
    # The variable that the secret came from.
    variable: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # The secret as the user gave it, and as it is sent.
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def mask(self, text: str) -> str:
        """Return a server's message without the secret, which it may repeat as plain or as JSON."""
        for secret in self.secrets:
            for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
                text = text.replace(spelling, "[secret]")
        return text

    def advice(self) -> str:
        """Return the sentence for a user whom the server has not let in."""
        if self.variable:
            return f"Check the credentials in {self.variable}, and their rights."
        return self.how_to_set()

    def how_to_set(self) -> str:
        """Return the sentence that names the variables."""
        prefix = self.prefix
        return (
            f"Set {prefix}_USERNAME and {prefix}_PASSWORD, or {prefix}_API_KEY, or {prefix}_TOKEN."
        )


def read_credentials(prefix: str) -> Credentials:
    """Return the credentials in the variables that start with `prefix`."""
    username = _read_variable(f"{prefix}_USERNAME")
    secrets = {kind: text for kind in _SECRET_KINDS if (text := _read_variable(f"{prefix}_{kind}"))}
    if len(secrets) > 1:
        names = " and ".join(f"{prefix}_{kind}" for kind in secrets)
        raise CormelError(f"{names} are set, and only one of them can be sent. Unset the others.")
    is_half_set = ("PASSWORD" in secrets and not username) or (username and not secrets)
    if is_half_set:
        raise CormelError(f"Set both {prefix}_USERNAME and {prefix}_PASSWORD, or neither.")
    if not secrets:
        return Credentials(prefix)
    ((kind, secret),) = secrets.items()
    variable = f"{prefix}_{kind}"
    if kind == "PASSWORD":
        encoded = _base64(f"{username}:{secret}")
        headers = {"Authorization": f"Basic {encoded}"}
        return Credentials(prefix, variable, headers, (encoded, secret))
    scheme = "ApiKey" if kind == "API_KEY" else "Bearer"
    secret = secret.strip().removeprefix(f"{scheme} ")
    if not (secret and secret.isascii() and secret.isprintable()):
        raise CormelError(f"{variable} must be one line of ASCII text.")
    if kind == "API_KEY" and (header_name := _api_key_header(prefix)):
        return Credentials(prefix, variable, {header_name: secret}, (secret,))
    # Elasticsearch shows a new key both as `id:key` and in the encoded form that it expects.
    encoded = _base64(secret) if kind == "API_KEY" and ":" in secret else secret
    headers = {"Authorization": f"{scheme} {encoded}"}
    return Credentials(prefix, variable, headers, (encoded, secret))


def _api_key_header(prefix: str) -> str:
    """Return the name of the header in which a gateway wants the API key, if the user set one."""
    name = os.environ.get(f"{prefix}_API_KEY_HEADER", "").strip()
    if not re.fullmatch(r"[\w-]*", name, re.ASCII):
        raise CormelError(f"{prefix}_API_KEY_HEADER must be only a header's name, as X-Api-Key.")
    return name


def _read_variable(name: str) -> str:
    """Return a variable's value, or the content of the file that `NAME_FILE` names."""
    value = os.environ.get(name, "")
    path = os.environ.get(f"{name}_FILE")
    if not path:
        return value
    if value:
        raise CormelError(f"Both {name} and {name}_FILE are set. Unset one.")
    # The messages do not name the path, in case the secret itself was put there by mistake.
    try:
        content = Path(path).read_text("utf-8-sig", "surrogateescape").strip("\r\n")
    except OSError as error:
        raise CormelError(f"The file in {name}_FILE cannot be read: {error.strerror}.") from None
    if not content:
        raise CormelError(f"The file in {name}_FILE is empty.")
    return content


def _base64(text: str) -> str:
    return b64encode(os.fsencode(text)).decode()
