"""State the comparisons of a `FieldPredicate` in Cypher."""

from collections.abc import Sequence

from cormel_import.neo4j.bolt.cypher_text import literal, quote_if_needed
from cormel_import.tracing.field_predicates import (
    CONTAINS,
    DIFFERS,
    EQUALS,
    NUMBER_PATTERN,
    FieldPredicate,
)

# The value under test is `item`. This is the number that it is or spells, or else null.
_AS_NUMBER = (
    "CASE WHEN item IS :: INTEGER | FLOAT THEN item "
    f"WHEN toStringOrNull(item) =~ {literal(NUMBER_PATTERN)} THEN toFloatOrNull(item) END"
)


def field_test(node: str, properties: Sequence[str], predicate: FieldPredicate) -> str:
    """Return the test that one of these properties of a node, or an item in it, passes."""
    value_lists = (f"coalesce([] + {node}.{quote_if_needed(name)}, [])" for name in properties)
    return f"any(item IN {' + '.join(value_lists) or '[]'} WHERE {_item_test(predicate)})"


def _item_test(predicate: FieldPredicate) -> str:
    if predicate.operator == EQUALS:
        return _equals(predicate)
    if predicate.operator == DIFFERS:
        return f"NOT coalesce({_equals(predicate)}, false)"
    if predicate.operator == CONTAINS:
        text = literal(predicate.text.lower())
        return f"item IS :: STRING | INTEGER AND toLower(toStringOrNull(item)) CONTAINS {text}"
    if predicate.number is None:
        return f"item {predicate.operator} {literal(predicate.text)}"
    return f"{_AS_NUMBER} {predicate.operator} {literal(predicate.number)}"


def _equals(predicate: FieldPredicate) -> str:
    if predicate.equals_spelled_numbers:
        return f"{_AS_NUMBER} = {literal(predicate.number)}"
    return f"item IN {literal(predicate.values())}"
