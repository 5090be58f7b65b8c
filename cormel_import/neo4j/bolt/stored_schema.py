"""What a running database's labels and types are like: their keys, and their properties' types."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import folded
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.graph.schema import StoredLabel
from cormel_import.neo4j.bolt.cypher_text import quoted

if TYPE_CHECKING:
    from neo4j import Session

# In place of a type, for text that may be the JSON of a list.
JSON_LIST = "json"
# In place of a type, for a list that has no items to tell one by.
EMPTY_LIST = "empty list"

# So many values of a property tell what types it has.
_SAMPLE = 1_000
# Cypher's types as the importer calls them, where that is not just their name in lower case.
_TYPE_NAMES = {
    "INTEGER": "long",
    "FLOAT": "double",
    "ZONED DATETIME": "datetime",
    "ZONED TIME": "time",
}
_TYPE_OF = f"CASE WHEN x[name] STARTS WITH '[' THEN '{JSON_LIST}' ELSE valueType(x[name]) END"


class Owner(NamedTuple):
    """A label or a relationship type, as what has properties."""

    name: str
    is_label: bool

    @property
    def pattern(self) -> str:
        """Return the Cypher pattern that binds each of its nodes or relationships to `x`."""
        return f"(x:{quoted(self.name)})" if self.is_label else f"()-[x:{quoted(self.name)}]->()"


class StoredGraph:
    """Answers an append's questions about the database. Properties go by their columns."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.labels = stored_labels(session)
        self._types: dict[Owner, dict[str, frozenset[str]]] = {}

    def has_any(self, owner: Owner) -> bool:
        """Tell whether a label has a node, or a type a relationship."""
        return bool(self._value(f"MATCH {owner.pattern} RETURN count(x)"))

    def types_of(self, owner: Owner, column: str) -> frozenset[str]:
        """Return the types of a property's values, as the importer calls them."""
        if owner not in self._types:
            self._types[owner] = self._sampled_types(owner, "keys(x)", "true")
        known, name = self._types[owner], name_of(column)
        if column not in known and name in self._property_names.get(folded(name), ()):
            # It may be absent from the first nodes, and there on later ones.
            known[column] = frozenset()
            known |= self._sampled_types(owner, "[$name]", "x[$name] IS NOT NULL", name)
        return known.get(column, frozenset())

    def spelling_of(self, owners: Sequence[Owner], column: str) -> str:
        """Return the one stored property that has this name, in any case or spacing."""
        alike = map(column_for, self._property_names.get(folded(name_of(column)), ()))
        stored = [name for name in alike if any(self.types_of(owner, name) for owner in owners)]
        return stored[0] if len(stored) == 1 else column

    def sample_texts(self, owner: Owner, column: str) -> list[str]:
        """Return some of the texts that a property has."""
        cypher = (
            f"MATCH {owner.pattern} WHERE x[$name] IS :: STRING NOT NULL "
            f"WITH x LIMIT {_SAMPLE} RETURN collect(x[$name])"
        )
        return list(self._value(cypher, name_of(column)))

    def highest_integer(self, owner: Owner, column: str) -> int | None:
        """Return the greatest integer that a property has, if it has any."""
        cypher = f"MATCH {owner.pattern} WHERE x[$name] IS :: INTEGER RETURN max(x[$name])"
        highest: int | None = self._value(cypher, name_of(column))
        return highest

    def fit_in_floats(self, owner: Owner, column: str) -> bool:
        """Tell whether floats hold all the integers of a property exactly."""
        is_large = f"x[$name] > {EXACT_AS_FLOAT} OR x[$name] < -{EXACT_AS_FLOAT}"
        return not self._value(
            f"MATCH {owner.pattern} WHERE {is_large} RETURN count(x)", name_of(column)
        )

    def make_floats(self, owner: Owner, column: str) -> None:
        """Turn the integers of a property into floats."""
        value = f"x.{quoted(name_of(column))}"
        self.session.run(
            f"MATCH {owner.pattern} WHERE {value} IS :: INTEGER NOT NULL "
            f"CALL (x) {{ SET {value} = toFloat({value}) }} IN TRANSACTIONS"
        ).consume()

    @cached_property
    def _property_names(self) -> dict[str, list[str]]:
        """Return every property name that the database has had, by its folded form."""
        names = defaultdict(list)
        for name in self.session.run("CALL db.propertyKeys()").value():
            names[folded(name)].append(name)
        return names

    def _sampled_types(
        self, owner: Owner, names: str, condition: str, name: str = ""
    ) -> dict[str, frozenset[str]]:
        rows = self.session.run(
            f"MATCH {owner.pattern} WHERE {condition} WITH x LIMIT {_SAMPLE} "
            f"UNWIND {names} AS name RETURN name, collect(DISTINCT {_TYPE_OF})",
            name=name,
        )
        return {column_for(name): frozenset(map(_type_name, types)) for name, types in rows}

    def _value(self, cypher: str, name: str = "") -> Any:
        return self.session.run(cypher, name=name).value()[0]


def _type_name(value_type: str) -> str:
    """Translate what `valueType` returns."""
    name = re.sub(r"LIST<|>| NOT NULL", "", value_type)
    if name == "NOTHING":
        return EMPTY_LIST
    name = _TYPE_NAMES.get(name, name.lower().replace(" ", ""))
    return f"{name}[]" if value_type.startswith("LIST") else name


def stored_labels(session: Session) -> dict[str, StoredLabel]:
    """Those that have nodes and a key. Of several keys, we cannot tell which is meant."""
    constraints = session.run(
        "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties "
        "WHERE entityType = 'NODE' AND (type ENDS WITH 'UNIQUENESS' OR type ENDS WITH 'KEY') "
        "RETURN labelsOrTypes[0], collect(properties)"
    ).values()
    found = {}
    for label, keys in constraints:
        if types := stored_types(session, label):
            texts = frozenset(column for column, own in types.items() if own == ["STRING"])
            found[label] = StoredLabel([*map(column_for, keys[0])] if len(keys) == 1 else [], texts)
    return found


def stored_types(session: Session, label: str) -> dict[str, list[str]]:
    """By column: the first word of each type, such as INTEGER."""
    cypher = (
        f"MATCH (x:{quoted(label)}) WITH x LIMIT {_SAMPLE} UNWIND keys(x) AS name "
        "RETURN name, collect(DISTINCT split(valueType(x[name]), ' ')[0])"
    )
    return {column_for(name): types for name, types in session.run(cypher).values()}


def stored_names(session: Session, wanted: Sequence[str]) -> list[str]:
    """The names of properties that are these, in any letter case, and in their order."""
    known = sorted(session.run("CALL db.propertyKeys()").value())
    return [name for own in wanted for name in known if name.lower() == own.lower()]
