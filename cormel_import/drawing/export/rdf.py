"""Convert a graph to RDF, and write it to a file or send it to a triple store.

A node's IRI is `<base>Label:key`. That of a label, a relationship type or a property is
`<base>term:name`. A relationship is one triple. If it has properties, a reified statement holds
them.
"""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from pyoxigraph import Literal, NamedNode, RdfFormat, Triple, serialize
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, GraphPart

RDF_FORMATS = {".nt": RdfFormat.N_TRIPLES, ".ttl": RdfFormat.TURTLE}
# Virtuoso turns a SPARQL update into SQL, which it refuses beyond a size.
TRIPLES_PER_UPDATE = 1_000
TRIPLES_PER_UPLOAD = 50_000
_TIMEOUT_SECONDS = 600
_MAX_QUOTED_RESPONSE = 200
_CACHED_NODE_NAMES = 1 << 16

_RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDF_TYPE = NamedNode(f"{_RDF_NAMESPACE}type")
_RDF_SUBJECT = NamedNode(f"{_RDF_NAMESPACE}subject")
_RDF_PREDICATE = NamedNode(f"{_RDF_NAMESPACE}predicate")
_RDF_OBJECT = NamedNode(f"{_RDF_NAMESPACE}object")
_XSD_DATE_TIME = NamedNode("http://www.w3.org/2001/XMLSchema#dateTime")


class TripleStream:
    """Yields the triples of some graph parts, and keeps their `count` as it goes."""

    def __init__(self, parts: Iterable[GraphPart], base_iri: str) -> None:
        """Take parts whose relationships have the keys of their ends."""
        self._parts = parts
        self.base_iri = base_iri
        self.count = 0
        self._node_name = lru_cache(maxsize=_CACHED_NODE_NAMES)(_node_name)

    def __iter__(self) -> Iterator[Triple]:
        for part in self._parts:
            for triple in chain(self._node_triples(part), self._relationship_triples(part)):
                self.count += 1
                yield triple

    def _node_triples(self, part: GraphPart) -> Iterator[Triple]:
        for label, table in part.nodes.items():
            node_class = self._term(label)
            properties = table.drop(ID)
            predicates = [self._term(name) for name in properties.columns]
            for key, values in zip(table[KEY], properties.iter_rows(), strict=True):
                node = NamedNode(self.base_iri + self._node_name(label, key))
                yield Triple(node, _RDF_TYPE, node_class)
                yield from _property_triples(node, predicates, values)

    def _relationship_triples(self, part: GraphPart) -> Iterator[Triple]:
        for type_name, table in part.relationships.items():
            assert part.pattern
            predicate = self._term(type_name)
            property_names = table.drop(START, END, START_KEY, END_KEY).columns
            property_predicates = [self._term(name) for name in property_names]
            rows = table.select(START_KEY, END_KEY, *property_names)
            for start_key, end_key, *values in rows.iter_rows():
                start_name = self._node_name(part.pattern.start, start_key)
                end_name = self._node_name(part.pattern.end, end_key)
                start = NamedNode(self.base_iri + start_name)
                end = NamedNode(self.base_iri + end_name)
                yield Triple(start, predicate, end)
                if property_predicates:
                    statement = NamedNode(f"{self.base_iri}{start_name}:{type_name}:{end_name}")
                    yield Triple(statement, _RDF_SUBJECT, start)
                    yield Triple(statement, _RDF_PREDICATE, predicate)
                    yield Triple(statement, _RDF_OBJECT, end)
                    yield from _property_triples(statement, property_predicates, values)

    def _term(self, name: str) -> NamedNode:
        return NamedNode(f"{self.base_iri}term:{quote(name, safe='')}")


def write_rdf(triples: TripleStream, path: Path) -> None:
    """Write the triples in the format that the file's extension names."""
    prefixes = {"term": f"{triples.base_iri}term:"}
    serialize(iter(triples), path, RDF_FORMATS[path.suffix.lower()], prefixes=prefixes)


def send_rdf(
    triples: TripleStream, url: str, graph_iri: str, use_graph_store_protocol: bool
) -> None:
    """Send the triples in batches, by SPARQL Update or else by the Graph Store Protocol.

    Sending a triple again changes nothing, so a run that fails can be repeated.
    """
    if "@" in urlsplit(url).netloc:
        raise CormelError(
            "--endpoint cannot hold a login. Set SPARQL_USERNAME and SPARQL_PASSWORD."
        )
    try:
        graph = NamedNode(graph_iri)
    except ValueError:
        raise CormelError(f"--graph {graph_iri} is not an IRI.") from None
    batch_size = TRIPLES_PER_UPLOAD if use_graph_store_protocol else TRIPLES_PER_UPDATE
    unsent = iter(triples)
    sent_count = 0
    with requests.Session() as session:
        while batch := list(islice(unsent, batch_size)):
            text = serialize(batch, format=RdfFormat.N_TRIPLES) or b""
            try:
                if use_graph_store_protocol:
                    headers = {"Content-Type": "text/turtle"}
                    _post(session, url, data=text, params={"graph": graph_iri}, headers=headers)
                else:
                    update = f"INSERT DATA {{ GRAPH {graph} {{\n{text.decode()}}} }}"
                    _post(session, url, data={"update": update})
            except requests.RequestException as error:
                raise CormelError(
                    f"{url} failed after {sent_count:,} statements: {_describe_failure(error)}. "
                    "It is safe to run again."
                ) from None
            sent_count += len(batch)


def _post(session: requests.Session, url: str, **request: Any) -> None:
    """Post a request. Log in only once the server has asked for it, in the way that it asks."""
    response = session.post(url, timeout=_TIMEOUT_SECONDS, allow_redirects=False, **request)
    needs_login = response.status_code == requests.codes.unauthorized and not session.auth
    if needs_login and "SPARQL_USERNAME" in os.environ:
        wants_digest = response.headers.get("WWW-Authenticate", "").lower().startswith("digest")
        scheme = HTTPDigestAuth if wants_digest else HTTPBasicAuth
        session.auth = scheme(os.environ["SPARQL_USERNAME"], os.environ.get("SPARQL_PASSWORD", ""))
        response = session.post(url, timeout=_TIMEOUT_SECONDS, allow_redirects=False, **request)
    # A redirect is a failure too, since it is not followed.
    if response.status_code >= 300:
        raise requests.HTTPError(response=response)


def _describe_failure(error: requests.RequestException) -> str:
    response = error.response
    if response is None:
        return type(error).__name__
    return f"HTTP {response.status_code} {response.text.strip()[:_MAX_QUOTED_RESPONSE]}"


def _node_name(label: str, key: str) -> str:
    return f"{label}:{quote(key, safe='')}"


def _property_triples(
    subject: NamedNode, predicates: list[NamedNode], values: Iterable[Any]
) -> Iterator[Triple]:
    for predicate, value in zip(predicates, values, strict=True):
        if value is not None:
            yield Triple(subject, predicate, _to_literal(value))


@lru_cache(maxsize=4096, typed=True)
def _to_literal(value: Any) -> Literal:
    if isinstance(value, datetime):
        return Literal(value.isoformat(), datatype=_XSD_DATE_TIME)
    return Literal(value)
