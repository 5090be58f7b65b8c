"""Find which column of a table holds which field of a span.

A column is recognised by its usual name, unless the user names it with `--column FIELD=COLUMN`.
Names are compared *simplified*: in lower case, and without punctuation.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cormel_import.errors import CormelError
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.events.detection import has_event_columns

NANOSECONDS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# A log record has a trace id and a span id too, but none of these.
SPAN_ONLY_NAMES = {"operationname", "parentspanid", "localendpoint", "kind", "spankind"}

# Each field's usual names, separated by spaces, with the likeliest first.
_USUAL_NAME_LISTS = {
    "traceId": "traceid tracetraceid",
    "spanId": "spanid tracespanid",
    "parentSpanId": "parentspanid parentid traceparentid",
    "service": "servicename service",
    "name": "spanname operationname name",
    "kind": "spankind kind",
    "start": "starttimeunixnano starttime spanstarttimestampnanos timestamp start",
    "end": "endtimeunixnano endtime spanendtimestampnanos endtimestamp timestampend end",
    "duration": "durationns durationnano durationinnanos durationus durationms duration",
    "status": "statuscode status otelstatuscode spanstatuscode spanstatus tracestatus failed "
    "iserror haserror",
    "statusMessage": "statusmessage otelstatusdescription spanstatusmessage tracestatusdescription",
    "attributes": "spanattributes attributes attributesstring",
    "resource": "resourceattributes resource resourcesstring",
}
_USUAL_NAMES = {field: names.split() for field, names in _USUAL_NAME_LISTS.items()}
_OFTEN_EMPTY_FIELDS = ("parentSpanId", "kind", "status", "statusMessage", "attributes")
_TIME_FIELDS = ("start", "end", "duration")
_UNIT_BY_NAME_ENDING = {"nano": "ns", "nanos": "ns", "ns": "ns", "us": "us", "ms": "ms"}
_CLICKHOUSE_NAMES = {"timestamp", "spanname", "servicename", "duration"}
_MAX_LISTED_COLUMNS = 30


class Column(NamedTuple):
    """Represents a column's name and, for a time or a duration, its unit if that is known."""

    name: str
    unit: str | None = None


# The column for each field of a span.
ColumnMapping = dict[str, Column]


def parse_column_mapping(options: Sequence[str]) -> ColumnMapping:
    """Parse the values of `--column`, each of which is `FIELD=COLUMN` or `FIELD=COLUMN:UNIT`."""
    field_by_simple_name = {simplify_name(field): field for field in _USUAL_NAMES}
    mapping: ColumnMapping = {}
    for option in options:
        field_text, _, column_text = (part.strip() for part in option.partition("="))
        field = field_by_simple_name.get(simplify_name(field_text))
        if field is None or not column_text:
            fields = ", ".join(_USUAL_NAMES)
            raise CormelError(
                f"--column {option} is not FIELD=COLUMN, with a field among {fields}."
            )
        if field in mapping:
            raise CormelError(f"--column names the column of {field} twice.")
        name, _, unit = column_text.rpartition(":")
        has_unit = field in _TIME_FIELDS and name and unit.lower() in NANOSECONDS_PER_UNIT
        mapping[field] = Column(name, unit.lower()) if has_unit else Column(column_text)
    return mapping


def span_fields_in(names: set[str]) -> set[str]:
    """Return the fields of a span that have a usual name among these simplified names."""
    return {field for field, usual in _USUAL_NAMES.items() if not names.isdisjoint(usual)}


def is_span_table(header: Iterable[str]) -> bool:
    """Return True if the columns include a trace id and a span id, and are not those of events."""
    names = set(map(simplify_name, header))
    return {"traceId", "spanId"} <= span_fields_in(names) and not has_event_columns(names)


def is_clickhouse_table(header: Iterable[str]) -> bool:
    """Return True if the columns are those of ClickHouse's `otel_traces`."""
    return set(map(simplify_name, header)) >= _CLICKHOUSE_NAMES


def other_status_columns(unused_columns: Iterable[str]) -> list[str]:
    """Return the columns that may say that a span failed, beside the one read as its status."""
    names = {*_USUAL_NAMES["status"], "error", "success", "succeeded"}
    return [column for column in unused_columns if simplify_name(column) in names]


def missing_time_fields(columns: ColumnMapping) -> list[str]:
    """Return `start`, `duration` or both, if no column gives them. Most analyses need them."""
    missing = [] if "start" in columns else ["start"]
    return missing if columns.keys() & {"end", "duration"} else [*missing, "duration"]


def find_columns(
    header: Sequence[str], user_mapping: ColumnMapping, is_json: bool
) -> ColumnMapping:
    """Return the column of each field that the table has.

    A row of JSON may omit a field that has no value, such as the parent of a root. If a required
    column is missing, raise ValueError with a phrase that follows the file's name.
    """
    # Of two columns with the same simplified name, the first wins.
    column_by_simple_name = {simplify_name(column): column for column in reversed(header)}
    listed_columns = ", ".join(header[:_MAX_LISTED_COLUMNS])
    columns: ColumnMapping = {}
    for field, (name, unit) in user_mapping.items():
        if name in header:
            columns[field] = Column(name, unit)
        elif simplify_name(name) in column_by_simple_name:
            columns[field] = Column(column_by_simple_name[simplify_name(name)], unit)
        elif not (is_json and field in _OFTEN_EMPTY_FIELDS):
            raise ValueError(f"has no column {name}. It has {listed_columns}")
    named_by_user = {column.name for column in columns.values()}
    for field, usual_names in _USUAL_NAMES.items():
        for usual_name in usual_names:
            candidate = column_by_simple_name.get(usual_name)
            if candidate is not None and candidate not in named_by_user:
                columns.setdefault(field, Column(candidate))

    mentions_parent = any("parent" in name for name in column_by_simple_name)
    is_root_span = is_json and columns.keys() & {"end", "duration"} and not mentions_parent
    required = ["traceId", "spanId"] if is_root_span else ["traceId", "spanId", "parentSpanId"]
    missing = [field for field in required if field not in columns]
    if missing:
        raise ValueError(
            f"has no column that we know for {', '.join(missing)}. Name it, as in --column "
            f"{missing[0]}=COLUMN. The table has {listed_columns}"
        )
    uses_end = "end" in columns and "duration" not in user_mapping
    duration = columns.get("duration")
    if duration and not duration.unit and not uses_end:
        columns["duration"] = Column(duration.name, _infer_duration_unit(duration.name, header))
    return columns


def _infer_duration_unit(column: str, header: Sequence[str]) -> str:
    for ending, unit in _UNIT_BY_NAME_ENDING.items():
        if column.lower().endswith(ending):
            return unit
    if is_clickhouse_table(header):
        return "ns"
    raise ValueError(
        f"does not say in what unit its {column} is. Pass --column "
        f"duration={column}:UNIT, with s, ms, us or ns"
    )
