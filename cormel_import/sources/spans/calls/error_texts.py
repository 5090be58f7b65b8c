"""Describe the error of a failed span. `database/call_expressions.py` does the same in Cypher."""

import polars as pl

from cormel_import.formats.column_names import name_of

STATUS_MESSAGE = "statusMessage"
# If a failed span has no status message, these attributes describe its error. The first have a
# code, and are listed with the words that go before it.
CODE_ATTRIBUTES = {
    "http.response.status_code": "HTTP",
    "http.status_code": "HTTP",
    "rpc.grpc.status_code": "gRPC status",
    "rpc.response.status_code": "RPC status",
    "db.response.status_code": "database status",
}
TYPE_ATTRIBUTES = ("error.type", "exception.type", "error.kind")
MESSAGE_ATTRIBUTES = ("error.message", "exception.message", "error.msg")
ERROR_ATTRIBUTES = (STATUS_MESSAGE, *CODE_ATTRIBUTES, *TYPE_ATTRIBUTES, *MESSAGE_ATTRIBUTES)
# These values say nothing.
EMPTY_VALUES = ["", "_OTHER"]
# The text of an error of which nothing is known.
UNDESCRIBED_ERROR = "error"
# A text whose only number is a code at its end, such as `HTTP 404`.
ENDS_IN_CODE = "[^0-9]* [0-9]{1,3}"


def error_text(spans: pl.DataFrame) -> pl.Expr:
    """Return a span's status message, or else what its attributes say of the error."""
    code = pl.coalesce(
        pl.format("{} {}", pl.lit(words), first_value(spans, attribute))
        for attribute, words in CODE_ATTRIBUTES.items()
    )
    error_type = first_value(spans, *TYPE_ATTRIBUTES)
    # The conventions repeat the code as the error's type.
    is_code = error_type.eq_missing(first_value(spans, *CODE_ATTRIBUTES))
    description = pl.concat_str(
        pl.when(~is_code).then(error_type),
        first_value(spans, *MESSAGE_ATTRIBUTES),
        code,
        separator=", ",
        ignore_nulls=True,
    )
    return pl.coalesce(
        first_value(spans, STATUS_MESSAGE), description.replace("", None), pl.lit(UNDESCRIBED_ERROR)
    )


def error_start(text: pl.Expr) -> pl.Expr:
    """Return the words of an error's text before the first that has a digit, but keep a code."""
    start = text.str.replace(r"(?s)(^| )[^ ]*[0-9].*", "")
    return pl.when(text.str.contains(f"^{ENDS_IN_CODE}$")).then(text).otherwise(start)


def first_value(rows: pl.DataFrame, *attributes: str) -> pl.Expr:
    """Return, as text, the first of these attributes in which a row has a text or an integer."""
    values = (
        pl.col(column).cast(pl.String).replace(EMPTY_VALUES, None)
        for attribute in attributes
        for column, dtype in rows.schema.items()
        if name_of(column) == attribute and dtype in (pl.String, pl.Int64)
    )
    return pl.coalesce(*values, pl.lit(None, pl.String))
