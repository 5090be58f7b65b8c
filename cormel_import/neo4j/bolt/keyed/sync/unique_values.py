"""Stop a sync before its first write if its changes would break a uniqueness constraint.

The constrained values of the created and updated rows are held in memory.
"""

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.values import as_display_text
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, find_unique_constraints

# The changes that give values, and those after which an element has none of its former ones.
_GIVING_NODES = (Change.CREATE_NODES, Change.OVERWRITE_NODES, Change.FILL_NODES)
_FREEING_NODES = (Change.DELETE_NODES, Change.REMOVE_LABEL, Change.OVERWRITE_NODES)
_GIVING_RELATIONSHIPS = (Change.CREATE_RELATIONSHIPS, Change.OVERWRITE_RELATIONSHIPS)
_FREEING_RELATIONSHIPS = (Change.DELETE_RELATIONSHIPS, Change.OVERWRITE_RELATIONSHIPS)
_HOLDER = ":holder"


def check_unique_values(planner: SyncPlanner) -> None:
    """Raise if two nodes or relationships would have a value that only one may have."""
    for owner, names in find_unique_constraints(planner.session):
        columns = list(map(column_for, names))
        if owner.is_label:
            label = planner.schema.labels.get(owner.name)
            # The plan already gives each key to one node.
            if label is None or set(label.key) <= set(columns):
                continue
        elif owner.name not in planner.schema.types:
            continue
        clashes = _find_clashes(planner, owner, columns)
        if len(clashes):
            values = " and ".join(
                f"{name_of(column.name)} {as_display_text(column)[0]!r}" for column in clashes
            )
            noun = "nodes" if owner.is_label else "relationships"
            raise CormelError(
                f"Several {owner.name} {noun} would have the {values}, which a uniqueness "
                "constraint forbids. Nothing was written. Correct the rows, or drop the constraint."
            )


def _find_clashes(planner: SyncPlanner, owner: LabelOrType, columns: list[str]) -> pl.DataFrame:
    """Return planned values that occur twice, or that a stored element has and keeps."""
    id_column = NODE_ID if owner.is_label else RELATIONSHIP_ID
    giving = _GIVING_NODES if owner.is_label else _GIVING_RELATIONSHIPS
    freeing = _FREEING_NODES if owner.is_label else _FREEING_RELATIONSHIPS
    given = _read_changes(planner, owner, giving, [id_column, *columns])
    if not set(columns) <= set(given.columns):
        return pl.DataFrame()
    given = given.drop_nulls(columns)
    values = given.select(columns)
    if values.is_duplicated().any():
        return values.filter(values.is_duplicated())
    rows = RowParameters.from_frame(values)
    tests = (f"{stored_value(column)} = {value}" for column, value in rows.expressions.items())
    cypher = f"MATCH {owner.pattern} WHERE {' AND '.join(tests)}"
    found = planner.runner.collect(rows, cypher, {_HOLDER: ("id(x)", pl.Int64)})
    freed = _read_changes(planner, owner, freeing, [id_column])[id_column]
    is_another = found[_HOLDER].ne_missing(given[id_column][found[ROW_NUMBER]])
    clashing = found.filter(is_another & ~found[_HOLDER].is_in(freed.implode()))
    return values[clashing[ROW_NUMBER]]


def _read_changes(
    planner: SyncPlanner, owner: LabelOrType, changes: tuple[Change, ...], columns: list[str]
) -> pl.DataFrame:
    """Return those of the columns that some changes have. The first is an id, and always there."""
    tables = [pl.DataFrame(schema={columns[0]: pl.Int64})]
    for change in changes:
        for table in planner.changes.tables(change, owner.name):
            tables.append(table.select(column for column in columns if column in table))
    return pl.concat(tables, how="diagonal")
