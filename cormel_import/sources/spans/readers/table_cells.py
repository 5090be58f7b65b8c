"""Read the cells of a span table as text, integers, maps or lists.

A cell may be a typed value, from Parquet or JSON, or the text that a CSV has for one.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, to_python
from cormel_import.formats.otlp.schema import MESSAGES
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.sources.spans.readers.otlp_json import AttributePairs

# pandas turns a column of integers into floats if one of them is missing.
_WHOLE_FLOAT = re.compile(r"(?P<integer>-?[0-9]{1,400})[.,]0+")
# A string in single quotes, whose content is captured, or one in double quotes.
_QUOTED_STRING = re.compile(r"'((?:[^'\\]|\\.)*+)'|\"(?:[^\"\\]|\\.)*+\"", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "0": "\0"}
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


def attribute_pairs(cell: Any) -> AttributePairs:
    """Return the names and values in a map. Nested objects give dotted names, as `http.route`."""
    value = parse_collection(cell) or {}
    if isinstance(value, dict):
        return list(_flatten(value, ""))
    return [(entry["key"], _unwrap_otlp_value(entry["value"])) for entry in value]


def parse_collection(cell: Any) -> Any:
    """Return the map or list that a cell holds."""
    if isinstance(cell, bytes):
        cell = cell.decode()
    return _parse_collection_text(cell) if isinstance(cell, str) and cell else cell


def _flatten(attributes: JsonObject, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in attributes.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _unwrap_otlp_value(value: Any) -> Any:
    """Unwrap a value in OTLP's form, such as `{"stringValue": "a"}`."""
    if not (isinstance(value, dict) and value and value.keys() <= _OTLP_VALUE_TYPES):
        return value
    return to_python({name: item for name, item in value.items() if item is not None})


def _build_object(pairs: AttributePairs) -> JsonObject:
    """Build a JSON object without losing a name that is both a value and an object.

    ClickHouse's JSON type writes `db` twice for the attributes `db` and `db.name`.
    """
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    members = {}
    for name, value in pairs:
        if name in members and isinstance(members[name], dict):
            members.update(_flatten(members.pop(name), f"{name}."))
        if name in members and isinstance(value, dict):
            members.update(_flatten(value, f"{name}."))
        else:
            members[name] = value
    return members


JSON_DECODER = json.JSONDecoder(object_pairs_hook=_build_object)


@lru_cache(maxsize=1024)
def _parse_collection_text(text: str) -> Any:
    """Parse JSON, or the like with single quotes that ClickHouse and pandas write in a CSV."""
    try:
        has_single_quotes = re.match(r"[\[\]{}, ]*'", text)
        json_text = _QUOTED_STRING.sub(_as_json_string, text) if has_single_quotes else text
        return JSON_DECODER.decode(json_text)
    except (ValueError, RecursionError):
        raise ValueError(f"it has {text!r:.50} where a map or a list should be") from None


def _as_json_string(quoted: re.Match[str]) -> str:
    content = quoted[1]
    if content is None:
        return quoted[0]
    return json.dumps(re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), content))
