"""Build a source's graph only to count it."""

from dataclasses import dataclass
from typing import NamedTuple

from cormel_import.destinations.building import Delivery, open_source
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.graph.tables import GraphPart, count_rows
from cormel_import.options.groups import ClusterOptions
from cormel_import.results.feeds import WrittenGraph


@dataclass(frozen=True)
class DryRun:
    """Serves as the destination of `tables check`, which stores nothing."""

    options: ClusterOptions
    session = None

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Count the nodes and relationships that a load would make."""
        with open_source(opener, self.options) as (source, workers, scratch):
            built = source.build(workers, scratch, _measure)
        nodes = [size for part in built.parts for size in part.nodes]
        relationships = [size for part in built.parts for size in part.relationships]
        written = WrittenGraph(
            count_rows(nodes, source.schema.labels), count_rows(relationships, source.schema.types)
        )
        return Delivery(written, built.details)


class _PartSizes(NamedTuple):
    nodes: list[tuple[str, int]]
    relationships: list[tuple[str, int]]


def _measure(_name: str, part: GraphPart) -> _PartSizes:
    return _PartSizes(
        nodes=[(label, len(rows)) for label, rows in part.nodes.items()],
        relationships=[(name, len(rows)) for name, rows in part.relationships.items()],
    )
