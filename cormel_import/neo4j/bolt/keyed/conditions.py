"""Build the Cypher that selects stored nodes and relationships: by id, by label and by scope."""

from collections import defaultdict
from collections.abc import Iterable

from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import GraphSchema, Scope
from cormel_import.neo4j.bolt.cypher_text import literal, quote_name
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.rows import RowParameters


def match_by_id(rows: RowParameters) -> str:
    """Return the Cypher that binds `x` to what each row's RELATIONSHIP_ID or NODE_ID stands for.

    A relationship's ends are `a` and `b`. Further conditions may follow, after AND.
    """
    if RELATIONSHIP_ID in rows.expressions:
        return f"MATCH (a)-[x]->(b) WHERE id(x) = {rows.expressions[RELATIONSHIP_ID]}"
    return f"MATCH (x) WHERE id(x) = {rows.expressions[NODE_ID]}"


def has_any_label(labels: Iterable[str], node: str = "x") -> str:
    """Return a test that a node has one of these labels."""
    names = list(labels)
    if len(names) == 1:
        return f"{node}:{quote_name(names[0])}"
    return f"any(label IN labels({node}) WHERE label IN {literal(names)})"


def is_in_scope(scope: Scope | None, variable: str = "x") -> str:
    """Return a test that a node or relationship is in a scope. Without one, everything is."""
    if scope is None:
        return "true"
    texts = (f"toStringOrNull({value})" for value in _stamps(scope, variable))
    return f"coalesce([{', '.join(texts)}] IN {literal(scope.combinations)}, false)"


def is_in_other_scope(scope: Scope | None) -> str:
    """Return a test that `x` has another scope's stamps. A stamp that it lacks counts for none."""
    if scope is None:
        return "false"
    agrees = (
        f"({stamp} IS NULL OR coalesce(toStringOrNull({stamp}) = ours[{position}], false))"
        for position, stamp in enumerate(_stamps(scope, "x"))
    )
    return f"none(ours IN {literal(scope.combinations)} WHERE {' AND '.join(agrees)})"


def is_owned_relationship(schema: GraphSchema, type_name: str) -> str:
    """Return a test that the schema's source owns the relationship `x`, from `a` to `b`."""
    definition = schema.types[type_name]
    # A type without a scope of its own belongs to the scope of its ends.
    uses_scopes = definition.scope is None
    patterns = (
        f"{_is_end(schema, start, 'a', uses_scopes)} AND {_is_end(schema, end, 'b', uses_scopes)}"
        for start, end in definition.ends
    )
    return f"{is_in_scope(definition.scope)} AND ({' OR '.join(patterns)})"


def _is_end(schema: GraphSchema, target: str, node: str, uses_scopes: bool) -> str:
    labels_by_scope: dict[Scope | None, list[str]] = defaultdict(list)
    for label in schema.labels_of(target):
        labels_by_scope[schema.labels[label].scope if uses_scopes else None].append(label)
    tests = (
        f"{has_any_label(labels, node)} AND {is_in_scope(scope, node)}"
        for scope, labels in labels_by_scope.items()
    )
    return f"({' OR '.join(tests)})"


def _stamps(scope: Scope, variable: str) -> list[str]:
    return [f"{variable}.{quote_name(name_of(column))}" for column in scope.columns]
