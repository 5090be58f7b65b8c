"""Keep the counts on a database's CALLS in step with its spans."""

from itertools import islice
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.spans.assembly.service_calls import name_peers, total_calls
from cormel_import.sources.spans.calls.peers import PEER_NAME_ATTRIBUTES
from cormel_import.sources.spans.database.stored_spans import (
    NODE_ID,
    Properties,
    as_columns,
    without_nulls,
)
from cormel_import.sources.spans.model import PEER_CALLS_INDEX

_ROWS_PER_BATCH = 50_000
_CALLS = pl.Schema(
    {"caller": pl.String(), "service": pl.String(), "calls": pl.Int64(), "failed": pl.Int64()}
)
# The map of the attributes of the span `s` that may name its peer.
_PEER_ATTRIBUTES = f"s {{{', '.join(f'.{quote_name(name)}' for name in PEER_NAME_ATTRIBUTES)}}}"
_MERGE_CALLS = (
    "MATCH (a:Service {name: row[0]}) MERGE (b:Service {name: row[1]}) MERGE (a)-[c:CALLS]->(b)"
)


def with_stored_peers(transaction: ManagedTransaction, spans: pl.DataFrame) -> pl.DataFrame:
    """Return the headers of stored spans with PEER."""
    clients = spans.filter(pl.col("kind") == "client")[NODE_ID].to_list()
    cypher = f"MATCH (s) WHERE id(s) = row RETURN row, {_PEER_ATTRIBUTES}"
    attributes = dict(unwind(transaction, clients, cypher).values()) if clients else {}
    node_ids = pl.Series(NODE_ID, list(attributes), pl.Int64)
    peers = pl.DataFrame([node_ids, _name_peers(list(attributes.values()))])
    return spans.join(peers, on=NODE_ID, how="left", maintain_order="left")


def add_call_changes(
    transaction: ManagedTransaction, before: pl.DataFrame, after: pl.DataFrame
) -> None:
    """Add the change in some traces' calls to the totals. Delete a peer that is left unused."""
    changes = total_calls(pl.concat([before.with_columns(-pl.col("calls", "failed")), after]))
    changes = changes.filter((pl.col("calls") != 0) | (pl.col("failed") != 0))
    add_changes = (
        f"{_MERGE_CALLS} "
        "SET c.calls = coalesce(c.calls, 0) + row[2], c.failed = coalesce(c.failed, 0) + row[3] "
        "WITH c WHERE c.calls = 0 DELETE c"
    )
    unwind(transaction, changes.sort("caller", "service").rows(), add_changes).consume()
    _delete_unused_services(transaction, changes.filter(pl.col("calls") < 0)["service"].to_list())


def ensure_peer_calls(session: Session) -> None:
    """Count all calls afresh, unless the database is known to count those to peers.

    Versions up to 0.2 counted no calls to peers, and did not create PEER_CALLS_INDEX. So this must
    run before an append creates its indexes. Counting again does no harm.
    """
    label, name = PEER_CALLS_INDEX
    find_index = "SHOW INDEXES WHERE labelsOrTypes = [$label] AND properties = [$name]"
    if not session.run(find_index, label=label, name=name).values():
        _count_all_calls(session)


def repair_call_counts(session: Session) -> None:
    """Count all calls afresh if a count is impossible, as after an append by version 0.2."""
    find_impossible = (
        "MATCH (:Service)-[c:CALLS]->(:Service) WHERE NOT 0 <= c.failed <= c.calls RETURN 1 LIMIT 1"
    )
    if session.run(find_impossible).values():
        _count_all_calls(session)


def _count_all_calls(session: Session) -> None:
    rows = total_calls(pl.concat([_answered_calls(session), *_unanswered_calls(session)])).rows()
    session.execute_write(_set_call_counts, rows)


def _set_call_counts(transaction: ManagedTransaction, rows: list[tuple[Any, ...]]) -> None:
    """Set the counts of each pair of services that has calls, and delete the negative ones left."""
    unwind(transaction, rows, f"{_MERGE_CALLS} SET c.calls = row[2], c.failed = row[3]").consume()
    delete = "MATCH (:Service)-[c:CALLS]->(s:Service) WHERE c.calls < 0 DELETE c RETURN s.name"
    _delete_unused_services(transaction, transaction.run(delete).value())


def _delete_unused_services(transaction: ManagedTransaction, names: list[str]) -> None:
    cypher = "MATCH (s:Service {name: row}) WHERE NOT EXISTS { (s)--() } DELETE s"
    if names:
        unwind(transaction, sorted(set(names)), cypher).consume()


def _answered_calls(session: Session) -> pl.DataFrame:
    cypher = (
        "MATCH (p:Span)-[:HAS_SPAN]->(s:Span) "
        "RETURN p.service, s.service, count(*), sum(toInteger(s.failed))"
    )
    return pl.DataFrame(session.run(cypher).values(), _CALLS, orient="row")


def _unanswered_calls(session: Session) -> list[pl.DataFrame]:
    """Return the totals of the calls to peers, in a frame for each batch of spans."""
    records = iter(
        session.run(
            "MATCH (s:Span {kind: 'client'}) WHERE NOT EXISTS { (s)-[:HAS_SPAN]->() } "
            f"RETURN s.service, s.failed, {_PEER_ATTRIBUTES}"
        )
    )
    totals = []
    while batch := list(islice(records, _ROWS_PER_BATCH)):
        callers, failures, attributes = map(list, zip(*batch, strict=True))
        calls = {"caller": callers, "service": _name_peers(attributes), "failed": failures}
        totals.append(total_calls(pl.DataFrame(calls).with_columns(calls=1)))
    return totals


def _name_peers(spans: list[Properties]) -> pl.Series:
    columns = as_columns(list(map(without_nulls, spans)), exclude=set())
    return name_peers(columns, len(spans))
