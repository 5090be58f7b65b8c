"""Translate many rows of a log table, or JSON objects, into OTLP's protobuf, column by column.

The lines of one JSON file seldom have the same members. So each row takes, for each field, its
filled cell with the likeliest name. All its other cells become attributes.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cormel_import.formats.otlp.schema import LOG_NESTING
from cormel_import.formats.otlp.wire import Int64Array, RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn, write_messages
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.logs.columns import USUAL_NAMES
from cormel_import.sources.spans.logs.severities import name_numeric_level, parse_severity_number
from cormel_import.sources.spans.logs.times import is_unset_time, read_log_times, with_dates
from cormel_import.sources.spans.readers.otlp_columns import (
    read_numbers,
    write_attributes,
    write_traces,
    write_values,
)
from cormel_import.sources.spans.readers.otlp_json import SPAN_ID_DIGITS, TRACE_ID_DIGITS
from cormel_import.sources.spans.readers.tables.cells import (
    attribute_pairs,
    cells_as_texts,
    has_value,
)
from cormel_import.sources.spans.readers.tables.ids import write_id_column
from cormel_import.sources.spans.readers.tables.rows import write_origins
from cormel_import.sources.spans.values.columns import Mask, Pairs, Values, map_to_array
from cormel_import.sources.spans.values.tree import LIST, OBJECT

# The columns that hold a map of the line's attributes or of its resource's, and the body's.
_OTHER_COLUMN, _ATTRIBUTE_MAP, _RESOURCE_MAP, _BODY = range(4)
_ROLE_BY_NAME = {
    "attributes": _ATTRIBUTE_MAP,
    "logattributes": _ATTRIBUTE_MAP,
    "scopeattributes": _ATTRIBUTE_MAP,
    "resource": _RESOURCE_MAP,
    "resourceattributes": _RESOURCE_MAP,
    "body": _BODY,
}
# A name's *rank* is its place among the usual names of all fields, so a field's ranks are adjacent.
_RANKED_NAMES = [(field, name) for field, names in USUAL_NAMES.items() for name in names]
_RANK_BY_NAME = {name: rank for rank, (_, name) in enumerate(_RANKED_NAMES)}
_FIELD_BY_RANK = np.array([list(USUAL_NAMES).index(field) for field, _ in _RANKED_NAMES] + [-1])
# An attribute in a map is only taken for these fields, and only if no column gives them.
_FIELDS_IN_MAPS = [list(USUAL_NAMES).index(field) for field in ("traceId", "spanId")]
_MAP_AS_TEXT = r"^\s*\{\s*(?:['\"]|\}\s*$)"

_Cells = defaultdict[str, Values]


class LogConverter:
    """Converts rows of logs, and remembers whether any had a member for a trace id."""

    def __init__(self) -> None:
        self.has_trace_ids = False

    def convert(self, rows: Values) -> Int64Array:
        """Write one message for rows that are objects. Raise if a row cannot be used."""
        tree = rows.tree
        columns, map_entries, resources = _flatten(rows)
        cells, attributes = self._find_fields(columns, map_entries, len(rows))
        cells["resource"] = resources
        has_trace = cells["traceId"].is_truthy()
        severity_numbers = read_numbers(cells["severityNumber"], parse_severity_number)
        fields: list[FieldColumn] = [
            (
                "timeUnixNano",
                read_log_times(with_dates(cells["time"], cells["date"]), "time", has_trace),
            ),
            (
                "observedTimeUnixNano",
                read_log_times(cells["observedTime"], "observed time", has_trace),
            ),
            ("severityNumber", np.maximum(severity_numbers, 0)),
            ("severityText", cells["severity"].mapped(name_numeric_level).payloads),
            ("body", RepeatedField(np.arange(len(rows)), write_values(cells["body"]))),
            ("attributes", write_attributes(attributes)),
            ("traceId", _write_ids(cells["traceId"], "trace id", TRACE_ID_DIGITS)),
            ("spanId", _write_ids(cells["spanId"], "span id", SPAN_ID_DIGITS)),
            ("eventName", cells_as_texts(cells["eventName"]).payloads),
        ]
        records = write_messages(tree.buffer, "LogRecord", len(rows), fields)
        origins = write_origins(cells, Values.absent(tree, len(rows)))
        messages = np.zeros(len(rows), np.int64)
        return write_traces(tree, records, origins, messages, 1, LOG_NESTING)

    def _find_fields(self, columns: Pairs, map_entries: Pairs, count: int) -> tuple[_Cells, Pairs]:
        """Return each field's cell in `count` rows, and the cells that are left as attributes."""
        pairs = Pairs.concat([columns, map_entries])
        ranks = map_to_array(_rank_of, np.int64, pairs.names)
        fields = _FIELD_BY_RANK[ranks]
        is_entry = np.arange(len(pairs)) >= len(columns)
        fields[is_entry & ~np.isin(fields, _FIELDS_IN_MAPS)] = -1
        is_attribute = has_value(pairs.values)
        cells: _Cells = defaultdict(lambda: Values.absent(pairs.values.tree, count))
        for number, field in enumerate(USUAL_NAMES):
            is_candidate = fields == number
            if field == "traceId":
                self.has_trace_ids |= bool(is_candidate.any())
            if field != "body":
                is_candidate &= pairs.values.kinds < LIST
            candidates = np.flatnonzero(is_candidate & is_attribute)
            if field == "time":
                candidates = candidates[~is_unset_time(pairs.values[candidates])]
            candidates = candidates[np.argsort(ranks[candidates], kind="stable")]
            owners, firsts = np.unique(pairs.owners[candidates], return_index=True)
            cells[field] = cells[field].with_rows(owners, pairs.values[candidates[firsts]])
            is_attribute[candidates[firsts]] = False
        return cells, pairs[is_attribute]


def _rank_of(name: str) -> int:
    return _RANK_BY_NAME.get(simplify_name(name), -1)


def _role_of(name: str) -> int:
    return _ROLE_BY_NAME.get(simplify_name(name), _OTHER_COLUMN)


def _flatten(rows: Values) -> tuple[Pairs, Pairs, Values]:
    """Return the cells under dotted names, the entries of attribute maps, and the resources."""
    cells = rows.members()
    roles = map_to_array(_role_of, np.int64, cells.names)
    is_map = (roles == _ATTRIBUTE_MAP) | (roles == _RESOURCE_MAP)
    is_map[is_map] = _holds_map(cells.values[is_map])
    maps = cells[is_map & (roles == _ATTRIBUTE_MAP)]
    resource_cells = cells[is_map & (roles == _RESOURCE_MAP)]
    resources = Values.absent(rows.tree, len(rows))
    return (
        cells[~is_map].with_objects_expanded(roles[~is_map] != _BODY),
        attribute_pairs(maps.values).owned_by(maps.owners),
        resources.with_rows(resource_cells.owners, resource_cells.values),
    )


def _holds_map(cells: Values) -> Mask:
    """Return whether each cell is an object, the text of one, or a list of keys with values."""
    is_map: Mask = (cells.kinds == OBJECT) | cells.texts().str.contains(_MAP_AS_TEXT).to_numpy()
    owners, items = cells.only(LIST).items()
    is_map[owners[has_value(items.only(OBJECT).field("key"))]] = True
    return is_map


def _write_ids(cells: Values, name: str, digits: int) -> Int64Array:
    """Write each cell's id, which may start with `0x`. A word such as `null` gives none."""
    has_prefix = cells.texts().str.starts_with("0x").to_numpy()
    # This moves a slice's start past the prefix, and shortens it by as much.
    without_prefix = cells.payloads + has_prefix * ((2 << 32) - 2)
    return write_id_column(replace(cells, payloads=without_prefix), name, digits, True)[0]
