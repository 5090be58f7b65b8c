"""The tables that analysts read: one row per event, and counts of events."""

from pathlib import Path

import polars as pl

from cormel_import.formats.text.formula_escaping import FORMULA_START
from cormel_import.sources.events.table import NAMES_TREE

MESSAGE_SEPARATOR = " | "
# The fields of an event that `summaries` counts.
SUMMARISED = ("Type", "Status", "Code", "SubCode", "Errors", "Warnings")
TITLES = {
    "by_status": "By type and status",
    "by_code": "By type, status and code",
    "ko_by_error_set": "KO events, by set of errors",
    "ko_by_error": "KO events, by error",
    "ko_by_warning_set": "KO events, by set of warnings",
    "ko_by_warning": "KO events, by warning",
}


def fum_table(events: pl.DataFrame) -> pl.DataFrame:
    # An event from a four-field summary has no prefix, and no other column has its TrxNb.
    prefix = pl.when(NAMES_TREE).then(pl.format(":{}:{}", "DcxId", "TrxNb"))
    return events.select(
        "Type",
        pl.col("Prefix").fill_null(prefix),
        DcxID=pl.col("DcxId").replace("", None),
        TransactionStatus="Status",
        TransactionCode="Code",
        TransactionSubCode="SubCode",
        Errors=_joined(pl.col("Errors")),
        Warnings=_joined(pl.col("Warnings")),
        extractName="AppEventFile",
    )


def summaries(events: pl.DataFrame) -> dict[str, pl.DataFrame]:
    failed = events.filter(Status="KO")
    by_code = events.select(
        "Type", TransactionStatus="Status", TransactionCode="Code", TransactionSubCode="SubCode"
    )
    tables = {"by_status": by_code.select("Type", "TransactionStatus"), "by_code": by_code}
    for name in ("Error", "Warning"):
        messages = pl.col(f"{name}s").list.unique().list.sort()
        tables[f"ko_by_{name.lower()}_set"] = failed.select("Type", _joined(messages))
        tables[f"ko_by_{name.lower()}"] = failed.select("Type", messages.alias(name)).explode(
            name, empty_as_null=False
        )
    return {name: _counted(rows) for name, rows in tables.items()}


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """A CSV for a spreadsheet: an apostrophe in front keeps text from running as a formula."""
    table.with_columns(pl.col(pl.String).str.replace(FORMULA_START, "'${1}")).write_csv(path)


def _joined(messages: pl.Expr) -> pl.Expr:
    return messages.list.join(MESSAGE_SEPARATOR).replace("", None)


def _counted(rows: pl.DataFrame) -> pl.DataFrame:
    counts = rows.group_by(rows.columns).len("Count")
    return counts.sort("Type", -pl.col("Count").cast(pl.Int64), *rows.columns[1:], nulls_last=True)
