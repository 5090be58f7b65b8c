"""Parse the URL of a database, and keep its password out of all text that is shown or stored."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote

from cormel_import.errors import CormelError

Dialect = Literal["postgresql", "mysql", "duckdb"]

DUCKDB_ENDINGS = (".duckdb", ".ddb")

_DIALECTS: dict[str, Dialect] = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "duckdb": "duckdb",
}
# JDBC puts a word before the scheme, and SQLAlchemy adds its driver's name after it.
_SCHEME = re.compile(r"(?:jdbc:)?(?P<name>[a-z][a-z0-9]+)(?:\+\w+)?:", re.IGNORECASE)
_HOST = r"(?:\[[0-9a-fA-F:.]+\]|[^\s:@/?#,;=]*)(?::[0-9]{1,5})?"
# An @ in any other option would show that the option is really the end of a password.
_OPTION = r"(?:(?:user|\w*password)=[^&]*|[\w-]+=[^&@]*)"
_SERVER = re.compile(
    r"//(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)"
    r"(?:/(?P<name>[^@?#=]*))?"
    rf"(?:\?(?P<options>{_OPTION}(?:&{_OPTION})*))?"
)
_SECRET_OPTION = re.compile("password|passwd|pwd|secret|token", re.IGNORECASE)


class DatabaseError(CormelError):
    """A database cannot be reached or read. The message never has its password."""


@dataclass(frozen=True)
class DatabaseUrl:
    """Says where a database is. For DuckDB, `name` is the path of its file."""

    dialect: Dialect
    name: str
    # A host with an optional port, or several with commas between them.
    hosts: str = ""
    user: str = ""
    password: str = field(default="", repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        """Return the URL without its secrets."""
        public = {
            name: value for name, value in self.options.items() if not _SECRET_OPTION.search(name)
        }
        return self.with_options(public)

    @property
    def has_secrets(self) -> bool:
        """Return True if `str` leaves something out."""
        return bool(self.password) or any(map(_SECRET_OPTION.search, self.options))

    def with_options(self, options: dict[str, str]) -> str:
        """Return the URL with these options in place of its own, and without its password."""
        if self.dialect == "duckdb":
            return f"duckdb:{self.name}"
        login = f"{quote(self.user, safe='')}@" if self.user else ""
        query = "&".join(f"{name}={quote(value)}" for name, value in options.items())
        return f"{self.dialect}://{login}{self.hosts}/{quote(self.name)}?{query}".removesuffix("?")


def is_database_url(text: str) -> bool:
    """Return True if a text starts with the scheme of a database that can be read."""
    scheme = _SCHEME.match(text)
    return bool(scheme and scheme["name"].lower() in _DIALECTS)


def parse_url(text: str) -> DatabaseUrl:
    """Parse a URL. An error does not quote it, since any part may belong to a password."""
    text = text.strip()
    scheme = _SCHEME.match(text)
    if not scheme or not is_database_url(text):
        raise DatabaseError("A database's URL starts with postgresql://, mysql:// or duckdb:")
    dialect = _DIALECTS[scheme["name"].lower()]
    rest = text[scheme.end() :]
    if dialect == "duckdb":
        return DatabaseUrl(dialect, rest.removeprefix("//"))
    parts = _SERVER.fullmatch(rest)
    if not parts:
        raise DatabaseError(
            f"The database's URL is not of the form {dialect}://user@host:port/name. In a user or "
            "a password, write / as %2F, ? as %3F and # as %23"
        )
    pairs = (pair.partition("=") for pair in (parts["options"] or "").split("&") if pair)
    options = {name: unquote(value) for name, _, value in pairs}
    return DatabaseUrl(
        dialect,
        name=unquote(parts["name"] or ""),
        hosts=parts["hosts"],
        user=options.pop("user", unquote(parts["user"] or "")),
        password=options.pop("password", unquote(parts["password"] or "")),
        options=options,
    )
