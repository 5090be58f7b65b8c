"""Inspect the data in a running database: its labels' keys, and its properties' types.

Types are found by sampling, and have the importer's names, such as `long` and `string[]`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import fold_name
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.graph.indexes import DIMENSIONS
from cormel_import.graph.schema import NO_LABEL, StoredLabel
from cormel_import.neo4j.bolt.cypher_text import quote_name

if TYPE_CHECKING:
    from neo4j import Session

# The pseudo-type of text that may be the JSON of a list.
JSON_LIST = "json"
# The pseudo-type of an empty list, whose item type is unknown.
EMPTY_LIST = "empty list"

# How many nodes or relationships are sampled to find their properties' types.
_SAMPLE_SIZE = 1_000
# Cypher's types as the importer calls them, where that is not just their name in lower case.
_TYPE_NAMES = {
    "INTEGER": "long",
    "FLOAT": "double",
    "ZONED DATETIME": "datetime",
    "ZONED TIME": "time",
}
_TYPE_OF = f"CASE WHEN x[name] STARTS WITH '[' THEN '{JSON_LIST}' ELSE valueType(x[name]) END"


class LabelOrType(NamedTuple):
    """Represents a node label or a relationship type."""

    name: str
    is_label: bool

    @property
    def pattern(self) -> str:
        """Return the Cypher pattern that binds each of its nodes or relationships to `x`."""
        if self.name == NO_LABEL:
            return "(x)"
        return (
            f"(x:{quote_name(self.name)})"
            if self.is_label
            else f"()-[x:{quote_name(self.name)}]->()"
        )


class StoredGraph:
    """Answers the questions of an append or a sync about the database.

    Properties are given by column name. `labels` describes each label that has nodes and a key
    constraint.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self._types: dict[LabelOrType, dict[str, frozenset[str]]] = {}
        self._counts: dict[LabelOrType, int] = {}
        self._known = _find_known(session)
        self.labels = self._read_labels()

    def has_any(self, owner: LabelOrType) -> bool:
        """Return True if a label has a node, or a type has a relationship."""
        if owner not in self._known and owner.name != NO_LABEL:
            return False
        if owner not in self._counts:
            self._counts[owner] = count_stored(self.session, owner)
        return bool(self._counts[owner])

    def types_of(self, owner: LabelOrType, column: str) -> frozenset[str]:
        """Return the types of a property's values, or an empty set if it has none."""
        types = self.sampled_types(owner)
        name = name_of(column)
        is_known_name = name in self._property_names.get(fold_name(name), ())
        if column not in types and is_known_name and self.has_any(owner):
            # It may be absent from the first nodes, and present on later ones.
            types[column] = frozenset()
            types |= sample_types(self.session, owner, only_property=name)
        return types.get(column, frozenset())

    def match_column(self, owners: Sequence[LabelOrType], column: str) -> str:
        """Return the one stored column with this name in any case or spacing, or else `column`."""
        similar = map(column_for, self._property_names.get(fold_name(name_of(column)), ()))
        stored = [name for name in similar if any(self.types_of(owner, name) for owner in owners)]
        return stored[0] if len(stored) == 1 else column

    def sample_texts(self, owner: LabelOrType, column: str) -> list[str]:
        """Return a sample of a property's text values."""
        cypher = (
            f"MATCH {owner.pattern} WHERE x[$name] IS :: STRING NOT NULL "
            f"WITH x LIMIT {_SAMPLE_SIZE} RETURN collect(x[$name])"
        )
        return list(self._query_value(cypher, name_of(column)))

    def highest_integer(self, owner: LabelOrType, column: str) -> int | None:
        """Return the greatest integer that a property has, if it has any."""
        cypher = f"MATCH {owner.pattern} WHERE x[$name] IS :: INTEGER RETURN max(x[$name])"
        highest: int | None = self._query_value(cypher, name_of(column))
        return highest

    def fit_in_floats(self, owner: LabelOrType, column: str) -> bool:
        """Return True if floats can hold all of a property's integers exactly."""
        is_large = f"x[$name] > {EXACT_AS_FLOAT} OR x[$name] < -{EXACT_AS_FLOAT}"
        return not self._query_value(
            f"MATCH {owner.pattern} WHERE {is_large} RETURN count(x)", name_of(column)
        )

    def convert_to_floats(self, owner: LabelOrType, column: str) -> None:
        """Turn the integers of a property into floats."""
        value = f"x.{quote_name(name_of(column))}"
        self.session.run(
            f"MATCH {owner.pattern} WHERE {value} IS :: INTEGER NOT NULL "
            f"CALL (x) {{ SET {value} = toFloat({value}) }} IN TRANSACTIONS"
        ).consume()

    @cached_property
    def _property_names(self) -> dict[str, list[str]]:
        """Return every property name that the database has had, by its folded form."""
        names = defaultdict(list)
        for name in self.session.run("CALL db.propertyKeys()").value():
            names[fold_name(name)].append(name)
        return names

    def sampled_types(self, owner: LabelOrType) -> dict[str, frozenset[str]]:
        """Return, by column, the types of the properties that a sample has."""
        if owner not in self._types:
            self._types[owner] = sample_types(self.session, owner) if owner in self._known else {}
        return self._types[owner]

    def _read_labels(self) -> dict[str, StoredLabel]:
        constraints = self.session.run(
            "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties "
            "WHERE entityType = 'NODE' AND (type ENDS WITH 'UNIQUENESS' OR type ENDS WITH 'KEY') "
            "RETURN labelsOrTypes[0], collect(properties)"
        ).values()
        labels = {}
        for label, keys in constraints:
            if types := self.sampled_types(LabelOrType(label, is_label=True)):
                # If a label has several keys, we cannot tell which one is meant.
                key = [column_for(name) for name in keys[0]] if len(keys) == 1 else []
                texts = frozenset(column for column in types if is_text_only(types[column]))
                floats = frozenset(column for column in types if types[column] == {"double"})
                labels[label] = StoredLabel(key, texts, self._vector_lengths(label, types), floats)
        return labels

    def _vector_lengths(self, label: str, types: dict[str, frozenset[str]]) -> dict[str, int]:
        """Return the dimensions of a label's vector indexes, or else the commonest in a sample."""
        cypher = (
            f"MATCH {LabelOrType(label, True).pattern} WHERE x[$name] IS :: LIST<FLOAT> NOT NULL "
            f"WITH size(x[$name]) AS length LIMIT {_SAMPLE_SIZE} "
            "RETURN length, count(*) AS nodes ORDER BY nodes DESC, length DESC LIMIT 1"
        )
        lengths = {
            column: self._query_value(cypher, name_of(column))
            for column in types
            if "double[]" in types[column]
        }
        for labels, names, options in self._vector_indexes:
            if labels == [label] and (dimensions := options["indexConfig"].get(DIMENSIONS)):
                lengths[column_for(names[0])] = dimensions
        return {column: length for column, length in lengths.items() if length}

    @cached_property
    def _vector_indexes(self) -> list[list[Any]]:
        return self.session.run(
            "SHOW VECTOR INDEXES YIELD entityType, labelsOrTypes, properties, options "
            "WHERE entityType = 'NODE' RETURN labelsOrTypes, properties, options"
        ).values()

    def _query_value(self, cypher: str, name: str = "") -> Any:
        return self.session.run(cypher, name=name).value()[0]


def _type_name(value_type: str) -> str:
    """Translate a result of Cypher's `valueType` to the importer's name for the type."""
    name = re.sub(r"LIST<|>| NOT NULL", "", value_type)
    if name == "NOTHING":
        return EMPTY_LIST
    name = _TYPE_NAMES.get(name, name.lower().replace(" ", ""))
    return f"{name}[]" if value_type.startswith("LIST") else name


def count_stored(session: Session, owner: LabelOrType) -> int:
    """Return how many nodes a label has, or relationships a type. Neo4j keeps these counts."""
    return int(session.run(f"MATCH {owner.pattern} RETURN count(x)").value()[0])


def count_each(session: Session, names: Iterable[str], is_label: bool) -> dict[str, int]:
    """Return the count of each of these labels, or types, that has any."""
    known = _find_known(session)
    owners = (LabelOrType(name, is_label) for name in names)
    counts = {owner.name: count_stored(session, owner) for owner in owners if owner in known}
    return {name: count for name, count in counts.items() if count}


def _find_known(session: Session) -> set[LabelOrType]:
    """Return the labels and types that have data or an index.

    Neo4j is slow to plan a statement for each of many names, and the others need none.
    """
    labels = [LabelOrType(name, True) for name in session.run("CALL db.labels()").value()]
    types = session.run("CALL db.relationshipTypes()").value()
    return {*labels, *(LabelOrType(name, False) for name in types)}


def sample_types(
    session: Session, owner: LabelOrType, only_property: str | None = None
) -> dict[str, frozenset[str]]:
    """Return, by column, the types of the properties in a sample of nodes or relationships.

    With `only_property`, sample just that property, from those that have it.
    """
    condition = "true" if only_property is None else "x[$name] IS NOT NULL"
    names = "keys(x)" if only_property is None else "[$name]"
    rows = session.run(
        f"MATCH {owner.pattern} WHERE {condition} WITH x LIMIT {_SAMPLE_SIZE} "
        f"UNWIND {names} AS name RETURN name, collect(DISTINCT {_TYPE_OF})",
        name=only_property or "",
    )
    return {column_for(name): frozenset(map(_type_name, types)) for name, types in rows}


def find_unique_constraints(session: Session) -> list[tuple[LabelOrType, list[str]]]:
    """Return the label or type, and the properties, of each constraint that forbids duplicates."""
    return _find_constraints(session, ("UNIQUENESS", "KEY"))


def find_unique_properties(session: Session) -> dict[LabelOrType, set[str]]:
    """Return the properties that have a uniqueness constraint, and none that requires a value."""
    unique: dict[LabelOrType, set[str]] = defaultdict(set)
    for owner, names in find_unique_constraints(session):
        unique[owner].update(names)
    for owner, names in _find_constraints(session, ("KEY", "EXISTENCE")):
        unique[owner].difference_update(names)
    return dict(unique)


def _find_constraints(
    session: Session, kinds: tuple[str, ...]
) -> list[tuple[LabelOrType, list[str]]]:
    rows = session.run(
        "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties "
        "RETURN labelsOrTypes[0], entityType = 'NODE', type, properties"
    )
    return [
        (LabelOrType(name, is_label), properties)
        for name, is_label, kind, properties in rows
        if kind.endswith(kinds)
    ]


def is_text_only(types: frozenset[str]) -> bool:
    """Return True if a property has values, and all of them are text."""
    return bool(types) and types <= {"string", JSON_LIST}


def find_property_names(session: Session, wanted: Sequence[str]) -> list[str]:
    """Return the stored property names that match `wanted` in any letter case, in that order."""
    stored = sorted(session.run("CALL db.propertyKeys()").value())
    return [
        name for wanted_name in wanted for name in stored if name.lower() == wanted_name.lower()
    ]
