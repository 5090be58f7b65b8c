"""Stop a sync before its first write if its changes would break a uniqueness constraint.

The server works out the constrained values that each changed element will have, since some of them,
and the constraint's label, may be a user's. Those values are held in memory, as text.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import ID, LABELS
from cormel_import.neo4j.bolt.cypher_text import literal, quote_name
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change
from cormel_import.neo4j.bolt.keyed.comparisons import new_labels
from cormel_import.neo4j.bolt.keyed.conditions import match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import values_by_name
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
from cormel_import.neo4j.bolt.keyed.sync.planner import SyncPlanner
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, find_unique_constraints

_CREATIONS = (Change.CREATE_NODES, Change.CREATE_RELATIONSHIPS)
_OVERWRITES = (Change.OVERWRITE_NODES, Change.OVERWRITE_RELATIONSHIPS)
# Stands for the id of an element that is not stored.
_NO_ID = -1
# For a changed element: its id, its future values, and the id of the one that has those now.
_PLANNED_VALUES = pl.Schema({"id": pl.Int64, "values": pl.String, "holder": pl.Int64})


def check_unique_values(planner: SyncPlanner) -> None:
    """Raise if two nodes or relationships would have a value that only one may have."""
    for owner, properties in find_unique_constraints(planner.session):
        clashes = _ConstraintCheck(planner, owner, properties).find_clashes()
        if len(clashes):
            noun = "nodes" if owner.is_label else "relationships"
            raise CormelError(
                f"Several {owner.name} {noun} would have the {clashes[0]}, which a uniqueness "
                "constraint forbids. Nothing was written. Correct the rows, or drop the constraint."
            )


@dataclass(frozen=True)
class _ConstraintCheck:
    """Checks a plan against the constraint on some properties of one label or type."""

    planner: SyncPlanner
    owner: LabelOrType
    properties: list[str]

    def find_clashes(self) -> pl.Series:
        """Describe the planned values that occur twice, or that a stored element has and keeps."""
        changes = list(self._relevant_changes())
        tables = [
            self._read_planned_values(change, name, table)
            for change, name in changes
            for table in self.planner.changes.tables(change, name)
        ]
        if not tables:
            return pl.Series(dtype=pl.String)
        removed = self._read_ids(self._removals())
        overwritten = self._read_ids([pair for pair in changes if pair[0] in _OVERWRITES])
        planned = pl.concat(tables).filter(~pl.col("id").is_in(removed.implode()))
        holder = pl.col("holder")
        gives_up_values = holder.is_in(pl.concat([removed, overwritten]).implode())
        is_taken = (holder != _NO_ID) & (holder != pl.col("id")) & ~gives_up_values
        return planned.filter(pl.col("values").is_duplicated() | is_taken)["values"]

    def _relevant_changes(self) -> Iterator[tuple[Change, str]]:
        """Yield each kind of change, with its label or type, that could break the constraint."""
        if not self.owner.is_label:
            yield Change.CREATE_RELATIONSHIPS, self.owner.name
            yield Change.OVERWRITE_RELATIONSHIPS, self.owner.name
            return
        for name, label in self.planner.schema.labels.items():
            key = set(map(name_of, label.key))
            if name == self.owner.name and key <= set(self.properties):
                # The plan already gives each key to one node.
                continue
            gives_label = self.owner.name in (name, *self._extra_labels(name))
            if gives_label:
                yield Change.CREATE_NODES, name
            # A stored node may have the constraint's label from a user.
            if gives_label or set(self.properties) & (self._owned_properties(name) - key):
                yield Change.OVERWRITE_NODES, name
                yield Change.FILL_NODES, name

    def _removals(self) -> list[tuple[Change, str]]:
        """Return the changes after which the constraint no longer applies to an element."""
        if not self.owner.is_label:
            return [(Change.DELETE_RELATIONSHIPS, self.owner.name)]
        labels = self.planner.changes.names(Change.DELETE_NODES)
        deletions = [(Change.DELETE_NODES, label) for label in labels]
        return [*deletions, (Change.REMOVE_LABEL, self.owner.name)]

    def _read_ids(self, changes: list[tuple[Change, str]]) -> pl.Series:
        column = NODE_ID if self.owner.is_label else RELATIONSHIP_ID
        ids = [table[column] for pair in changes for table in self.planner.changes.tables(*pair)]
        return pl.concat([pl.Series(dtype=pl.Int64), *ids])

    def _read_planned_values(self, change: Change, name: str, table: pl.DataFrame) -> pl.DataFrame:
        """Return `_PLANNED_VALUES` for those of the changed elements that the constraint binds."""
        columns = [
            column
            for column in table.columns
            if column in (ID, NODE_ID, RELATIONSHIP_ID, LABELS)
            or name_of(column) in self.properties
        ]
        if not columns:
            return _PLANNED_VALUES.to_frame()
        conversions = self.planner.conversions(name) if change == Change.CREATE_NODES else {}
        rows = RowParameters.from_frame(table.select(columns), conversions)
        variables = {prop: f"value{number}" for number, prop in enumerate(self.properties)}
        values = (
            f"{self._future_value(change, name, rows, prop)} AS {variable}"
            for prop, variable in variables.items()
        )
        is_new = change in _CREATIONS
        has_values = (f"{variable} IS NOT NULL" for variable in variables.values())
        holds_values = (f"x.{quote_name(prop)} = {value}" for prop, value in variables.items())
        cypher = (
            f"{'' if is_new else match_by_id(rows)} "
            f"WITH {_NO_ID if is_new else 'id(x)'} AS id, {', '.join(values)}, "
            f"{self._will_have_label(change, name, rows)} AS has_label "
            f"WHERE has_label AND {' AND '.join(has_values)} "
            f"OPTIONAL MATCH {self.owner.pattern} WHERE {' AND '.join(holds_values)}"
        )
        texts = (f"{literal(prop)} + ' ' + {_as_text(value)}" for prop, value in variables.items())
        results = {
            "id": ("id", pl.Int64),
            "values": (" + ' and ' + ".join(texts), pl.String),
            "holder": (f"coalesce(id(x), {_NO_ID})", pl.Int64),
        }
        return self.planner.runner.read(rows, cypher, results)

    def _future_value(self, change: Change, name: str, rows: RowParameters, prop: str) -> str:
        """Return the Cypher for the value that a property has after the change."""
        given = values_by_name(rows.expressions).get(prop, "null")
        if change in _CREATIONS or (change in _OVERWRITES and prop in self._owned_properties(name)):
            return given
        return f"coalesce({given}, x.{quote_name(prop)})"

    def _will_have_label(self, change: Change, name: str, rows: RowParameters) -> str:
        """Return a test that an element has the constraint's label, or type, after the change."""
        label = self.owner.name
        if name == label:
            return "true"
        is_given = f"{literal(label)} IN {new_labels(rows)}"
        if change in _CREATIONS or (change in _OVERWRITES and label in self._extra_labels(name)):
            return is_given
        return f"({is_given} OR x:{quote_name(label)})"

    def _owned_properties(self, name: str) -> set[str]:
        if not self.owner.is_label:
            return set(map(name_of, self.planner.schema.types[name].dtypes))
        owned = self.planner.ownership.labels.get(name)
        return set(map(name_of, owned.dtypes)) if owned else set()

    def _extra_labels(self, label: str) -> tuple[str, ...]:
        owned = self.planner.ownership.labels.get(label)
        return owned.extra_labels if owned else ()


def _as_text(value: str) -> str:
    """Return the Cypher that writes a value for a message, with quotes if it is text."""
    items = f"reduce(text = '[', item IN toStringList([] + {value}) | text + ' ' + item) + ' ]'"
    return (
        f'CASE WHEN {value} IS :: STRING THEN "\'" + {value} + "\'" '
        f"ELSE coalesce(toStringOrNull({value}), {items}) END"
    )
