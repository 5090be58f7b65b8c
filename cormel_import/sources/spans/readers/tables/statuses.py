"""Read whether a span failed from a table's cell: a word, a code, a flag or an HTTP status."""

import re
from typing import Any

import numpy as np

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.schema import ERROR, OK
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.sources.spans.readers.otlp_json import status_number
from cormel_import.sources.spans.readers.tables.cells import as_text, strip_zero_fraction
from cormel_import.sources.spans.values.columns import Mask, Pairs, Values, distinct, map_to_array
from cormel_import.sources.spans.values.tree import OBJECT

_UNSET = 0
# The words for a status, other than OTLP's own.
_STATUS_BY_WORD = {
    **dict.fromkeys(("failed", "failure", "ko", "2"), ERROR),
    **dict.fromkeys(("success", "1"), OK),
    "0": _UNSET,
}
_BOOLEAN_BY_WORD = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
# The name of a column of flags says what true means, as in `is_error` or `success`.
_FLAG_COLUMN = re.compile("(?P<failure>err|fail)|succe|ok$")
_HTTP_STATUS = re.compile("[1-5][0-9][0-9]")


def read_statuses(
    cells: Values, messages: Values, column_name: str
) -> tuple[Int64Array, Values, Pairs]:
    """Return OTLP's codes, the messages, and each HTTP status as an attribute."""
    rows = np.flatnonzero(cells.kinds == OBJECT)
    if len(rows):
        objects = cells[rows]
        needs_message = ~messages[rows].is_truthy()
        messages = messages.with_rows(rows[needs_message], objects[needs_message].field("message"))
        cells = cells.with_rows(rows, objects.mapped(_code_of_status_object))
    first_rows, places = distinct(cells)
    distinct_cells = cells[first_rows].to_list()
    codes = np.array([_parse_status(cell, column_name) for cell in distinct_cells], np.int64)[
        places
    ]
    is_http = np.array(list(map(_is_http_status, distinct_cells)), np.bool_)[places]
    return codes, messages, Pairs.named(column_name, cells, is_http)


def says_failed(cells: Values, column_name: str) -> Mask:
    """Return whether each cell that is kept as an attribute plainly says that its span failed."""

    def is_failure(cell: Any) -> bool:
        word = _as_word(cell)
        return bool(_read_flag(column_name, word)) or status_number(word) == ERROR

    return map_to_array(is_failure, np.bool_, cells)


def _is_http_status(cell: Any) -> bool:
    return bool(_HTTP_STATUS.fullmatch(_as_word(cell)))


def _parse_status(cell: Any, column_name: str) -> int:
    word = _as_word(cell)
    if not word:
        return _UNSET
    has_failed = _read_flag(column_name, word)
    if has_failed is not None:
        return ERROR if has_failed else _UNSET
    if _is_http_status(cell):
        return ERROR if word.startswith("5") else _UNSET
    code = status_number(word)
    if code is not None:
        return code
    if word in ("true", "false"):
        raise ValueError(
            f"its {column_name} is {cell!r}, which may mean failed or succeeded. Rename the column "
            "to is_error, or to success with --column status=success"
        )
    if word not in _STATUS_BY_WORD:
        raise ValueError(
            f"its {column_name} is {cell!r:.50}, and not error, ok, unset or an HTTP status"
        )
    return _STATUS_BY_WORD[word]


def _code_of_status_object(status: JsonObject) -> Any:
    """Return the code of a status that is an object, as in OTLP."""
    if not status.keys() <= {"code", "status_code", "message"}:
        raise ValueError(f"its status is {status!r:.50}, and not a code with a message")
    return status.get("code", status.get("status_code"))


def _as_word(cell: Any) -> str:
    return as_text(strip_zero_fraction(cell)).strip().lower()


def _read_flag(column_name: str, word: str) -> bool | None:
    """Return whether a flag means failure, or None if the column or the word is not a flag."""
    match = _FLAG_COLUMN.search(column_name.lower())
    if not match or word not in _BOOLEAN_BY_WORD:
        return None
    true_means_failure = bool(match["failure"])
    return _BOOLEAN_BY_WORD[word] == true_means_failure
