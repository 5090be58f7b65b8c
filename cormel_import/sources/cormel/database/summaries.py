"""Choose among a loaded graph's trees, by as much of their outline as the criteria look at."""

import polars as pl
from neo4j import Session

from cormel_import.neo4j.bolt.stored_schema import stored_names
from cormel_import.sources.cormel.avro.statistics import microseconds
from cormel_import.sources.cormel.calls import SERVICE_FIELDS
from cormel_import.sources.cormel.database import cypher
from cormel_import.sources.cormel.model import U
from cormel_import.tracing import calls as c
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, FailureRule
from cormel_import.tracing.filters import Criteria
from cormel_import.tracing.predicates import Condition, Predicate
from cormel_import.tracing.summaries import (
    KEY_HASH,
    as_summaries,
    merge_duplicates,
    predicate_column,
)


def stored_choice(session: Session, among: list[int] | None, criteria: Criteria) -> list[int]:
    """TreeKeys, of those `among` or else of all."""
    by_events, some_ok = session.run(
        f"RETURN EXISTS {{ (u:{U} WHERE u.TreeStatus IS NOT NULL) }}, "
        f"EXISTS {{ (:{U} {{TreeStatus: 'OK'}}) }}"
    ).values()[0]
    needs_errors = criteria.status == "error" or (criteria.status and not by_events)
    scope = "root.TreeKey IN $among" if among is not None else "true"
    has_status = criteria.status == "failed" or (criteria.status == "healthy" and some_ok)
    if by_events and has_status and not criteria.slow:
        # The index then spares us the millions that have none.
        scope += " AND root.TreeStatus IS NOT NULL"
    first = cypher.response() if criteria.slow else "[]"
    columns = {
        KEY_HASH: ("tree", pl.UInt64),
        c.START_TIME: ("toIntegerOrNull(root.TimeStamp)", pl.Int64),
        c.SERVICE: ("toStringOrNull(root.Destination)", pl.String),
        c.OPERATION: ("toStringOrNull(first[0])", pl.String),
        c.RESPONSE_TIME: ("toFloatOrNull(first[1])", pl.Float64),
        c.HAS_ERROR: (cypher.erred() if needs_errors else "null", pl.Boolean),
        c.EVENT_STATUS: ("root.TreeStatus", pl.String),
    }
    answers = {
        predicate_column(number): (_answer(session, test), pl.Boolean)
        for number, test in enumerate(criteria.asked())
    }
    values, types = zip(*(columns | answers).values(), strict=True)
    found = session.run(
        f"MATCH (root:{U}) WHERE {scope} WITH root, root.TreeKey AS tree "
        f"WITH root, tree, {first} AS first RETURN [{', '.join(values)}]",
        among=among,
    )
    schema = dict(zip([*columns, *answers], types, strict=True))
    rows = pl.DataFrame((record[0] for record in found), schema, orient="row")
    rows = rows.with_columns(microseconds(pl.col(c.START_TIME)).alias(c.START_TIME))
    outline = merge_duplicates(as_summaries(rows, [rows[name] for name in answers]))
    failure = FailureRule(EVENTS, some_ok=some_ok) if by_events else FailureRule(ERRORS)
    return criteria.among(outline, "tree", failure)[KEY_HASH].sort().to_list()


def _answer(session: Session, test: Predicate) -> str:
    if isinstance(test, Condition):
        return cypher.where(test)
    fields = stored_names(session, test.fields(SERVICE_FIELDS))
    return cypher.where_held(test, fields) if fields else "null"
