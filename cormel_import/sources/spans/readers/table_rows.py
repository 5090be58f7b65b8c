"""Translate the rows of a span table into OTLP's JSON.

A column that holds no known field of a span becomes an attribute. So does a cell that cannot be
kept in its field, such as an id that is not hex.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, SPAN_KINDS
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.readers.otlp_json import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    AttributePairs,
    kind_number,
    resource_spans,
    time_fields,
)
from cormel_import.sources.spans.readers.table_cells import (
    as_text,
    attribute_pairs,
    may_be_rounded,
    parse_collection,
    strip_zero_fraction,
)
from cormel_import.sources.spans.readers.table_columns import (
    Column,
    ColumnMapping,
    find_columns,
    is_clickhouse_table,
    missing_time_fields,
    other_status_columns,
)
from cormel_import.sources.spans.readers.table_statuses import (
    code_of_status_object,
    parse_status,
    says_failed,
)
from cormel_import.sources.spans.readers.table_times import DurationParser, parse_time_cell

# What tables have in place of a root's parent, in lower case.
_NO_PARENT = {
    *("", "root", "null", "none", "nan", "-1", "\\n", "(null)"),
    *("-", "na", "n/a", "#n/a", "<na>", "nil", "undefined"),
}
# Data Prepper and GreptimeDB give each attribute a column. The former writes a dot as `@`.
_ATTRIBUTE_COLUMN = re.compile(r"(?P<owner>span|resource)[._]attributes\.(?P<name>.+)")
# ClickHouse's `otel_traces` has a span's events and links as parallel lists in these columns.
_EVENT_FIELDS = ("eventstimestamp", "eventsname", "eventsattributes")
_LINK_FIELDS = ("linkstraceid", "linksspanid", "linkstracestate", "linksattributes")
# The fields that `--column` cannot name: ClickHouse's, and the pod in the Nezha data set.
_EXTRA_FIELDS = {
    "tracestate",
    "scopename",
    "scopeversion",
    "podname",
    *_EVENT_FIELDS,
    *_LINK_FIELDS,
}
# Rows that agree in these fields, and in their resource's attributes, share a resource and a scope.
_ORIGIN_FIELDS = ("resource", "service", "podname", "scopename", "scopeversion")
_EVENT_TIME_COLUMN = Column("time of an event")
# What Kubernetes adds to a service's name to name one of its pods.
_POD_SUFFIX = re.compile(r"(-[a-z0-9]{6,10})?-[a-z0-9]{5}\Z|-[0-9]+\Z")
_UUID_LENGTH = 36
# Without a point or a sign, as in `12e4`, the text is hex.
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]+")
_TIME_WITHOUT_ZONE = re.compile(r"[0-9-]{10} [0-9:.]+")
_NO_ZONE_WARNING = (
    "its times name no zone, and are read as UTC. If the ClickHouse server has another zone, "
    "export again with SETTINGS date_time_output_format = 'iso'"
)

# A row's cells by field. A field that the table lacks gives None.
_Cells = defaultdict[str, Any]


class _SpanGroup(NamedTuple):
    """Holds the spans that share a resource and a scope."""

    resource: AttributePairs
    scope: JsonObject
    spans: list[JsonObject]


class RowConverter:
    """Converts the rows of a table with one header, and holds their spans until `take`.

    It raises ValueError for a header or a row that cannot be used.
    """

    def __init__(self, header: Sequence[str], user_mapping: ColumnMapping, is_json: bool) -> None:
        self._columns = find_columns(header, user_mapping, is_json)
        self._uses_end = "end" in self._columns and "duration" not in user_mapping
        duration_column = self._columns.get("duration")
        self._durations = DurationParser(duration_column) if duration_column else None

        field_columns = {field: column.name for field, column in self._columns.items()}
        other_columns = [name for name in header if name not in field_columns.values()]
        extra_columns = {
            simplify_name(name): name
            for name in other_columns
            if simplify_name(name) in _EXTRA_FIELDS
        }
        self._column_by_field = extra_columns | field_columns
        attribute_columns = [name for name in other_columns if name not in extra_columns.values()]
        self._span_attributes = _attribute_names(attribute_columns, "span")
        self._resource_attributes = _attribute_names(attribute_columns, "resource")
        # If the user names the status column, no other column can fail a span.
        self._other_status_columns = (
            [] if "status" in user_mapping else other_status_columns(attribute_columns)
        )
        # Without another column that the user could name, a missing field is worth no warning.
        self._missing_fields = missing_time_fields(self._columns) if attribute_columns else []
        self._is_clickhouse = is_clickhouse_table(header)
        # ClickHouse writes a time as text in its server's zone, without saying which that is.
        self._has_times_without_zone = False
        self._groups: dict[str, _SpanGroup] = {}

    def add(self, row: JsonObject) -> None:
        """Convert one row, which maps column names to cells."""
        cells: _Cells = defaultdict(
            lambda: None, {field: row[column] for field, column in self._column_by_field.items()}
        )
        attributes = attribute_pairs(cells["attributes"])
        attributes += _read_attributes(row, self._span_attributes)
        start = self._parse_time(cells, "start")
        if self._is_clickhouse and _TIME_WITHOUT_ZONE.fullmatch(as_text(cells["start"])):
            self._has_times_without_zone = True
        parent = strip_zero_fraction(cells["parentSpanId"])
        if as_text(cells["spanId"]) == f"{cells['parentSpanId']}.0":
            raise ValueError(
                f"its id {cells['spanId']} and its parent {parent} are the same number. "
                "Put a letter before such ids"
            )
        times = self._time_fields(cells, start)
        status = self._parse_status(row, cells, attributes)
        span = {
            "traceId": self._parse_id("traceId", cells["traceId"], attributes),
            "spanId": self._parse_id("spanId", cells["spanId"], attributes),
            **times,
            "name": as_text(cells["name"]),
            "kind": self._parse_kind(cells["kind"], attributes),
            "traceState": as_text(cells["tracestate"]),
            "status": status,
            "events": _parse_events(cells),
            "links": _parse_links(cells),
        }
        if as_text(parent).strip().lower() not in _NO_PARENT:
            span["parentSpanId"] = self._parse_id("parentSpanId", parent, [])
        self._find_group(row, cells).spans.append(span | {"attributes": as_attributes(attributes)})

    def take(self) -> list[JsonObject]:
        """Return the `resourceSpans` of the rows since the last call, and forget those rows."""
        groups = self._groups.values()
        self._groups = {}
        return [resource_spans(group.resource, group.spans, group.scope) for group in groups]

    def warnings(self) -> list[str]:
        """Return what the table does not say, in phrases that follow its file's name."""
        warnings = [_NO_ZONE_WARNING] if self._has_times_without_zone else []
        for field in self._missing_fields:
            warnings.append(
                f"no column is read as the spans' {field}. If there is one, pass "
                f"--column {field}=COLUMN"
            )
        return warnings

    def check(self) -> None:
        """Raise ValueError if the rows, taken together, could be read in two ways."""
        if self._durations:
            self._durations.check()

    def _find_group(self, row: JsonObject, cells: _Cells) -> _SpanGroup:
        """Return the group for the row's resource and scope, creating it if it is new."""
        resource_attributes = _read_attributes(row, self._resource_attributes)
        key = repr(([cells[field] for field in _ORIGIN_FIELDS], resource_attributes))
        if key not in self._groups:
            scope = {"name": as_text(cells["scopename"]), "version": as_text(cells["scopeversion"])}
            self._groups[key] = _SpanGroup(_build_resource(cells, resource_attributes), scope, [])
        return self._groups[key]

    def _parse_time(self, cells: _Cells, field: str) -> int | None:
        column = self._columns.get(field)
        return parse_time_cell(as_text(cells[field]), column, field) if column else None

    def _time_fields(self, cells: _Cells, start: int | None) -> JsonObject:
        if self._uses_end:
            return {"startTimeUnixNano": start, "endTimeUnixNano": self._parse_time(cells, "end")}
        duration = self._durations.parse(cells["duration"]) if self._durations else None
        return time_fields(start, duration)

    def _parse_status(
        self, row: JsonObject, cells: _Cells, attributes: AttributePairs
    ) -> JsonObject:
        status = cells["status"]
        message = cells["statusMessage"]
        if isinstance(status, dict):
            message = message or status.get("message")
            status = code_of_status_object(status)
        code = parse_status(status, self._column_by_field.get("status", ""), attributes)
        if any(says_failed(row[column], column) for column in self._other_status_columns):
            code = ERROR
        return {"code": code, "message": as_text(message)}

    def _parse_id(self, field: str, cell: Any, attributes: AttributePairs) -> str:
        """Return an id as hex.

        One that is not hex, or is too long, is replaced by its digest and added to `attributes`.
        """
        digits = TRACE_ID_DIGITS if field == "traceId" else SPAN_ID_DIGITS
        column_name = self._columns[field].name
        if isinstance(cell, bytes) and 2 * len(cell) in (SPAN_ID_DIGITS, digits):
            cell = cell.hex()
        cell = strip_zero_fraction(cell)
        text = as_text(cell).strip().rstrip("\0")
        if not text:
            raise ValueError(f"its {column_name} is empty")
        without_dashes = text.replace("-", "") if len(text) == _UUID_LENGTH else text
        if len(without_dashes) <= digits and re.fullmatch("[0-9a-fA-F]+", without_dashes):
            return without_dashes.zfill(digits)
        if _SCIENTIFIC.fullmatch(text) or may_be_rounded(cell):
            raise ValueError(
                f"its {column_name} is {text:.50}: a spreadsheet has rounded the ids, or a program "
                "that took them for floating-point numbers. Export the table again, "
                "with ids as text"
            )
        attributes.append((column_name, cell))
        return hashlib.sha256(text.encode()).hexdigest()[:digits]

    def _parse_kind(self, cell: Any, attributes: AttributePairs) -> int | None:
        """Return OTLP's number for a kind. An unknown kind is added to `attributes` instead."""
        text = as_text(strip_zero_fraction(cell)).strip()
        if text.isdecimal() and int(text) < len(SPAN_KINDS):
            return int(text)
        kind = kind_number(text)
        if text and kind is None:
            attributes.append((self._columns["kind"].name, cell))
        return kind


def _attribute_names(columns: Sequence[str], owner: str) -> dict[str, str]:
    """Map the columns that hold the attributes of a `span`, or of a `resource`, to their names."""
    names = {}
    for column in columns:
        match = _ATTRIBUTE_COLUMN.fullmatch(column)
        if match is None and owner == "span":
            names[column] = column
        elif match and match["owner"] == owner:
            names[column] = match["name"].replace("@", ".")
    return names


def _read_attributes(row: JsonObject, name_by_column: dict[str, str]) -> AttributePairs:
    return [
        (name, row[column])
        for column, name in name_by_column.items()
        if row[column] not in (None, "")
    ]


def _build_resource(cells: _Cells, column_attributes: AttributePairs) -> AttributePairs:
    """Return the resource's attributes. Without a service, its name is derived from the pod's."""
    resource = parse_collection(cells["resource"])
    if isinstance(resource, dict) and isinstance(resource.get("attributes"), dict | list):
        resource = resource["attributes"]
    attributes = attribute_pairs(resource) + column_attributes
    pod = cells["podname"]
    if pod:
        attributes.append(("k8s.pod.name", pod))
    service = as_text(cells["service"]) or _POD_SUFFIX.sub("", as_text(pod))
    if service and "service.name" not in dict(attributes):
        attributes.insert(0, ("service.name", service))
    return attributes


def _parse_events(cells: _Cells) -> list[JsonObject]:
    return [
        {
            "timeUnixNano": parse_time_cell(as_text(time), _EVENT_TIME_COLUMN, field=""),
            "name": name,
            "attributes": as_attributes(attribute_pairs(attributes)),
        }
        for time, name, attributes in _zip_lists(cells, _EVENT_FIELDS)
    ]


def _parse_links(cells: _Cells) -> list[JsonObject]:
    return [
        {
            "traceId": trace_id,
            "spanId": span_id,
            "traceState": trace_state,
            "attributes": as_attributes(attribute_pairs(attributes)),
        }
        for trace_id, span_id, trace_state, attributes in _zip_lists(cells, _LINK_FIELDS)
    ]


def _zip_lists(cells: _Cells, fields: tuple[str, ...]) -> Iterator[tuple[Any, ...]]:
    """Iterate over the parallel lists in these fields. A shorter one is padded with None."""
    return zip_longest(*(parse_collection(cells[field]) or () for field in fields))
