"""Describe the indexes and constraints that a user declares, which have names and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# These kinds find nodes by equality, and limit the size of their values.
RANGE_KINDS = ("range", "unique")
KINDS = (*RANGE_KINDS, "text", "point", "fulltext", "vector")

DIMENSIONS = "vector.dimensions"
SIMILARITY = "vector.similarity_function"
ANALYZER = "fulltext.analyzer"
MAX_DIMENSIONS = 4_096


@dataclass(frozen=True)
class DeclaredIndex:
    """Represents an index of one of the KINDS. That of the kind "unique" is a constraint."""

    kind: str
    # Its labels, or its relationship types. Only a full-text or vector index may have several.
    owners: tuple[str, ...]
    properties: tuple[str, ...]
    name: str
    on_relationships: bool = False
    # Neo4j's `indexConfig`.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def target(self) -> tuple[Any, ...]:
        """Return what it indexes. Neo4j allows only one index with the same target."""
        kind = "range" if self.kind in RANGE_KINDS else self.kind
        return kind, self.on_relationships, frozenset(self.owners), self.properties


def conventional_name(kind: str, owners: tuple[str, ...], properties: tuple[str, ...]) -> str:
    """Return the name of an index that is given none, such as `Product_title_body_fulltext`."""
    return "_".join([*owners, *properties, kind])
