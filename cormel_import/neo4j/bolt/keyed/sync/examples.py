"""Describe a few of a sync's planned changes, as Cypher would write their nodes."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import END, ID, START
from cormel_import.graph.values import as_display_text
from cormel_import.neo4j.bolt.cypher_text import literal, quote_if_needed, quote_name
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change
from cormel_import.neo4j.bolt.keyed.comparisons import (
    identity_tests,
    missing_labels,
    surplus_labels,
)
from cormel_import.neo4j.bolt.keyed.conditions import match_by_id
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, STATE, NodeState
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.results.tables_sync import ChangeExample, ChangeKind

_EXAMPLES_PER_NAME = 2
_EXAMPLES_PER_CHANGE = 10
_MAX_VALUE_CHARACTERS = 40
_MAX_DIFFERENCES = 4
_SHOWN_CHANGES: dict[Change, ChangeKind] = {
    Change.CREATE_NODES: "created",
    Change.CREATE_RELATIONSHIPS: "created",
    Change.OVERWRITE_NODES: "updated",
    Change.OVERWRITE_RELATIONSHIPS: "updated",
    Change.DELETE_NODES: "deleted",
    Change.DELETE_RELATIONSHIPS: "deleted",
}


def find_examples(planner: SyncPlanner) -> list[ChangeExample]:
    """Return the first few changes of each kind, for each of the first few labels and types."""
    return [
        example
        for change in _SHOWN_CHANGES
        for example in islice(_examples_of(planner, change), _EXAMPLES_PER_CHANGE)
    ]


def describe_nodes(planner: SyncPlanner, node_ids: pl.Series) -> list[str]:
    """Describe stored nodes by their label and their key, as `(:Customer {id: 7})`."""
    keys = {name: list(map(name_of, label.key)) for name, label in planner.schema.labels.items()}
    names = sorted({name for key in keys.values() for name in key})
    rows = RowParameters.from_frame(node_ids.to_frame(NODE_ID))
    columns = {
        "labels": ("labels(x)", pl.List(pl.String)),
        "values": (f"[name IN {literal(names)} | {_shown('x[name]')}]", pl.List(pl.String)),
    }
    descriptions = []
    for labels, values in planner.runner.read(rows, match_by_id(rows), columns).rows():
        label = next(filter(keys.__contains__, labels), labels[0] if labels else "")
        by_name = dict(zip(names, values, strict=True))
        descriptions.append(
            _node_text(label, {name: by_name[name] for name in keys.get(label, ())})
        )
    return descriptions


def _examples_of(planner: SyncPlanner, change: Change) -> Iterator[ChangeExample]:
    for name in planner.changes.names(change):
        rows = next(planner.changes.tables(change, name)).head(_EXAMPLES_PER_NAME)
        if change == Change.CREATE_NODES:
            texts = _describe_new_nodes(planner, name, rows)
        elif NODE_ID in rows:
            texts = describe_nodes(planner, rows[NODE_ID])
        else:
            texts = _describe_relationships(planner, name, rows)
        if _SHOWN_CHANGES[change] == "updated":
            edits = zip(texts, _describe_differences(planner, name, rows), strict=False)
            texts = [f"{text} {differences}" for text, differences in edits]
        for text in texts:
            yield ChangeExample(change=_SHOWN_CHANGES[change], name=name, text=text)


def _describe_new_nodes(planner: SyncPlanner, label: str, nodes: pl.DataFrame) -> list[str]:
    shown = {}
    for column in nodes.select(*planner.schema.labels[label].key):
        texts = as_display_text(column).str.head(_MAX_VALUE_CHARACTERS)
        shown[name_of(column.name)] = "'" + texts + "'" if column.dtype == pl.String else texts
    return [
        _node_text(label, {name: texts[i] for name, texts in shown.items()})
        for i in range(len(nodes))
    ]


def _describe_relationships(planner: SyncPlanner, type_name: str, rows: pl.DataFrame) -> list[str]:
    if RELATIONSHIP_ID in rows:
        by_id = RowParameters.from_frame(rows.select(RELATIONSHIP_ID))
        columns = {START: ("id(a)", pl.Int64), END: ("id(b)", pl.Int64)}
        stored_ends = planner.runner.read(by_id, match_by_id(by_id), columns)
        starts, ends = (describe_nodes(planner, node_ids) for node_ids in stored_ends)
    else:
        starts, ends = ([_describe_end(planner, i) for i in rows[side]] for side in (START, END))
    arrow = f"-[:{quote_if_needed(type_name)}]->"
    return [start + arrow + end for start, end in zip(starts, ends, strict=False)]


def _describe_end(planner: SyncPlanner, graph_id: int) -> str:
    """Describe one of the graph's nodes, which is either stored or planned."""
    known = planner.node_ids.look_up(pl.Series([graph_id]))
    if known[STATE].item() != NodeState.UNKNOWN:
        return "".join(describe_nodes(planner, known[NODE_ID]))
    return next(
        text
        for label in planner.changes.names(Change.CREATE_NODES)
        for nodes in planner.changes.tables(Change.CREATE_NODES, label)
        for text in _describe_new_nodes(planner, label, nodes.filter(pl.col(ID) == graph_id))
    )


def _describe_differences(planner: SyncPlanner, name: str, edits: pl.DataFrame) -> list[str]:
    """Say what each edit changes, as `city: 'Cork' -> 'Galway'`."""
    rows = RowParameters.from_frame(edits)
    dtypes: dict[str, Any]
    cases = []
    if NODE_ID in edits:
        owned = planner.ownership.labels[name]
        dtypes = dict(owned.dtypes)
        added = f"[name IN {missing_labels(rows)} | '+' + name]"
        removed = f"[name IN {surplus_labels(rows, owned.extra_labels)} | '-' + name]"
        label_changes = f"{added} + {removed}"
    else:
        dtypes = dict(planner.schema.types[name].dtypes)
        label_changes = "[]"
    tests = identity_tests(rows, dtypes)
    for property_name in dict.fromkeys(map(name_of, dtypes)):
        stored = f"x.{quote_name(property_name)}"
        new, is_identical = tests.get(property_name, ("null", f"{stored} IS NULL"))
        text = f"{literal(f'{property_name}: ')} + {_shown(stored)} + ' -> ' + {_shown(new)}"
        cases.append(f"CASE WHEN NOT {is_identical} THEN {text} END")
    differences = f"[text IN [{', '.join(cases)}] WHERE text IS NOT NULL] + {label_changes}"
    columns = {"differences": (differences, pl.List(pl.String))}
    lists = planner.runner.read(rows, match_by_id(rows), columns).to_series().to_list()
    return [
        ", ".join(texts[:_MAX_DIFFERENCES] + ["..."] * (len(texts) > _MAX_DIFFERENCES))
        for texts in lists
    ]


def _node_text(label: str, key: dict[str, str]) -> str:
    values = ", ".join(f"{quote_if_needed(name)}: {text}" for name, text in key.items())
    return f"(:{quote_if_needed(label)} {{{values}}})"


def _shown(value: str) -> str:
    """Return the Cypher that gives a value of any type as short text."""
    text = f"left(toStringOrNull({value}), {_MAX_VALUE_CHARACTERS})"
    return (
        f"CASE WHEN {value} IS NULL THEN 'null' "
        f'WHEN {value} IS :: STRING THEN "\'" + {text} + "\'" '
        f"ELSE coalesce({text}, 'a list') END"
    )
