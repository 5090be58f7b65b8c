"""Define what a source tells a sync: which stored data is its own, and which rows it rejected.

A source owns the properties of every relationship type in its schema, between the ends that the
schema lists. It owns only some of the schema's labels, since ends may refer to others' nodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

Side = Literal["start", "end"]

# In a table of rejected relationships, the side whose key is trusted if no stored one has both.
ANCHOR = ":anchor"


@dataclass(frozen=True)
class OwnedLabel:
    """Holds the properties, the key among them, and the extra labels that a source gives nodes."""

    dtypes: Mapping[str, Any]
    extra_labels: tuple[str, ...] = ()
    # If true, only relationships make its nodes, and one that has more than its key is another's.
    is_made_by_ends: bool = False


@dataclass(frozen=True)
class RejectedNodes:
    """Holds what is known of the rejected rows that would have made nodes of some labels."""

    labels: tuple[str, ...]
    # Tables of the keys that could be read.
    keys: list[pl.DataFrame]
    # Tables of the other properties of the rows whose key could not. Each also has the column ROW.
    keyless: list[pl.DataFrame]
    # The words of the source's malformed rows, or None if it has none.
    malformed_words: pl.Series | None
    # Whether a row's text spells its key as the node has it.
    spells_key: bool


@dataclass(frozen=True)
class RejectedRelationships:
    """Holds what is known of the rejected rows that would have made relationships of some types."""

    types: tuple[str, ...]
    # The label, group or lookup that each end names.
    targets: Mapping[Side, str]
    # For a foreign key: the end that is the row's own node.
    own_side: Side | None
    # Tables of the ends' keys, which are null where they could not be read, and of ANCHOR.
    ends: list[pl.DataFrame]
    # These two are as in `RejectedNodes`.
    malformed_words: pl.Series | None
    spells_key: Mapping[Side, bool]


@dataclass(frozen=True)
class Ownership:
    """Holds the labels that a source owns. Building its graph fills in the rejected rows."""

    labels: Mapping[str, OwnedLabel]
    rejected_nodes: list[RejectedNodes] = field(default_factory=list)
    rejected_relationships: list[RejectedRelationships] = field(default_factory=list)


def words_of(texts: pl.Expr) -> pl.Expr:
    """Return each text's runs of ASCII letters and of digits, the latter without leading zeros.

    Quotes, escapes, and missing or surplus separators leave these as they are.
    """
    words = texts.str.extract_all("[0-9]+|[A-Za-z]+")
    return words.list.eval(pl.element().str.strip_chars_start("0"))
