"""Read the login for a server from the environment, or from files that the environment names.

Each kind of server has variables of its own, so that a password for one never goes to another.
"""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path

from cormel_import.errors import CormelError

_SECRET_KINDS = ("PASSWORD", "API_KEY", "TOKEN")


@dataclass(frozen=True)
class Login:
    """Holds the `Authorization` header for a server, if the user has set a login."""

    # What the variables' names start with, such as `JAEGER`.
    prefix: str
    # The variable that the secret came from.
    variable: str | None = None
    authorization: str | None = field(default=None, repr=False)
    # The secret in each spelling that a server's message could repeat.
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def mask(self, text: str) -> str:
        """Return a text without the login's secret."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text

    def advice(self) -> str:
        """Return the sentence for a user whom the server has not let in."""
        if self.variable:
            return f"Check the login in {self.variable}, and its rights."
        return (
            f"Set {self.prefix}_USERNAME and {self.prefix}_PASSWORD, or {self.prefix}_API_KEY, or "
            f"{self.prefix}_TOKEN."
        )


def read_login(prefix: str) -> Login:
    """Return the login in the variables that start with `prefix`."""
    username = _read_variable(f"{prefix}_USERNAME")
    secrets = {kind: text for kind in _SECRET_KINDS if (text := _read_variable(f"{prefix}_{kind}"))}
    if len(secrets) > 1:
        names = " and ".join(f"{prefix}_{kind}" for kind in secrets)
        raise CormelError(f"{names} are set, and only one login can be sent. Unset the others.")
    is_half_set = ("PASSWORD" in secrets and not username) or (username and not secrets)
    if is_half_set:
        raise CormelError(f"Set both {prefix}_USERNAME and {prefix}_PASSWORD, or neither.")
    if not secrets:
        return Login(prefix)
    ((kind, secret),) = secrets.items()
    variable = f"{prefix}_{kind}"
    if kind == "PASSWORD":
        scheme = "Basic"
        credential = _base64(f"{username}:{secret}")
    else:
        scheme = "ApiKey" if kind == "API_KEY" else "Bearer"
        secret = secret.strip().removeprefix(f"{scheme} ")
        # Elasticsearch shows a new key both as `id:key` and in the encoded form that it expects.
        credential = _base64(secret) if kind == "API_KEY" and ":" in secret else secret
    if not (credential and credential.isascii() and credential.isprintable()):
        raise CormelError(f"{variable} must be one line of ASCII text.")
    return Login(prefix, variable, f"{scheme} {credential}", (credential, secret))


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
