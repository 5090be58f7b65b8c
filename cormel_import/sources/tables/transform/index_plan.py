"""Plan the indexes that a mapping declares, and what they require of each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.indexes import (
    DIMENSIONS,
    MAX_DIMENSIONS,
    SIMILARITY,
    DeclaredIndex,
    conventional_name,
)
from cormel_import.graph.schema import StoredLabel
from cormel_import.graph.values import neo4j_type
from cormel_import.sources.tables.mapping.errors import Location, MappingError
from cormel_import.sources.tables.transform.rules import IndexRule, NodeRule
from cormel_import.sources.tables.transform.schema_builder import SchemaBuilder
from cormel_import.sources.tables.transform.vectors import VECTOR_TYPES, VectorRule

# The types that an index of each kind takes. It would silently leave out any other value.
_INDEXABLE: dict[str, tuple[Any, ...]] = {
    "fulltext": (pl.String(), pl.List(pl.String)),
    "vector": VECTOR_TYPES,
}


def range_indexes(builder: SchemaBuilder) -> list[tuple[str, ...]]:
    """Return the properties of each of a label's range indexes. Each lookup needs one too."""
    declared = [rule.columns for rule in _index_rules(builder) if rule.spec.kind == "range"]
    return list(dict.fromkeys([*declared, *builder.lookups]))


def declare_indexes(
    labels: dict[str, SchemaBuilder],
    top_level: Sequence[DeclaredIndex],
    stored: Mapping[str, StoredLabel],
) -> list[DeclaredIndex]:
    """Return the indexes that have a name, and set each label's `vectors`.

    `top_level` has the indexes that the mapping declares outside its entries.
    """
    declared: list[DeclaredIndex] = []
    for number, index in enumerate(top_level):
        _add_index(declared, index, ("indexes", number))
    for label, builder in labels.items():
        for rule in _index_rules(builder):
            spec = rule.spec
            if spec.kind == "range" and not spec.name:
                continue
            if not label:
                raise MappingError(spec.location, "nodes without a label cannot have an index")
            _check_types(rule, builder)
            settings = dict(spec.settings)
            if spec.kind == "vector":
                dimensions = _choose_dimensions(rule, builder, stored.get(label))
                settings |= {DIMENSIONS: dimensions} if dimensions else {}
                is_cosine = settings[SIMILARITY] == "cosine"
                builder.vectors.append(VectorRule(rule.columns[0], dimensions, is_cosine))
            properties = tuple(map(name_of, rule.columns))
            name = spec.name or conventional_name(spec.kind, (label,), properties)
            index = DeclaredIndex(spec.kind, (label,), properties, name, settings=settings)
            _add_index(declared, index, spec.location)
    return [index for index in declared if not _repeats_key(index, labels)]


def add_index_limits(rule: NodeRule, labels: list[SchemaBuilder]) -> NodeRule:
    """Return the rule with the checks of its labels' indexes, whichever entry declares those."""
    indexes = (
        tuple(column for column in columns if column in rule.properties)
        for builder in labels
        for columns in range_indexes(builder)
    )
    vectors = (vector for builder in labels for vector in builder.vectors)
    return replace(
        rule,
        size_limited=[columns for columns in dict.fromkeys(indexes) if columns],
        vectors=[vector for vector in dict.fromkeys(vectors) if vector.column in rule.properties],
    )


def _index_rules(builder: SchemaBuilder) -> list[IndexRule]:
    return [index for rule in builder.rules for index in rule.indexes]


def _repeats_key(index: DeclaredIndex, labels: dict[str, SchemaBuilder]) -> bool:
    """Return True for a range index on a key, whose constraint has one and allows no second."""
    label = labels.get(index.owners[0])
    if index.kind != "range" or index.on_relationships or label is None:
        return False
    return tuple(map(column_for, index.properties)) == tuple(label.key)


def _add_index(declared: list[DeclaredIndex], index: DeclaredIndex, location: Location) -> None:
    """Add an index once. Raise if Neo4j could not have it beside an earlier one."""
    if index in declared:
        return
    for other in declared:
        if other.name == index.name:
            raise MappingError(
                location, f"two indexes would be called {index.name}: give each its own `name`"
            )
        if other.target == index.target:
            raise MappingError(
                location, f"the index {other.name} has these properties, and Neo4j allows only one"
            )
    declared.append(index)


def _check_types(rule: IndexRule, builder: SchemaBuilder) -> None:
    kind = rule.spec.kind
    for column in rule.columns:
        dtype = builder.dtype(column)
        if kind in _INDEXABLE and dtype not in _INDEXABLE[kind]:
            advice = {
                "fulltext": f"Give the source `types: {{{name_of(column)}: text}}`, or use CAST",
                "vector": "Declare the index in every entry that gives the property. If the "
                "database has it as text, load all the files again with --replace",
            }
            raise MappingError(
                rule.spec.location,
                f"{name_of(column)} is a {neo4j_type(dtype)}, which a {kind} index would leave "
                f"out. {advice[kind]}",
            )


def _choose_dimensions(
    rule: IndexRule, builder: SchemaBuilder, stored: StoredLabel | None
) -> int | None:
    """Return the declared length, or else that of the stored vectors, or else the commonest."""
    (column,) = rule.columns
    if DIMENSIONS in rule.spec.settings:
        return int(rule.spec.settings[DIMENSIONS])
    if stored and column in stored.vector_lengths:
        return stored.vector_lengths[column]
    lengths: Counter[int] = Counter()
    for node_rule in builder.rules:
        lengths.update(node_rule.vector_lengths.get(column, {}))
    # The longer wins a tie, since a vector is more often cut short than extended.
    dimensions = max(lengths, key=lambda length: (lengths[length], length), default=None)
    if dimensions and dimensions > MAX_DIMENSIONS:
        raise MappingError(
            rule.spec.location,
            f"{name_of(column)} has {dimensions:,} numbers, and a vector index takes at most "
            f"{MAX_DIMENSIONS:,}",
        )
    return dimensions
