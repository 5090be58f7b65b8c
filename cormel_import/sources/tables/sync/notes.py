"""Write the notes on properties that a sync removes from a whole label, or gives a new type."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from cormel_import.engine.keyed.ownership import OwnedLabel
from cormel_import.formats.column_names import is_typed_column, name_of
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.values import neo4j_type
from cormel_import.neo4j.bolt.stored_schema import EMPTY_LIST, JSON_LIST, LabelOrType, StoredGraph
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.sync.earlier_names import owners_of
from cormel_import.sources.tables.transform.append_types import describe_type
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import Rule


class TypeChange(NamedTuple):
    """Represents a property that reads as another type today. Types have the importer's names."""

    owner: LabelOrType
    column: str
    stored_type: str
    new_type: str

    @property
    def note(self) -> str:
        """Return what the user is told about it."""
        return (
            f"{self.owner.name}.{name_of(self.column)} is stored as "
            f"{describe_type(self.stored_type)}, and becomes {describe_type(self.new_type)}, the "
            "type of today's values. To hold the column to one type, give the source `types`."
        )


def describe_removals(labels: Mapping[str, OwnedLabel], stored: StoredGraph) -> Iterator[str]:
    """Yield a note for each stored property whose column is gone."""
    for name, label in labels.items():
        for column in label.dropped_columns:
            if stored.types_of(LabelOrType(name, is_label=True), column):
                yield f"{name}.{name_of(column)} is removed: today's tables have no such column."


def find_type_changes(
    schema: GraphSchema,
    rule: Rule,
    names: NamesByRule,
    table: ScannedTable,
    stored: StoredGraph,
) -> Iterator[TypeChange]:
    """Yield each of a rule's single values whose type differs from the stored one."""
    for owner in owners_of(rule, names):
        definition = schema.labels[owner.name] if owner.is_label else schema.types[owner.name]
        for column, stored_types in stored.sampled_types(owner).items():
            if column not in rule.properties or is_typed_column(column):
                continue
            dtype = definition.dtypes[column]
            is_empty = rule.properties[column].dtype(table.columns) == pl.Null
            if is_empty or dtype in (pl.List, pl.Binary) or JSON_LIST in stored_types:
                continue
            earlier = stored_types - {EMPTY_LIST}
            if earlier and neo4j_type(dtype) not in earlier:
                yield TypeChange(owner, column, min(earlier), neo4j_type(dtype))
