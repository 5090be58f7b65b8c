"""Read from the environment which RabbitMQ broker to use, and which exchange and queue there."""

import os
import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from cormel_import.errors import CormelError

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671}
_URL_FORM = "amqp://user:password@host:port/vhost, or amqps:// for TLS"
# Ports and AMQP's prefetch counts both have 16 bits.
_MAX_SETTING = 65_535


def read_integer_setting(variable: str, default: int) -> int:
    """Return an environment variable that holds a port or a batch size."""
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_SETTING:
        raise CormelError(
            f"{variable} is {text!r}, and must be a number from 1 to {_MAX_SETTING:,}."
        )
    return int(text)


@dataclass(frozen=True)
class Broker:
    """Holds how to reach a broker, and the names under which messages pass through it."""

    host: str
    port: int
    virtual_host: str
    tls: ssl.SSLContext | None
    user: str
    password: str = field(repr=False)
    exchange: str
    queue: str
    routing_key: str

    @classmethod
    def from_environment(cls) -> Self:
        """Read the `RABBITMQ_*` variables. What RABBITMQ_URL says overrides the others."""
        try:
            url = urlsplit(_read_setting("URL", "amqp://"))
            port = url.port
            default_port = _DEFAULT_PORTS[url.scheme]
        except (ValueError, KeyError):
            # The URL is not quoted, since it may hold the password.
            raise CormelError(f"RABBITMQ_URL is not of the form {_URL_FORM}.") from None
        if "@" in url.path + url.query + url.fragment:
            raise CormelError("In the password of RABBITMQ_URL, write / ? # as %2F %3F %23.")
        return cls(
            host=url.hostname or _read_setting("HOST", "localhost"),
            port=port or read_integer_setting("RABBITMQ_PORT", default_port),
            virtual_host=unquote(url.path[1:]) or _read_setting("VHOST", "/"),
            tls=_create_tls_context(dict(parse_qsl(url.query))) if url.scheme == "amqps" else None,
            user=unquote(url.username or "") or _read_setting("USER", "guest"),
            password=unquote(url.password or "") or _read_setting("PASSWORD", "guest"),
            exchange=_read_setting("EXCHANGE", "test_exchange"),
            queue=_read_setting("QUEUE", "test_queue"),
            routing_key=_read_setting("ROUTE", "test_route"),
        )

    @property
    def dead_letter_queue(self) -> str:
        """Return the name of the queue for the messages that cannot be applied."""
        return f"{self.queue}.dead"


def _read_setting(name: str, default: str) -> str:
    return os.environ.get(f"RABBITMQ_{name}") or default


def _create_tls_context(parameters: dict[str, str]) -> ssl.SSLContext:
    """Return a context that always verifies the broker. The parameters are RabbitMQ's own."""
    try:
        context = ssl.create_default_context(cafile=parameters.get("cacertfile"))
        if "certfile" in parameters:
            context.load_cert_chain(parameters["certfile"], parameters.get("keyfile"))
    except OSError as error:
        raise CormelError(f"A certificate file in RABBITMQ_URL cannot be used: {error}") from None
    return context
