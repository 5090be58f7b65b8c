"""Name the *peer* of a client span: the service that its attributes say it calls.

A database, a third party or a service that is down writes no span, so this name is all that is
known of it. `database/call_expressions.py` states the same rules in Cypher.
"""

from collections.abc import Collection

import polars as pl

from cormel_import.formats.column_names import typed_column
from cormel_import.formats.text.hosts import LOOPBACK_HOSTS

RPC_METHOD = "rpc.method"
# The attributes whose value is the name of a host, and the attribute with the port of each.
PORT_BY_HOST_ATTRIBUTE = {"server.address": "server.port", "net.peer.name": "net.peer.port"}
URL_ATTRIBUTES = ("url.full", "http.url")
# The attributes in which a client names the service that it calls, the most reliable first.
PEER_ATTRIBUTES = [
    "peer.service",
    "service.peer.name",
    "rpc.service",
    RPC_METHOD,
    "db.system",
    "db.system.name",
    *PORT_BY_HOST_ATTRIBUTE,
    "upstream_cluster",
    "peer.hostname",
    "http.host",
    *URL_ATTRIBUTES,
]
# All the attributes that `peer_name` reads.
PEER_NAME_ATTRIBUTES = [*PEER_ATTRIBUTES, *PORT_BY_HOST_ATTRIBUTE.values()]
# In newer conventions the method has its service in front, as in `shop.Stock/Reserve`.
FULL_METHOD_PATTERN = "/?([^/]+)/[^/]+"
# The start of a URL. Its groups are the host, and the port with its colon.
URL_PATTERN = r"[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#]*@)?(\[[^/?#@\]]+\]|[^/?#@:\[]+)(:[0-9]+)?"


def peer_name(columns: Collection[str]) -> pl.Expr:
    """Return the name of each span's peer, or null. `columns` are those that the spans have."""
    return pl.coalesce(*peer_names(columns), pl.lit(None, pl.String))


def peer_names(columns: Collection[str]) -> list[pl.Expr]:
    """Return the name of each span's peer as each attribute gives it, the most reliable first."""
    return [
        _name_in_attribute(attribute, columns)
        for attribute in PEER_ATTRIBUTES
        if typed_column(attribute, "string") in columns
    ]


def _name_in_attribute(attribute: str, columns: Collection[str]) -> pl.Expr:
    value = pl.col(typed_column(attribute, "string"))
    if attribute == RPC_METHOD:
        return value.str.extract(f"^{FULL_METHOD_PATTERN}$")
    if attribute in URL_ATTRIBUTES:
        host = value.str.extract(f"^{URL_PATTERN}", 1).str.to_lowercase()
        return _with_loopback_port(host, value.str.extract(f"^{URL_PATTERN}", 2))
    name = pl.when(value != "").then(value)
    port_column = typed_column(PORT_BY_HOST_ATTRIBUTE.get(attribute, ""), "long")
    if port_column in columns:
        return _with_loopback_port(name, pl.format(":{}", pl.col(port_column)))
    return name


def _with_loopback_port(host: pl.Expr, port: pl.Expr) -> pl.Expr:
    # Every service on one machine has these names, so only the port tells them apart.
    return pl.when(host.is_in(LOOPBACK_HOSTS)).then(host + port.fill_null("")).otherwise(host)
