"""Define the mail graph's schema, and the selection of mail that one graph is made from."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import polars as pl

from cormel_import.graph.schema import (
    KEY,
    GraphSchema,
    Label,
    MergeRule,
    Property,
    RelationshipPattern,
    RelationshipType,
)

PERSON = "Person"
EMAILED = RelationshipPattern(PERSON, "EMAILED", PERSON)
REPORTS_TO = RelationshipPattern(PERSON, "REPORTS_TO", PERSON)
# The properties that give a person's place in the directory. `span` counts direct reports.
HIERARCHY_PROPERTIES = {"manager": pl.String, "rank": pl.Int64, "span": pl.Int64}


class SelectionJson(TypedDict):
    """Represents a `MailSelection`, as manifests and load records store it."""

    since: str
    until: str
    undirected: bool
    min_weight: int
    domains: list[str]


@dataclass(frozen=True)
class MailSelection:
    """Says which of the store's mail goes into a graph, and how it is counted."""

    # Both days are included.
    since: date
    until: date
    undirected: bool
    min_weight: int
    # If there are any, only addresses in these domains count.
    domains: list[str]

    def includes(self, address: str) -> bool:
        """Return True if an address is in a selected domain."""
        return not self.domains or address.rpartition("@")[2] in self.domains

    def to_json(self) -> SelectionJson:
        """Return the stored form."""
        return SelectionJson(
            since=str(self.since),
            until=str(self.until),
            undirected=self.undirected,
            min_weight=self.min_weight,
            domains=self.domains,
        )


def mail_schema(directory_columns: Iterable[str]) -> GraphSchema:
    """Return the schema of a graph whose directory has these further columns."""
    # The source gives each value once. The rule matters in an append, where the new value wins.
    dtypes = HIERARCHY_PROPERTIES | dict.fromkeys(directory_columns, pl.String)
    properties = {name: Property(dtype, MergeRule.LAST) for name, dtype in dtypes.items()}
    weight = Property(pl.Int64, MergeRule.LAST)
    derived = {"address": pl.col(KEY), "domain": pl.col(KEY).str.split("@").list.last()}
    between_people = ((PERSON, PERSON),)
    return GraphSchema(
        labels={PERSON: Label(properties, indexes=("address",), derived=derived)},
        types={
            EMAILED.type: RelationshipType(between_people, {"weight": weight}),
            REPORTS_TO.type: RelationshipType(between_people),
        },
    )
