"""Graphs whose parts each stand alone, with nodes that are told apart by their keys.

Such a part numbers its own nodes. A table with nothing but ids and keys holds *references* to
nodes that another part describes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart


class PartBuilder:
    """Collects one part, a node and a relationship at a time."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], int] = {}
        self._nodes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._relationships: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def node(self, label: str, key: str, properties: dict[str, Any] | None = None) -> int:
        """The node's id. Its properties are those given first."""
        if (label, key) not in self._ids:
            self._ids[label, key] = len(self._ids)
            self._nodes[label].append({ID: len(self._ids) - 1, KEY: key, **(properties or {})})
        return self._ids[label, key]

    def relate(self, start: int, kind: str, end: int, **properties: Any) -> None:
        self._relationships[kind].append({START: start, END: end, **properties})

    def part(self) -> GraphPart:
        def frames(tables: dict[str, list[dict[str, Any]]]) -> dict[str, pl.DataFrame]:
            return {
                name: pl.DataFrame(rows, infer_schema_length=None).drop(
                    pl.selectors.by_dtype(pl.Null)
                )
                for name, rows in tables.items()
            }

        return GraphPart(frames(self._nodes), frames(self._relationships))


def is_reference(nodes: pl.DataFrame) -> bool:
    return nodes.columns == [ID, KEY]


def identities(part: GraphPart) -> pl.DataFrame:
    """Row i has the `label` and the key of the node with id i."""
    none = pl.DataFrame(schema={ID: pl.Int64, KEY: pl.String, "label": pl.String})
    frames = (nodes.select(ID, KEY, label=pl.lit(label)) for label, nodes in part.nodes.items())
    return pl.concat([none, *frames]).sort(ID).drop(ID)


def numbered(parts: Iterable[GraphPart]) -> Iterator[GraphPart]:
    """The same graph with one numbering through all parts, and each node in one of them.

    Only the keys of nodes that are referred to are remembered, so they must be described last.
    """
    known: dict[tuple[str, str], int] = {}
    count = 0
    for part in parts:
        referred = {label for label, nodes in part.nodes.items() if is_reference(nodes)}
        ids = []
        for key, label in identities(part).iter_rows():
            ids.append(known.get((label, key), count))
            count += ids[-1] == count
            if label in referred:
                known[label, key] = ids[-1]
        new = pl.lit(pl.Series(ids, dtype=pl.Int64))
        yield GraphPart(
            {
                n: f.with_columns(new.gather(ID).alias(ID))
                for n, f in part.nodes.items()
                if n not in referred
            },
            {
                n: f.with_columns(new.gather(e).alias(e) for e in (START, END))
                for n, f in part.relationships.items()
            },
        )
