"""What a kind of graph holds, and what the database must index."""

from dataclasses import dataclass

KEY = "key"

# Neo4j cannot index a value of more than about 8,160 bytes. The rest is room for a key's suffix.
MAX_INDEXED_BYTES = 8_000


@dataclass(frozen=True)
class GraphSchema:
    """Every label has a unique `key`. `indexes` are further (label, property) pairs."""

    labels: tuple[str, ...]
    types: tuple[str, ...]
    indexes: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class GraphSize:
    """`values` counts the properties of nodes, and `text_bytes` the text in those."""

    nodes: int = 0
    relationships: int = 0
    values: int = 0
    text_bytes: int = 0
