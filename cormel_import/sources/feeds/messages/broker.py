"""Which RabbitMQ to use, and which exchange and queues there: all from the environment."""

import os
import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from cormel_import.errors import CormelError

_PORTS = {"amqp": 5672, "amqps": 5671}
_URL_FORM = "amqp://user:password@host:port/vhost, or amqps:// for TLS"


def setting(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or not 0 < int(text) < 65_536:
        raise CormelError(f"{name} is {text!r}, and must be a number from 1 to 65,535.")
    return int(text)


@dataclass(frozen=True)
class Broker:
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
        """What RABBITMQ_URL says goes over the single settings."""

        def text(name: str, default: str) -> str:
            return os.environ.get(f"RABBITMQ_{name}") or default

        try:
            url = urlsplit(text("URL", "amqp://"))
            port, usual_port = url.port, _PORTS[url.scheme]
        except (ValueError, KeyError):
            # The URL is not repeated, since it may hold the password.
            raise CormelError(f"RABBITMQ_URL is not of the form {_URL_FORM}.") from None
        if "@" in url.path + url.query + url.fragment:
            raise CormelError("In the password of RABBITMQ_URL, write / ? # as %2F %3F %23.")
        return cls(
            host=url.hostname or text("HOST", "localhost"),
            port=port or setting("RABBITMQ_PORT", usual_port),
            virtual_host=unquote(url.path[1:]) or text("VHOST", "/"),
            tls=_tls(dict(parse_qsl(url.query))) if url.scheme == "amqps" else None,
            user=unquote(url.username or "") or text("USER", "guest"),
            password=unquote(url.password or "") or text("PASSWORD", "guest"),
            exchange=text("EXCHANGE", "test_exchange"),
            queue=text("QUEUE", "test_queue"),
            routing_key=text("ROUTE", "test_route"),
        )

    @property
    def dead_letters(self) -> str:
        return f"{self.queue}.dead"


def _tls(files: dict[str, str]) -> ssl.SSLContext:
    """The broker's certificate is always verified. The names are those of RabbitMQ's own URLs."""
    try:
        context = ssl.create_default_context(cafile=files.get("cacertfile"))
        if "certfile" in files:
            context.load_cert_chain(files["certfile"], files.get("keyfile"))
    except OSError as error:
        raise CormelError(f"A certificate file in RABBITMQ_URL cannot be used: {error}") from None
    return context
