"""Read the maps and lists in a span table's cells, whether they are values or text."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, to_python
from cormel_import.formats.otlp.schema import MESSAGES
from cormel_import.sources.spans.readers.otlp_json import Pairs

_QUOTED = re.compile(r"'((?:[^'\\]|\\.)*+)'|\"(?:[^\"\\]|\\.)*+\"", re.DOTALL)
_ESCAPES = dict(zip("nrtbf0", "\n\r\t\b\f\0", strict=True))
_OTLP_VALUE_TYPES = {field.name for field in MESSAGES["Value"].values()}


def attribute_pairs(cell: Any) -> Pairs:
    """Return the names and values in a map. Nested objects give dotted names, as `http.route`."""
    value = parse_cell(cell) or {}
    if isinstance(value, dict):
        return list(_flattened(value, ""))
    return [(entry["key"], _without_otlp_type(entry["value"])) for entry in value]


def parse_cell(cell: Any) -> Any:
    """Return the map or list that a cell holds."""
    if isinstance(cell, bytes):
        cell = cell.decode()
    return _parse_text(cell) if isinstance(cell, str) and cell else cell


def _flattened(attributes: JsonObject, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in attributes.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _without_otlp_type(value: Any) -> Any:
    """Unwrap a value in OTLP's form, such as `{"stringValue": "a"}`."""
    if not (isinstance(value, dict) and value and value.keys() <= _OTLP_VALUE_TYPES):
        return value
    return to_python({name: item for name, item in value.items() if item is not None})


def _keeping_repeated_names(pairs: Pairs) -> JsonObject:
    """Build an object without losing a name that is both a value and an object.

    ClickHouse's JSON type writes `db` twice for the attributes `db` and `db.name`.
    """
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    members = {}
    for name, value in pairs:
        if name in members and isinstance(members[name], dict):
            members.update(_flattened(members.pop(name), f"{name}."))
        if name in members and isinstance(value, dict):
            members.update(_flattened(value, f"{name}."))
        else:
            members[name] = value
    return members


JSON_DECODER = json.JSONDecoder(object_pairs_hook=_keeping_repeated_names)


@lru_cache(maxsize=1024)
def _parse_text(text: str) -> Any:
    """Parse JSON, or the like with single quotes that ClickHouse and pandas write in a CSV."""

    def as_json(quoted: re.Match[str]) -> str:
        if quoted[1] is None:
            return quoted[0]
        unescaped = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), quoted[1])
        return json.dumps(unescaped)

    try:
        has_single_quotes = re.match(r"[\[\]{}, ]*'", text)
        return JSON_DECODER.decode(_QUOTED.sub(as_json, text) if has_single_quotes else text)
    except (ValueError, RecursionError):
        raise ValueError(f"it has {text!r:.50} where a map or a list should be") from None
