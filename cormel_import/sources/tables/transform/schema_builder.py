"""Collect what several rules say about one label or relationship type."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.flattening import common_type
from cormel_import.graph.schema import StoredLabel
from cormel_import.sources.tables.transform.vectors import VectorRule


@dataclass
class SchemaBuilder:
    """Holds the key and the property types of one label or relationship type, as known so far."""

    key: list[str] = field(default_factory=list)
    # The rules that make it: all node rules, or all relationship rules.
    rules: list[Any] = field(default_factory=list)
    dtypes: dict[str, Any] = field(default_factory=dict)
    # What the database has of this label, if a relationship's end can refer to it.
    stored: StoredLabel | None = None
    # The properties, other than the key, by which ends find its nodes.
    lookups: list[tuple[str, ...]] = field(default_factory=list)
    # What its vector indexes require.
    vectors: list[VectorRule] = field(default_factory=list)

    def add_property(self, name: str, dtype: Any) -> None:
        """Add a property, or widen its type so that it holds values of `dtype` too."""
        previous = self.dtypes.get(name, pl.Null)
        both = (previous, dtype)
        # A struct here is a point or a time with an offset, which has only text in common with
        # any other type.
        if pl.Struct in both and pl.Null not in both and previous != dtype:
            self.dtypes[name] = pl.String
        else:
            self.dtypes[name] = common_type(previous, dtype)

    def dtype(self, name: str) -> Any:
        """Return a property's type. One that never has a value is text."""
        dtype = self.dtypes.get(name, pl.Null)
        if dtype == pl.List(pl.Null):
            return pl.List(pl.String)
        return pl.String if dtype == pl.Null else dtype

    def has_text_key(self, name: str) -> bool:
        """Return True if the database, or else a node rule, has this key property as text."""
        if self.stored:
            return name in self.stored.text_columns
        return bool(self.rules) and self.dtype(name) == pl.String

    def has_floats(self, name: str) -> bool:
        """Return True if the database or a node rule has this property as floats."""
        if self.stored and name in self.stored.float_columns:
            return True
        return bool(self.dtype(name).is_float())

    def describe_key(self) -> str:
        """Return the names of the key's properties, for a message."""
        return ", ".join(map(name_of, self.key))
