"""Summarise the CorMel trees of a loaded graph, with one Cypher query."""

from collections.abc import Sequence
from functools import partial

import polars as pl
from neo4j import Session

from cormel_import.neo4j.bolt.stored_schema import find_property_names
from cormel_import.sources.cormel.avro.timestamps import microseconds
from cormel_import.sources.cormel.calls import SERVICE_FIELDS
from cormel_import.sources.cormel.database import cypher
from cormel_import.sources.cormel.database.statuses import has_statuses
from cormel_import.sources.cormel.model import U
from cormel_import.tracing.calls import (
    EVENT_STATUS,
    HAS_ERROR,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    START_TIME,
)
from cormel_import.tracing.field_predicates import EVENT_MESSAGE, FieldPredicate
from cormel_import.tracing.summaries import (
    CALL_COUNT,
    KEY_HASH,
    SummaryRequest,
    as_summaries,
    merge_duplicates,
    predicate_column,
)
from cormel_import.tracing.visitors import map_predicates

# The Cypher expression and the type of each column. A TreeKey serves as its own hash.
_COLUMNS = {
    KEY_HASH: ("tree", pl.UInt64),
    START_TIME: ("toIntegerOrNull(root.TimeStamp)", pl.Int64),
    SERVICE: ("toStringOrNull(root.Destination)", pl.String),
    OPERATION: ("toStringOrNull(first[0])", pl.String),
    RESPONSE_TIME: ("toFloatOrNull(first[1])", pl.Float64),
    HAS_ERROR: (cypher.error_test(), pl.Boolean),
    CALL_COUNT: (cypher.call_count(), pl.Int32),
    EVENT_STATUS: ("root.TreeStatus", pl.String),
}


def summarise_stored_trees(
    session: Session, tree_keys: Sequence[int] | None, request: SummaryRequest
) -> pl.DataFrame:
    """Return the summaries of the trees with these TreeKeys, or of all trees for None."""
    columns = {name: column for name, column in _COLUMNS.items() if name in request.columns}
    tests = map_predicates(
        request.predicates,
        on_condition=cypher.condition_test,
        on_field=partial(_value_test, session),
    )
    answers = {predicate_column(position): test for position, test in enumerate(tests)}
    expressions = [*(expression for expression, _ in columns.values()), *answers.values()]
    schema = {name: dtype for name, (_, dtype) in columns.items()}
    schema |= dict.fromkeys(answers, pl.Boolean)

    scope = "true" if tree_keys is None else "root.TreeKey IN $keys"
    if request.only_with_status:
        # The index on TreeStatus then spares us the millions of trees that have none.
        scope += " AND root.TreeStatus IS NOT NULL"
    needs_first_call = OPERATION in columns or RESPONSE_TIME in columns
    first_call = cypher.first_call() if needs_first_call else "[]"
    records = session.run(
        f"MATCH (root:{U}) WHERE {scope} WITH root, root.TreeKey AS tree "
        f"WITH root, tree, {first_call} AS first RETURN [{', '.join(expressions)}]",
        keys=tree_keys,
    )
    rows = pl.DataFrame((record[0] for record in records), schema, orient="row")
    if START_TIME in rows:
        rows = rows.with_columns(microseconds(pl.col(START_TIME)).alias(START_TIME))
    return merge_duplicates(as_summaries(rows, [rows[name] for name in answers]))


def _value_test(session: Session, predicate: FieldPredicate) -> str:
    if predicate.field == EVENT_MESSAGE:
        return cypher.event_message_test(predicate) if has_statuses(session) else "null"
    properties = find_property_names(session, predicate.fields(SERVICE_FIELDS))
    return cypher.value_test(predicate, properties) if properties else "null"
