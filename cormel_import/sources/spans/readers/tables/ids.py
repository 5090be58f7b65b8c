"""Read the ids in a span table's cells.

An id that is not hex, or is too long, is replaced by its digest.
"""

import hashlib
import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.sources.spans.readers.otlp_columns import read_plain_ids, write_ids
from cormel_import.sources.spans.readers.otlp_json import SPAN_ID_DIGITS
from cormel_import.sources.spans.readers.tables.cells import (
    as_text,
    cells_as_texts,
    may_be_rounded,
    strip_zero_fraction,
)
from cormel_import.sources.spans.values.columns import Pairs, Values, map_distinct
from cormel_import.sources.spans.values.tree import INTEGER, NULL, TEXT

# What tables have in place of a root's parent, in lower case.
_NO_PARENT = {
    *("", "root", "null", "none", "nan", "-1", "\\n", "(null)"),
    *("-", "na", "n/a", "#n/a", "<na>", "nil", "undefined"),
}
_UUID_LENGTH = 36
_HEX = re.compile("[0-9a-fA-F]+")
# Without a point or a sign, as in `12e4`, the text is hex.
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]+")


class _Id(NamedTuple):
    value: bytes
    # The cell, if the id is its digest.
    digested: Any = None


def write_id_column(
    cells: Values, column_name: str, digits: int, is_parent: bool = False
) -> tuple[Int64Array, Pairs]:
    """Write each cell's id, or none for a root's parent. Return digested cells as attributes."""
    tree = cells.tree
    is_integer = cells.kinds == INTEGER
    texts = cells.with_rows(is_integer, cells_as_texts(cells[is_integer]))
    ids, is_plain = read_plain_ids(texts, digits)
    slices = write_ids(tree, ids, digits)
    rows = np.flatnonzero(~is_plain)
    parse = partial(_parse_id, column_name=column_name, digits=digits, is_parent=is_parent)
    others, places = map_distinct(parse, cells[rows])
    slices[rows] = tree.buffer.add([other.value for other in others])[places]
    digested = Values.from_python(tree, [other.digested for other in others])[places]
    return slices, Pairs.named(column_name, digested, digested.kinds > NULL).owned_by(rows)


def check_ids_differ(span_ids: Values, parent_ids: Values) -> None:
    """Raise if an id such as `2.0` has the parent `2`, since both are read as 2."""
    has_fraction = span_ids.texts().str.ends_with(".0").to_numpy()
    rows = np.flatnonzero(has_fraction | ~np.isin(span_ids.kinds, (TEXT, INTEGER)))
    for span_id, parent_id in zip(
        span_ids[rows].to_list(), parent_ids[rows].to_list(), strict=True
    ):
        if str(span_id) == f"{parent_id}.0":
            raise ValueError(
                f"its id {span_id} and its parent {strip_zero_fraction(parent_id)} are the same "
                "number. Put a letter before such ids"
            )


def _parse_id(cell: Any, column_name: str, digits: int, is_parent: bool) -> _Id:
    if isinstance(cell, bytes) and 2 * len(cell) in (SPAN_ID_DIGITS, digits):
        return _Id(cell.rjust(digits // 2, b"\0"))
    cell = strip_zero_fraction(cell)
    text = as_text(cell).strip()
    if is_parent and text.lower() in _NO_PARENT:
        return _Id(b"")
    text = text.rstrip("\0")
    if not text:
        raise ValueError(f"its {column_name} is empty")
    without_dashes = text.replace("-", "") if len(text) == _UUID_LENGTH else text
    if len(without_dashes) <= digits and _HEX.fullmatch(without_dashes):
        return _Id(bytes.fromhex(without_dashes.zfill(digits)))
    if _SCIENTIFIC.fullmatch(text) or may_be_rounded(cell):
        raise ValueError(
            f"its {column_name} is {text:.50}: a spreadsheet has rounded the ids, or a program "
            "that took them for floating-point numbers. Export the table again, with ids as text"
        )
    return _Id(hashlib.sha256(text.encode()).digest()[: digits // 2], cell)
