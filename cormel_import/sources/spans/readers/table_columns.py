"""Which column of a table is which field of a span: by the names that we know, or the user's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cormel_import.errors import CormelError
from cormel_import.formats.text.delimited import simplify_name

# In nanoseconds.
UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

# Each field's usual names, the likeliest first, without case or punctuation.
_USUAL = {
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
_OFTEN_EMPTY = ("parentSpanId", "kind", "status", "statusMessage", "attributes")
_TIMES = ("start", "end", "duration")
_UNIT_ENDINGS = {"nano": "ns", "nanos": "ns", "ns": "ns", "us": "us", "ms": "ms"}
# A log record has a trace id and a span id too, but none of these.
ONLY_OF_SPANS = {"operationname", "parentspanid", "localendpoint", "kind", "spankind"}
_OF_CLICKHOUSE = {"timestamp", "spanname", "servicename", "duration"}


class Column(NamedTuple):
    name: str
    unit: str | None = None


# By field.
Naming = dict[str, Column]


def parse_naming(given: Sequence[str]) -> Naming:
    fields, naming = {simplify_name(name): name for name in _USUAL}, Naming()
    for own in given:
        field, _, name = (part.strip() for part in own.partition("="))
        if simplify_name(field) not in fields or not name:
            raise CormelError(
                f"--column {own} is not FIELD=COLUMN, with a field among {', '.join(_USUAL)}."
            )
        field = fields[simplify_name(field)]
        if field in naming:
            raise CormelError(f"--column names the column of {field} twice.")
        bare, _, unit = name.rpartition(":")
        has_unit = field in _TIMES and bare and unit.lower() in UNITS
        naming[field] = Column(bare, unit.lower()) if has_unit else Column(name)
    return naming


def is_span_table(header: Iterable[str]) -> bool:
    """A table of events may have the first two as well."""
    names = set(map(simplify_name, header))
    has_ids = all(names.intersection(_USUAL[field].split()) for field in ("traceId", "spanId"))
    return has_ids and not any("dcxid" in name for name in names)


def is_clickhouse_table(header: Iterable[str]) -> bool:
    """Return True if the columns are those of ClickHouse's `otel_traces`."""
    return set(map(simplify_name, header)) >= _OF_CLICKHOUSE


def other_status_columns(unused: Iterable[str]) -> list[str]:
    """Return the columns that may say that a span failed, beside the one read as its status."""
    names = {*_USUAL["status"].split(), "error", "success", "succeeded"}
    return [name for name in unused if simplify_name(name) in names]


def missing_fields(columns: Naming) -> list[str]:
    """Return the fields that no column gives, and without which most questions have no answer."""
    missing = [] if "start" in columns else ["start"]
    return missing if columns.keys() & {"end", "duration"} else [*missing, "duration"]


def find_columns(header: Sequence[str], given: Naming, is_json: bool) -> Naming:
    """Raises ValueError, with words that continue a sentence about the table.

    A row of JSON may leave out what it has no value for, such as the parent of a root.
    """
    names = {simplify_name(name): name for name in reversed(header)}
    found = Naming()
    for field, (name, unit) in given.items():
        if name in header or simplify_name(name) in names:
            found[field] = Column(name if name in header else names[simplify_name(name)], unit)
        elif not (is_json and field in _OFTEN_EMPTY):
            raise ValueError(f"has no column {name}. It has {', '.join(header[:30])}")
    taken = {column.name for column in found.values()}
    for field, usual in _USUAL.items():
        for name in (names[own] for own in usual.split() if own in names):
            if name not in taken:
                found.setdefault(field, Column(name))
    is_root = is_json and found.keys() & {"end", "duration"} and "parent" not in " ".join(names)
    needed = ["traceId", "spanId"] if is_root else ["traceId", "spanId", "parentSpanId"]
    if missing := [field for field in needed if field not in found]:
        raise ValueError(
            f"has no column that we know for {', '.join(missing)}. Name it, as in --column "
            f"{missing[0]}=COLUMN. The table has {', '.join(header[:30])}"
        )
    if "end" in found and "duration" not in given:
        return found
    if (duration := found.get("duration")) and not duration.unit:
        units = [u for ending, u in _UNIT_ENDINGS.items() if duration.name.lower().endswith(ending)]
        if not (units or is_clickhouse_table(header)):
            raise ValueError(
                f"does not say in what unit its {duration.name} is. Pass --column "
                f"duration={duration.name}:UNIT, with s, ms, us or ns"
            )
        found["duration"] = Column(duration.name, units[0] if units else "ns")
    return found
