"""Define the Twitter graph's schema. Each property takes its most recently retrieved value."""

from typing import Any

import polars as pl

from cormel_import.graph.schema import (
    VALUE,
    WHEN,
    GraphSchema,
    Label,
    MergeRule,
    Property,
    RelationshipType,
)

ACCOUNT = "Account"
TWEET = "Tweet"
# The key property of both labels. It is text, because Twitter's ids overflow a double.
TWITTER_ID = "id"

_TIMESTAMP = pl.Datetime("us", "UTC")
PROPERTY_TYPES: dict[str, dict[str, Any]] = {
    ACCOUNT: {
        "username": pl.String,
        "name": pl.String,
        "protected": pl.Boolean,
        "createdAt": _TIMESTAMP,
        "followers": pl.Int64,
        "following": pl.Int64,
    },
    TWEET: {"text": pl.String, "createdAt": _TIMESTAMP},
}
_INDEXES = {ACCOUNT: ("username",), TWEET: ("createdAt",)}
_RELATIONSHIP_ENDS = {
    "FOLLOWS": (ACCOUNT, ACCOUNT),
    "POSTED": (ACCOUNT, TWEET),
    "MENTIONS": (TWEET, ACCOUNT),
    "REPLIES_TO": (TWEET, TWEET),
    "RETWEETS": (TWEET, TWEET),
    "QUOTES": (TWEET, TWEET),
}


def time_column(name: str) -> str:
    """Return the column that says when a property's value was retrieved, in microseconds."""
    return f"{name}RetrievedAt"


def twitter_schema(with_time_columns: bool = False) -> GraphSchema:
    """Return the schema. An append also needs the time columns, which it removes before writing."""
    labels = {}
    for label, dtypes in PROPERTY_TYPES.items():
        if with_time_columns:
            dtypes = dtypes | {time_column(name): pl.Int64 for name in dtypes}
        properties = {
            name: Property(pl.Struct({WHEN: _TIMESTAMP, VALUE: dtype}), MergeRule.NEWEST)
            for name, dtype in dtypes.items()
        }
        labels[label] = Label(properties, indexes=_INDEXES[label], key={TWITTER_ID: pl.String})
    types = {name: RelationshipType((ends,)) for name, ends in _RELATIONSHIP_ENDS.items()}
    return GraphSchema(labels, types)


SCHEMA = twitter_schema()
