"""Relate the templates of log lines to the statements that write them.

A template is often a place in the code, such as `orders.py:42`. That says little to a reader, and a
release shifts it.
"""

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.tracing.calls import (
    LOG_LINE,
    MESSAGE_SOURCE,
    MESSAGE_TEXT,
    RESOURCE,
    START_TIME,
    TEMPLATE,
    CallTable,
)


def example_lines(table: CallTable) -> dict[str, str]:
    """Return the text of the first log line of each template."""
    return dict(_examples(table).rows())


def comparable_messages(table: CallTable) -> pl.DataFrame:
    """Return the messages that have a template, without those of a statement that has moved.

    Its old template would seem to be missing, and its new one to be a new line. Templates are one
    statement if they have the same file and words, and no process writes both at the same time.
    """
    messages = table.messages.drop_nulls(TEMPLATE)
    statements = _examples(table).select(
        TEMPLATE,
        file=pl.col(TEMPLATE).str.extract(r"^(.*)[:#][0-9]+$"),
        words=without_values(pl.col(MESSAGE_TEXT)),
    )
    statement = ("file", "words")
    alike = statements.drop_nulls("file").filter(pl.len().over(statement) > 1)
    if alike.is_empty():
        return messages
    lines = messages.join(alike, on=TEMPLATE)
    lines = lines.join(table.calls.select(ID, RESOURCE), on=ID, how="left")
    periods = lines.group_by(*statement, RESOURCE, TEMPLATE).agg(
        first=pl.col(START_TIME).min(), last=pl.col(START_TIME).max()
    )
    process = (*statement, RESOURCE)
    overlaps = pl.col("first") < pl.col("last").cum_max().shift().over(process)
    concurrent = periods.sort("first").filter(overlaps)
    moved = alike.join(concurrent, on=statement, how="anti")
    return messages.join(moved, on=TEMPLATE, how="anti", maintain_order="left")


def without_values(text: pl.Expr) -> pl.Expr:
    """Replace each word that has a digit, so that texts which differ only in those are equal."""
    return text.str.replace_all(r"[\w.:-]*\d[\w.:-]*", "0")


def _examples(table: CallTable) -> pl.DataFrame:
    lines = table.messages.filter(pl.col(MESSAGE_SOURCE) == LOG_LINE).drop_nulls(TEMPLATE)
    firsts = lines.group_by(TEMPLATE).agg(pl.col(MESSAGE_TEXT).first())
    return firsts.select(TEMPLATE, pl.col(MESSAGE_TEXT).fill_null(pl.col(TEMPLATE)))
