"""Write the mapping that loads a graph's exported files again."""

import json
from collections.abc import Sequence
from typing import Any

import yaml

from cormel_import.graph.indexes import DeclaredIndex
from cormel_import.graph.schema import NO_LABEL
from cormel_import.sources.tables.export.tables import (
    END_ID,
    FURTHER_LABELS,
    NODE_ID,
    START_ID,
    ExportedColumn,
    ExportedTable,
)
from cormel_import.sources.tables.mapping.document import one_or_list

_HEADING = "# Written by `cormel-import tables export`. `tables load` makes the graph from it.\n"
_LINE_WIDTH = 100


def mapping_text(
    nodes: Sequence[ExportedTable],
    relationships: Sequence[ExportedTable],
    indexes: Sequence[DeclaredIndex],
) -> str:
    """Return the mapping as YAML."""
    sections = {
        "version": 1,
        # With `min_rows`, a file that has lost rows stops the load.
        "sources": {
            table.file.stem: {"path": table.file.name, "min_rows": table.rows}
            for table in (*nodes, *relationships)
        },
        "nodes": list(map(_node_entry, nodes)),
        "relationships": list(map(_relationship_entry, relationships)),
        "indexes": list(map(_index_entry, indexes)),
    }
    filled = {name: section for name, section in sections.items() if section}
    return _HEADING + yaml.safe_dump(
        filled, sort_keys=False, default_flow_style=None, width=_LINE_WIDTH
    )


def _node_entry(table: ExportedTable) -> dict[str, Any]:
    entry: dict[str, Any] = {} if table.owner == NO_LABEL else {"label": table.owner}
    if FURTHER_LABELS in table.structure:
        entry["labels"] = {"from": table.structure[FURTHER_LABELS]}
    return entry | {
        "from": table.file.stem,
        "id": table.structure[NODE_ID],
        "properties": _properties(table),
    }


def _relationship_entry(table: ExportedTable) -> dict[str, Any]:
    return {
        "type": table.owner,
        "from": table.file.stem,
        "start": table.structure[START_ID],
        "end": table.structure[END_ID],
        "properties": _properties(table),
    }


def _properties(table: ExportedTable) -> list[str] | dict[str, Any]:
    """Return a list of columns if that says all, and otherwise a map from names to values."""
    values = {
        name: _value(columns[0]) if len(columns) == 1 else list(map(_value, columns))
        for name, columns in table.properties.items()
    }
    return list(values) if all(name == value for name, value in values.items()) else values


def _value(column: ExportedColumn) -> str | dict[str, str]:
    return {"type": column.text_of, "value": column.name} if column.text_of else column.name


def _index_entry(index: DeclaredIndex) -> dict[str, Any]:
    entry = {
        "name": index.name,
        "type" if index.on_relationships else "label": one_or_list(index.owners),
        index.kind: one_or_list(index.properties),
    }
    if index.settings:
        entry["settings"] = json.dumps(dict(sorted(index.settings.items())))
    return entry
