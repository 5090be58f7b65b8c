"""Explain the rows that the engine rejects, and quote rows and keys for messages.

The engine finds what no single split shows: a key that comes again with other values, and an end
that matches no node. It reports such a row by ROW, with a code in WHY and a DETAIL.
"""

from collections.abc import Iterator

import polars as pl

from cormel_import.engine.keyed.parts import DETAIL, REJECT_REASON, ROW, RejectReason
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import REASON
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import END_KEY, START_KEY, key_columns
from cormel_import.graph.values import as_json
from cormel_import.sources.tables.transform.batch_reader import BatchJob, apply_rule
from cormel_import.sources.tables.transform.casts import display_rows, display_values
from cormel_import.sources.tables.transform.row_errors import row_error
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    EndRule,
    NodeRule,
    RelationshipRule,
    Rule,
    used_columns,
)

_MAX_SAMPLE_KEYS = 3
# How a reason goes on after "its start 7". The braces take the end's label.
_END_PROBLEMS = {
    RejectReason.NO_NODE: "matches no {}",
    RejectReason.SEVERAL_NODES: "matches nodes of several labels",
    RejectReason.NODE_REJECTED: "is the {} for which this row is rejected",
}
_PROPERTY = ":property"


def explain_engine_rejects(
    rule: Rule, engine_rejects: pl.DataFrame, accepted: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Yield frames of ROW and REASON. `accepted` has the rows that the rule gave the engine."""
    rows = engine_rejects.join(accepted, on=ROW, maintain_order="left")
    if isinstance(rule, NodeRule):
        return _explain_conflicts(rule, rows)
    return _explain_unmatched_ends(rule, rows)


def _explain_conflicts(rule: NodeRule, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Explain rows that contradict their key's node. DETAIL has the property and its value."""
    detail_lines = pl.col(DETAIL).str.splitn("\n", 2).struct
    rows = rows.with_columns(detail_lines[0].alias(_PROPERTY), detail_lines[1].alias(DETAIL))
    for (column,), conflicts in rows.group_by(_PROPERTY, maintain_order=True):
        existing_value = display_values(conflicts[DETAIL])
        is_text = column in conflicts and conflicts[column].dtype == pl.String
        if not is_text:
            # DETAIL is always text, so the value has been given quotes that it should not have.
            existing_value = existing_value.str.slice(1).str.head(-1)
        name = name_of(column)
        key = _display_key(conflicts, rule.key)
        message = "the key " + key + f" already has the {name} " + existing_value
        if column in conflicts:
            message = message + ", not " + display_values(conflicts[column])
        reason = row_error(f"its key already has another {name}", message)
        yield conflicts.select(ROW, reason.alias(REASON))


def _explain_unmatched_ends(rule: RelationshipRule, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Explain rows with an end that matches no single node. DETAIL is "start" or "end"."""
    for (code, side), unmatched in rows.group_by(REJECT_REASON, DETAIL, maintain_order=True):
        spec = rule.entry.start if side == "start" else rule.entry.end
        end = rule.start if side == "start" else rule.end
        problem = _END_PROBLEMS[code].format(spec.label or "node")
        if end.lookup_columns and code == RejectReason.SEVERAL_NODES:
            names = ", ".join(map(name_of, end.lookup_columns))
            problem = f"is the {names} of several {spec.label} nodes"
        message = f"its {side} " + _display_key(unmatched, _end_columns(rule, side)) + f" {problem}"
        yield unmatched.select(ROW, row_error(f"its {side} {problem}", message).alias(REASON))


def rows_as_json(rows: pl.DataFrame, count: int) -> pl.Series:
    """Return each row as a JSON object. `count` is needed since a frame may have no columns."""
    if not rows.width:
        return pl.repeat("{}", count, eager=True)
    records = rows.to_struct().struct.rename_fields([name_of(column) for column in rows.columns])
    return pl.select(as_json(pl.lit(records), records.dtype)).to_series()


def sample_node_keys(schema: GraphSchema, jobs: list[BatchJob], end: EndRule) -> str:
    """List the first few values that an end could match in the input, or none if it has none."""
    labels = schema.labels_of(end.target)
    for job in jobs:
        for rule in job.rules:
            if not isinstance(rule, NodeRule):
                continue
            if isinstance(rule.name, str) and rule.name not in labels:
                continue
            for label, nodes in _reapply_rule(schema, job, rule).items():
                columns = list(end.lookup_columns or rule.key)
                if label not in labels or not set(columns) <= set(nodes.columns):
                    continue
                if len(findable := nodes.drop_nulls(columns)):
                    return _list_first_keys(findable, columns)
    return ""


def sample_end_keys(
    schema: GraphSchema, jobs: list[BatchJob], rule: RelationshipRule, side: str
) -> str:
    """List the first few keys that a rule's rows have on one side, "start" or "end"."""
    for job in jobs:
        if job.source.name == rule.entry.source:
            for relationships in _reapply_rule(schema, job, rule).values():
                return _list_first_keys(relationships, _end_columns(rule, side))
    return ""


def _reapply_rule(schema: GraphSchema, job: BatchJob, rule: Rule) -> dict[str, pl.DataFrame]:
    """Read a batch again, and return the rows that a rule makes of it, by label or type."""
    rows = TypedRows.read(job.batch, job.columns, used_columns([rule]))
    return apply_rule(schema, rule, rows).tables


def _list_first_keys(rows: pl.DataFrame, columns: list[str]) -> str:
    distinct = rows.select(columns).unique(maintain_order=True).head(_MAX_SAMPLE_KEYS)
    return ", ".join(_display_key(distinct, columns))


def _end_columns(rule: RelationshipRule, side: str) -> list[str]:
    if side == "start":
        return key_columns(START_KEY, len(rule.start.key_values))
    return key_columns(END_KEY, len(rule.end.key_values))


def _display_key(rows: pl.DataFrame, columns: list[str]) -> pl.Series:
    """Format each row's key for a message, in brackets if it has several values."""
    values = display_rows(rows[column] for column in columns)
    return values if len(columns) == 1 else "(" + values + ")"
