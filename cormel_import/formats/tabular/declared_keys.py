"""Represent the keys that a database, or the header of a file, declares for a table."""

from dataclasses import dataclass, field
from typing import NamedTuple


class DeclaredForeignKey(NamedTuple):
    """Holds a foreign key. `target_columns` is empty if it refers to the target's primary key."""

    columns: list[str]
    target: str
    target_columns: list[str]


@dataclass(frozen=True)
class DeclaredKeys:
    """Holds the primary key and the foreign keys that are declared for a table."""

    primary_key: list[str] = field(default_factory=list)
    foreign_keys: list[DeclaredForeignKey] = field(default_factory=list)
