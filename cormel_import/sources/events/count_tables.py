"""Build the tables that analysts read: `fum`, with a row for each event, and tables of counts."""

from pathlib import Path

import polars as pl

from cormel_import.formats.text.formula_escaping import FORMULA_START
from cormel_import.sources.events.event_table import NAMES_TREE

# Joins an event's errors, or its warnings, in one cell.
MESSAGE_SEPARATOR = " | "
# The fields of an event that `count_tables` reads.
COUNTED_FIELDS = ("Type", "Status", "Code", "SubCode", "Errors", "Warnings")
# The title of each table of counts, by its name.
COUNT_TABLE_TITLES = {
    "by_status": "By type and status",
    "by_code": "By type, status and code",
    "ko_by_error_set": "KO events, by set of errors",
    "ko_by_error": "KO events, by error",
    "ko_by_warning_set": "KO events, by set of warnings",
    "ko_by_warning": "KO events, by warning",
}


def fum_table(events: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each event, with the columns of `fum.csv` and of the SQLite table."""
    # An event from a four-field summary has no prefix, and no other column has its TrxNb.
    rebuilt_prefix = pl.when(NAMES_TREE).then(pl.format(":{}:{}", "DcxId", "TrxNb"))
    return events.select(
        "Type",
        pl.col("Prefix").fill_null(rebuilt_prefix),
        DcxID=pl.col("DcxId").replace("", None),
        TransactionStatus="Status",
        TransactionCode="Code",
        TransactionSubCode="SubCode",
        Errors=_join_messages(pl.col("Errors")),
        Warnings=_join_messages(pl.col("Warnings")),
        extractName="AppEventFile",
    )


def count_tables(events: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Count the events by status, by code and by message, and return each table by its name."""
    failed = events.filter(Status="KO")
    by_code = events.select(
        "Type", TransactionStatus="Status", TransactionCode="Code", TransactionSubCode="SubCode"
    )
    tables = {"by_status": by_code.select("Type", "TransactionStatus"), "by_code": by_code}
    for kind in ("Error", "Warning"):
        messages = pl.col(f"{kind}s").list.unique().list.sort()
        message_lists = failed.select("Type", messages.alias(kind))
        tables[f"ko_by_{kind.lower()}_set"] = failed.select("Type", _join_messages(messages))
        tables[f"ko_by_{kind.lower()}"] = message_lists.explode(kind, empty_as_null=False)
    return {name: _count_equal_rows(rows) for name, rows in tables.items()}


def write_spreadsheet_csv(table: pl.DataFrame, path: Path) -> None:
    """Write a CSV for a spreadsheet, with an apostrophe before text that would run as a formula."""
    table.with_columns(pl.col(pl.String).str.replace(FORMULA_START, "'${1}")).write_csv(path)


def _join_messages(messages: pl.Expr) -> pl.Expr:
    return messages.list.join(MESSAGE_SEPARATOR).replace("", None)


def _count_equal_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each distinct row with its `Count`, by type and then with the commonest first."""
    counts = rows.group_by(rows.columns).len("Count")
    commonest_first = -pl.col("Count").cast(pl.Int64)
    return counts.sort("Type", commonest_first, *rows.columns[1:], nulls_last=True)
