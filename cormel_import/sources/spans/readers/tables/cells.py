"""Read the cells of a span table as text, integers, maps or lists.

A cell may be a typed value, from Parquet or JSON, or the text that a CSV has for one.
"""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.objects import to_python
from cormel_import.formats.otlp.schema import MESSAGES
from cormel_import.formats.otlp.wire import SIZE_MASK, Int64Array
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.sources.spans.readers.otlp_columns import checked_texts
from cormel_import.sources.spans.values.columns import Mask, Pairs, Values
from cormel_import.sources.spans.values.loading import InvalidCellError, load_cells, load_series
from cormel_import.sources.spans.values.tree import BYTES, INTEGER, LIST, NULL, OBJECT, TEXT

# pandas turns a column of integers into floats if one of them is missing.
_WHOLE_FLOAT = re.compile(r"(?P<integer>-?[0-9]{1,400})[.,]0+")
_OTLP_VALUE_TYPES = {field.name for field in MESSAGES["Value"].values()}


def as_text(cell: Any) -> str:
    """Return a cell as text, which is empty for null."""
    if cell is None:
        return ""
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def strip_zero_fraction(cell: Any) -> Any:
    """Return `101.0` as `101`. Any other value, or one too large to be exact, stays as it is."""
    if isinstance(cell, bytes):
        return cell
    match = _WHOLE_FLOAT.fullmatch(as_text(cell).strip())
    return match["integer"] if match and not may_be_rounded(cell) else cell


def may_be_rounded(cell: Any) -> bool:
    """Return True for a whole number that was a float, and is too large for one to hold exactly."""
    if isinstance(cell, Decimal):
        return False
    match = _WHOLE_FLOAT.fullmatch(str(cell).strip())
    return match is not None and abs(int(match["integer"])) >= EXACT_AS_FLOAT


def cells_as_texts(cells: Values) -> Values:
    """Return what `as_text` gives for each cell."""
    is_integer = cells.kinds == INTEGER
    if is_integer.any():
        digits = pl.Series(cells.payloads[is_integer]).cast(pl.String)
        cells = cells.with_rows(is_integer, load_series(cells.tree, digits))
    return cells.as_texts(as_text)


def has_value(cells: Values) -> Mask:
    """Return whether each cell is neither null nor empty text."""
    is_empty_text = (cells.kinds == TEXT) & (cells.payloads & SIZE_MASK == 0)
    is_filled: Mask = (cells.kinds > NULL) & ~is_empty_text
    return is_filled


def parse_collections(cells: Values) -> Values:
    """Return the map or list that each cell holds, whether as such or as text."""
    is_text = (cells.kinds == TEXT) | (cells.kinds == BYTES)
    rows = np.flatnonzero(is_text & (cells.payloads & SIZE_MASK > 0))
    if not len(rows):
        return cells
    texts = cells_as_texts(cells[rows])
    try:
        return cells.with_rows(rows, load_cells(texts))
    except InvalidCellError as error:
        text = texts.texts()[error.row]
        raise ValueError(f"it has {text!r:.50} where a map or a list should be") from None


def list_items(cells: Values) -> tuple[Int64Array, Values]:
    """Return the row and the value of each item in a column of lists."""
    return parse_collections(cells).items()


def attribute_pairs(cells: Values) -> Pairs:
    """Return the names and values in maps. Nested objects give dotted names, as `http.route`.

    A map may also be a list of entries, each with a `key` and a `value`.
    """
    maps = parse_collections(cells)
    is_list = maps.kinds == LIST
    members = maps[~is_list].members().with_objects_expanded()
    members = members[members.values.kinds > NULL]
    if not is_list.any():
        return members
    owners, entries = maps[is_list].items()
    keys, values = entries.fields("key", "value")
    names = checked_texts(keys.required("key"), "KeyValue", "key")
    is_object = values.required("value").kinds == OBJECT
    values = values.with_rows(is_object, values[is_object].mapped(_unwrap_otlp_value))
    listed = Pairs(np.flatnonzero(is_list)[owners], names, values)
    return Pairs.concat([members.owned_by(np.flatnonzero(~is_list)), listed])


def _unwrap_otlp_value(value: dict[str, Any]) -> Any:
    """Unwrap a value in OTLP's form, such as `{"stringValue": "a"}`."""
    if not (value and value.keys() <= _OTLP_VALUE_TYPES):
        return value
    return to_python({name: item for name, item in value.items() if item is not None})
