"""A label or a type while the schema is being worked out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.flattening import common_type
from cormel_import.graph.schema import StoredLabel


@dataclass
class Outline:
    """A label or a type, as far as the entries so far have told."""

    key: list[str] = field(default_factory=list)
    rules: list[Any] = field(default_factory=list)
    dtypes: dict[str, Any] = field(default_factory=dict)
    stored: StoredLabel | None = None

    def has_text(self, key: str) -> bool:
        return (
            key in self.stored.texts
            if self.stored
            else bool(self.rules) and self.dtype(key) == pl.String
        )

    def add(self, name: str, dtype: Any) -> None:
        known = self.dtypes.get(name, pl.Null)
        # Our structs stand for single values, so two kinds of them have only text in common.
        differ = pl.Struct in (known, dtype) and pl.Null not in (known, dtype) and known != dtype
        self.dtypes[name] = pl.String if differ else common_type(known, dtype)

    def dtype(self, name: str) -> Any:
        """What never has a value is text."""
        dtype = self.dtypes.get(name, pl.Null)
        if dtype == pl.List(pl.Null):
            return pl.List(pl.String)
        return pl.String if dtype == pl.Null else dtype


def listed(columns: Iterable[str]) -> str:
    return ", ".join(map(name_of, columns))
