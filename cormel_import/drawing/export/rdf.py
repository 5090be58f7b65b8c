"""Graph tables as RDF: to a file, or in batches to a triple store."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import polars as pl
import requests
from pyoxigraph import Literal, NamedNode, RdfFormat, Triple, serialize
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, GraphPart

FORMATS = {".nt": RdfFormat.N_TRIPLES, ".ttl": RdfFormat.TURTLE}
# Virtuoso turns an update into SQL, which it refuses beyond a size.
UPDATE_BATCH, UPLOAD_BATCH = 1_000, 50_000

_RDF = {
    n: NamedNode(f"http://www.w3.org/1999/02/22-rdf-syntax-ns#{n}")
    for n in ("type", "subject", "predicate", "object")
}
_DATE_TIME = NamedNode("http://www.w3.org/2001/XMLSchema#dateTime")


class Statements:
    """A node is `<base>Label:key`; labels, types and properties are `<base>term:name`.

    A relationship is one statement. If it has properties, a reified statement holds them.
    """

    def __init__(self, parts: Iterable[GraphPart], base: str) -> None:
        """The parts' relationships have their ends' keys."""
        self._parts, self.base, self.count = parts, base, 0
        self._name = lru_cache(maxsize=1 << 16)(lambda label, key: f"{label}:{quote(key, safe='')}")

    def __iter__(self) -> Iterator[Triple]:
        for part in self._parts:
            for statement in chain(self._of_nodes(part), self._of_relationships(part)):
                self.count += 1
                yield statement

    def _of_nodes(self, part: GraphPart) -> Iterator[Triple]:
        for label, frame in part.nodes.items():
            kind, terms = self._term(label), [self._term(name) for name in frame.drop(ID).columns]
            for key, row in zip(frame[KEY], frame.drop(ID).iter_rows(), strict=True):
                node = NamedNode(self.base + self._name(label, key))
                yield Triple(node, _RDF["type"], kind)
                yield from _properties(node, terms, row)

    def _of_relationships(self, part: GraphPart) -> Iterator[Triple]:
        for name, frame in part.relationships.items():
            assert part.pattern
            rows = frame.drop(START, END).select(START_KEY, END_KEY, pl.exclude(START_KEY, END_KEY))
            kind, terms = self._term(name), [self._term(column) for column in rows.columns[2:]]
            for start_key, end_key, *values in rows.iter_rows():
                first = self._name(part.pattern.start, start_key)
                second = self._name(part.pattern.end, end_key)
                start, end = NamedNode(self.base + first), NamedNode(self.base + second)
                yield Triple(start, kind, end)
                if terms:
                    statement = NamedNode(f"{self.base}{first}:{name}:{second}")
                    yield Triple(statement, _RDF["subject"], start)
                    yield Triple(statement, _RDF["predicate"], kind)
                    yield Triple(statement, _RDF["object"], end)
                    yield from _properties(statement, terms, values)

    def _term(self, name: str) -> NamedNode:
        return NamedNode(f"{self.base}term:{quote(name, safe='')}")


def write_rdf(statements: Statements, path: Path) -> None:
    prefixes = {"term": f"{statements.base}term:"}
    serialize(iter(statements), path, FORMATS[path.suffix.lower()], prefixes=prefixes)


def send_rdf(statements: Statements, url: str, graph: str, graph_store: bool) -> None:
    """By SPARQL Update or the Graph Store Protocol. Sending a statement again changes nothing."""
    if "@" in urlsplit(url).netloc:
        raise CormelError(
            "--endpoint cannot hold a login. Set SPARQL_USERNAME and SPARQL_PASSWORD."
        )
    try:
        target = NamedNode(graph)
    except ValueError:
        raise CormelError(f"--graph {graph} is not an IRI.") from None
    waiting, sent = iter(statements), 0
    with requests.Session() as session:
        while batch := list(islice(waiting, UPLOAD_BATCH if graph_store else UPDATE_BATCH)):
            text = serialize(batch, format=RdfFormat.N_TRIPLES) or b""
            request: dict[str, Any] = {
                "data": {"update": f"INSERT DATA {{ GRAPH {target} {{\n{text.decode()}}} }}"}
            }
            if graph_store:
                request = {
                    "data": text,
                    "params": {"graph": graph},
                    "headers": {"Content-Type": "text/turtle"},
                }
            try:
                _post(session, url, request)
            except requests.RequestException as error:
                answer = error.response
                cause = (
                    type(error).__name__
                    if answer is None
                    else f"HTTP {answer.status_code} {answer.text.strip()[:200]}"
                )
                raise CormelError(
                    f"{url} failed after {sent:,} statements: {cause}. It is safe to run again."
                ) from None
            sent += len(batch)


def _post(session: requests.Session, url: str, request: dict[str, Any]) -> None:
    response = session.post(url, timeout=600, allow_redirects=False, **request)
    if response.status_code == 401 and not session.auth and "SPARQL_USERNAME" in os.environ:
        digest = response.headers.get("WWW-Authenticate", "").lower().startswith("digest")
        login = os.environ["SPARQL_USERNAME"], os.environ.get("SPARQL_PASSWORD", "")
        session.auth = (HTTPDigestAuth if digest else HTTPBasicAuth)(*login)
        response = session.post(url, timeout=600, allow_redirects=False, **request)
    if response.status_code >= 300:
        raise requests.HTTPError(response=response)


def _properties(
    subject: NamedNode, terms: list[NamedNode], values: Iterable[Any]
) -> Iterator[Triple]:
    for term, value in zip(terms, values, strict=True):
        if value is not None:
            yield Triple(subject, term, _literal(value))


@lru_cache(maxsize=4096, typed=True)
def _literal(value: Any) -> Literal:
    return (
        Literal(value.isoformat(), datatype=_DATE_TIME)
        if isinstance(value, datetime)
        else Literal(value)
    )
