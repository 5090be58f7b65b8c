"""Look up what a log line's attributes say about it, under the names that libraries give them.

The functions take a frame with a column for each attribute and type. Names are compared
*simplified*: in lower case, and without punctuation.
"""

from collections.abc import Sequence

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.delimited import simplify_name

EXCEPTION_TYPE_ATTRIBUTE = "exception.type"
EXCEPTION_MESSAGE_ATTRIBUTE = "exception.message"

_TYPE_NAMES = ("exceptiontype", "errortype", "errtype", "exctype", "exceptionexceptionclass")
_MESSAGE_NAMES = ("exceptionmessage", "errormessage", "errmessage", "exceptionexceptionmessage")
_STACK_TRACE_NAMES = (
    "exceptionstacktrace",
    "errorstacktrace",
    "stacktrace",
    "excinfo",
    "exception",
)
EXCEPTION_NAMES = frozenset({*_TYPE_NAMES, *_MESSAGE_NAMES, *_STACK_TRACE_NAMES})
# The line of a stack trace that names the exception. Unlike the frames, it is not indented.
_EXCEPTION_LINE = r"(?m)^([\w.$]*(?:Error|Exception)\w*|(?:\w+\.)+[A-Z][\w$]*)(?:: ([^\r\n]*))?\r?$"


def first_text(attributes: pl.DataFrame, names: Sequence[str]) -> pl.Expr:
    """Return each line's first value under these simplified names as text, or null."""
    texts = [
        pl.col(column).cast(pl.String).replace("", None)
        for name in names
        for column, dtype in attributes.schema.items()
        if simplify_name(name_of(column)) == name and dtype in (pl.String, pl.Int64)
    ]
    return pl.coalesce(*texts, pl.lit(None, pl.String))


def exception_columns(attributes: pl.DataFrame) -> list[pl.Expr]:
    """Return the type and the message of each line's exception, or else of its stack trace."""
    stack_trace = first_text(attributes, _STACK_TRACE_NAMES)
    stated_type = first_text(attributes, _TYPE_NAMES)
    stated_message = first_text(attributes, _MESSAGE_NAMES)
    exception_type = pl.coalesce(stated_type, stack_trace.str.extract(_EXCEPTION_LINE, 1))
    message = pl.coalesce(stated_message, stack_trace.str.extract(_EXCEPTION_LINE, 2))
    return [
        exception_type.alias(EXCEPTION_TYPE_ATTRIBUTE),
        message.alias(EXCEPTION_MESSAGE_ATTRIBUTE),
    ]
