"""Read all nodes or relationships of a database, one *page* of consecutive ids at a time.

The server groups a page's elements by their labels and by their properties' names and types, and
sends each group as a few long lists. That is several times as fast as a record for each element.
"""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.neo4j.bolt.cypher_text import literal
from cormel_import.neo4j.bolt.write_lock import SessionFactory
from cormel_import.sources.tables.export.value_types import (
    BYTES,
    NOTHING,
    TEXT_TYPES,
    ValueType,
    parse_value_type,
)

IDS_PER_PAGE = 2_048
# The server prepares one page while the driver decodes another.
_CONCURRENT_PAGES = 2

_SCALARS_AS_TEXT = [f"{name} NOT NULL" for name in TEXT_TYPES]
_LISTS_AS_TEXT = [f"LIST<{name}> NOT NULL" for name in _SCALARS_AS_TEXT]
_COLUMNS = f"""[i IN range(0, size(names) - 1) | CASE
    WHEN types[i] IN {literal(_SCALARS_AS_TEXT)} THEN [map IN maps | toString(map[names[i]])]
    WHEN types[i] IN {literal(_LISTS_AS_TEXT)}
        THEN [map IN maps | [item IN map[names[i]] | toString(item)]]
    ELSE [map IN maps | map[names[i]]] END]"""
_OFFSET_WITH_SECONDS = re.compile(r"[+-]\d\d:\d\d:\d\d(?=\[)")
# Cypher gives a byte array the type of a list of integers.
_MAY_BE_BYTES = (ValueType("integer", is_list=True), ValueType(NOTHING, is_list=True))


class Elements(NamedTuple):
    """Holds the Cypher that differs between nodes and relationships, each of which is `x`."""

    noun: str
    pattern: str
    owners: str
    # The ids that are exported: a node's own, or those of a relationship's ends.
    id_lists: str


NODES = Elements("nodes", "(x)", "labels(x)", "[collect(id(x))]")
RELATIONSHIPS = Elements(
    "relationships", "(a)-[x]->(b)", "[type(x)]", "[collect(id(a)), collect(id(b))]"
)


class Group(NamedTuple):
    """Holds some elements that have the same labels, or the same type, as columns."""

    owners: list[str]
    id_lists: list[list[int]]
    # The values of each property name and type.
    columns: dict[tuple[str, ValueType], list[Any]]


def list_pages(session: Session, elements: Elements) -> list[int]:
    """Return the numbers of the pages that have an element."""
    cypher = (
        f"CYPHER 5 MATCH {elements.pattern} WITH DISTINCT id(x) / {IDS_PER_PAGE} AS page "
        "RETURN collect(page)"
    )
    return sorted(session.run(cypher).value()[0])


def read_pages(
    new_session: SessionFactory, elements: Elements, pages: list[int]
) -> Iterator[list[Group]]:
    """Yield the groups of each page, in order."""
    with ThreadPoolExecutor(_CONCURRENT_PAGES) as executor:
        waiting: deque[Future[list[Group]]] = deque()
        for page in pages:
            waiting.append(executor.submit(_read_page, new_session, elements, page))
            if len(waiting) > _CONCURRENT_PAGES:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _read_page(new_session: SessionFactory, elements: Elements, page: int) -> list[Group]:
    cypher = (
        "CYPHER 5 UNWIND range($first, $last) AS number "
        f"MATCH {elements.pattern} WHERE id(x) = number WITH *, properties(x) AS map "
        f"WITH {elements.owners} AS owners, keys(map) AS names, "
        "[name IN keys(map) | valueType(map[name])] AS types, "
        f"{elements.id_lists} AS ids, collect(map) AS maps "
        f"RETURN owners, ids, names, types, {_COLUMNS}"
    )
    first = page * IDS_PER_PAGE
    with new_session() as session:
        records = list(session.run(cypher, first=first, last=first + IDS_PER_PAGE - 1))
        groups = [_to_group(*record) for record in records]
        for group in groups:
            for (_, value_type), values in group.columns.items():
                if value_type.name == "datetime":
                    for texts in values if value_type.is_list else [values]:
                        _drop_offsets_with_seconds(session, texts)
    return groups


def _drop_offsets_with_seconds(session: Session, texts: list[str]) -> None:
    """Leave it to the zone to give an offset such as +00:09:21, which Neo4j 5 cannot parse.

    Zones had such offsets before standard time. One stays if the zone alone would give another.
    """
    rows = [row for row, text in enumerate(texts) if _OFFSET_WITH_SECONDS.search(text)]
    if not rows:
        return
    shortened = [_OFFSET_WITH_SECONDS.sub("", texts[row]) for row in rows]
    cypher = "RETURN [text IN $texts | toString(datetime(text))]"
    (restored,) = session.run(cypher, texts=shortened).value()
    for row, short_text, full_text in zip(rows, shortened, restored, strict=True):
        if full_text == texts[row]:
            texts[row] = short_text


def _to_group(
    owners: list[str],
    id_lists: list[list[int]],
    names: list[str],
    types: list[str],
    lists: list[list[Any]],
) -> Group:
    columns: dict[tuple[str, ValueType], list[Any]] = {}
    for name, cypher_type, values in zip(names, types, lists, strict=True):
        value_type = parse_value_type(cypher_type)
        if value_type is None:
            raise CormelError(
                f"{':'.join(owners)}.{name} has a value of the type {cypher_type}, which a "
                "mapping cannot load. Nothing was written."
            )
        if value_type in _MAY_BE_BYTES and not all(isinstance(value, list) for value in values):
            columns[name, ValueType(BYTES)] = [
                None if isinstance(value, list) else bytes(value) for value in values
            ]
            values = [value if isinstance(value, list) else None for value in values]
            if all(value is None for value in values):
                continue
        if value_type.name == "point":
            values = list(map(_without_function_name, values))
        columns[name, value_type] = values
    return Group(owners, id_lists, columns)


def _without_function_name(point: Any) -> Any:
    """Turn `point({x: ...})`, or a list of those, into `{x: ...}`."""
    if isinstance(point, list):
        return list(map(_without_function_name, point))
    return point.removeprefix("point(").removesuffix(")")
