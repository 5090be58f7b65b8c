"""Write the notes on properties that a sync removes from a whole label, or gives a new type."""

from collections.abc import Iterator, Mapping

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


def describe_removals(labels: Mapping[str, OwnedLabel], stored: StoredGraph) -> Iterator[str]:
    """Yield a note for each stored property whose column is gone."""
    for name, label in labels.items():
        for column in label.dropped_columns:
            if stored.types_of(LabelOrType(name, is_label=True), column):
                yield f"{name}.{name_of(column)} is removed: today's tables have no such column."


def describe_type_changes(
    schema: GraphSchema,
    rule: Rule,
    names: NamesByRule,
    table: ScannedTable,
    stored: StoredGraph,
) -> Iterator[str]:
    """Yield a note for each of a rule's single values whose type differs from the stored one."""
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
                yield (
                    f"{owner.name}.{name_of(column)} is stored as {describe_type(min(earlier))}, "
                    f"and today's values read as {describe_type(neo4j_type(dtype))}, which they "
                    "keep. To hold the column to one type, give the source `types`."
                )
