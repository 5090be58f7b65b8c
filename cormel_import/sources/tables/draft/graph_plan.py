"""Hold all that a draft guesses about the tables, starting with their keys."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cormel_import.formats.column_names import name_of
from cormel_import.sources.tables.draft import importer_headers
from cormel_import.sources.tables.draft.discovery.discovered_tables import DiscoveredTables
from cormel_import.sources.tables.draft.foreign_keys import ForeignKeyGuess, guess_foreign_keys
from cormel_import.sources.tables.draft.importer_headers import (
    ITEM_SEPARATOR,
    LABEL_OR_TYPE_COLUMNS,
)
from cormel_import.sources.tables.draft.key_inference import KeyGuess, guess_key
from cormel_import.sources.tables.draft.labels import LabelChoice
from cormel_import.sources.tables.draft.profiles import TableProfile

# In place of a target table: for an end that may be a node of any table, and for an end of a lone
# edge list, whose nodes have no table at all.
ANY_TABLE = "any table"
NO_TABLE = ""


class JoinEnds(NamedTuple):
    """Holds the two ends of a table whose rows are relationships."""

    start: ForeignKeyGuess
    end: ForeignKeyGuess


@dataclass
class GraphPlan:
    """Holds all that is guessed about the tables. Every dictionary goes by a table's name."""

    profiles: dict[str, TableProfile]
    keys: dict[str, KeyGuess]
    foreign_keys: dict[str, list[ForeignKeyGuess]]
    # What an import folder declares, as `DiscoveredTables` has it.
    declared_names: dict[str, list[str]]
    array_delimiters: dict[str, str]
    # A table is in `joins` if it becomes relationships, and in `labels` if it becomes nodes.
    joins: dict[str, JoinEnds] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # For the node tables that have a column of labels.
    label_choices: dict[str, LabelChoice] = field(default_factory=dict)
    # For the node tables without a key, the name of the column that numbers their rows.
    row_number_columns: dict[str, str] = field(default_factory=dict)
    # Whether nodes have an `id` that includes their header's id space, in place of a key.
    uses_import_ids: bool = False

    def columns(self, table: str) -> list[str]:
        """Return the names of a table's columns, less those that its header says to ignore."""
        names = map(name_of, self.profiles[table].table.columns)
        return [name for name in names if not importer_headers.is_ignored(name)]

    def label_or_type_column(self, table: str) -> str | None:
        """Return the column that gives each row's label or type, if the table has one."""
        return next((name for name in self.columns(table) if name in LABEL_OR_TYPE_COLUMNS), None)

    def array_delimiter(self, table: str) -> str:
        """Return what separates the labels in a cell of a table."""
        return self.array_delimiters.get(table, ITEM_SEPARATOR)

    def id_space(self, table: str) -> str | None:
        """Return the id space that a table's header declares for its nodes, if it declares one."""
        id_field = importer_headers.find_field(self.columns(table), "id")
        return id_field.id_space if id_field else None


def guess_keys(profiles: dict[str, TableProfile], discovered: DiscoveredTables) -> GraphPlan:
    """Start a plan with each table's key and foreign keys."""
    declared = discovered.declared_keys
    keys = {}
    for name, profile in profiles.items():
        other_tables = [other for other in profiles if other != name]
        if key := guess_key(profile, declared.get(name), other_tables):
            keys[name] = key
    foreign_keys = {
        name: guess_foreign_keys(profile, declared.get(name), profiles, keys)
        for name, profile in profiles.items()
    }
    return GraphPlan(
        profiles, keys, foreign_keys, discovered.declared_names, discovered.array_delimiters
    )
