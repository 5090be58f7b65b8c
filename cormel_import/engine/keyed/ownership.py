"""Define what a source tells a sync: which stored data is its own, and which rows it rejected.

A source owns the properties of every relationship type in its schema, between the ends that the
schema lists. It owns only some of the schema's labels, since ends may refer to others' nodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from cormel_import.graph.tables import END_KEY, START_KEY

Side = Literal["start", "end"]
# What the names of each side's key columns start with.
KEY_PREFIXES: dict[Side, str] = {"start": START_KEY, "end": END_KEY}

# In a table of rejected relationships, the side whose key is trusted if no stored one has both.
TRUSTED_END = ":trusted end"


@dataclass(frozen=True)
class OwnedLabel:
    """Holds the properties, the key among them, and the extra labels that a source gives nodes."""

    dtypes: Mapping[str, Any]
    extra_labels: tuple[str, ...] = ()
    # If true, only relationships make its nodes, and one that has more than its key is another's.
    is_made_by_ends: bool = False
    # The properties and extra labels that the files give for the first time, and that stored nodes
    # may have from a user.
    new_columns: tuple[str, ...] = ()
    new_labels: tuple[str, ...] = ()
    # Whether the key has another type today than is stored.
    has_retyped_key: bool = False

    @property
    def dropped_columns(self) -> list[str]:
        """Return the properties that the source gives no more. They have no type."""
        return [column for column, dtype in self.dtypes.items() if dtype == pl.Null]


@dataclass(frozen=True)
class RejectedNodes:
    """Holds what is known of the rejected rows that would have made nodes of some labels."""

    labels: tuple[str, ...]
    # Tables of the keys that could be read.
    keys: list[pl.DataFrame]
    # Tables of the other properties of the rows whose key could not. Each also has the column ROW.
    keyless: list[pl.DataFrame]
    # The words of the source's malformed rows and unreadable keys, or None if it has none.
    malformed_words: pl.Series | None
    # Whether a row's text spells its key as the node has it.
    key_is_verbatim: bool


@dataclass(frozen=True)
class RejectedRelationships:
    """Holds what is known of the rejected rows that would have made relationships of some types."""

    types: tuple[str, ...]
    # The label, group or lookup that each end names.
    targets: Mapping[Side, str]
    # For a foreign key: the end that is the row's own node.
    own_side: Side | None
    # Tables of the ends' keys, which are null where they could not be read, and of TRUSTED_END.
    ends: list[pl.DataFrame]
    # These two are as in `RejectedNodes`.
    malformed_words: pl.Series | None
    key_is_verbatim: Mapping[Side, bool]


@dataclass(frozen=True)
class Ownership:
    """Holds the labels that a source owns. Building its graph fills in the rejected rows."""

    labels: Mapping[str, OwnedLabel]
    # A refusal for each label or type that also has the data of others.
    takeovers: tuple[str, ...] = ()
    rejected_nodes: list[RejectedNodes] = field(default_factory=list)
    rejected_relationships: list[RejectedRelationships] = field(default_factory=list)


def words_of(texts: pl.Expr) -> pl.Expr:
    """Return each text's runs of ASCII letters and of digits, the latter without leading zeros.

    Quotes, JSON's escapes, and surplus separators leave these as they are.
    """
    without_escapes = texts.str.replace_all(r"\\(u[0-9a-fA-F]{4}|[bfnrt])", " ")
    words = without_escapes.str.extract_all("[0-9]+|[A-Za-z]+")
    return words.list.eval(pl.element().str.strip_chars_start("0"))
