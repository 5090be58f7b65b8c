"""The rows of a table of spans, as OTLP's JSON. A column that is no field is an attribute."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.formats.otlp.schema import ERROR, OK, SPAN_KINDS
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.readers.otlp_json import (
    Pairs,
    kind_number,
    on_resource,
    status_number,
    timed,
)
from cormel_import.sources.spans.readers.table_columns import (
    UNITS,
    Naming,
    find_columns,
    is_clickhouse_table,
    missing_fields,
    other_status_columns,
)
from cormel_import.sources.spans.readers.table_durations import NUMBER, DurationColumn
from cormel_import.sources.spans.readers.table_maps import attribute_pairs, parse_cell
from cormel_import.sources.spans.readers.table_times import nanoseconds_of

_NO_PARENT = {"", "root", "null", "none", "nan", "-1", "\\n", "(null)"}
_NO_PARENT |= {"-", "na", "n/a", "#n/a", "<na>", "nil", "undefined"}
_STATUSES = dict.fromkeys(("failed", "failure", "ko", "2"), ERROR)
_STATUSES |= dict.fromkeys(("success", "1"), OK) | {"0": 0}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TRUTHS |= {"t": True, "y": True, "f": False, "n": False}
# Data Prepper and GreptimeDB give each attribute a column. The former writes a dot as `@`.
_ATTRIBUTE_COLUMN = re.compile(r"(?P<owner>span|resource)[._]attributes\.(?P<name>.+)")
# The further columns of ClickHouse's `otel_traces`, and Nezha's pod.
_FURTHER = {"tracestate", "scopename", "scopeversion", "podname"}
_FURTHER |= {"eventstimestamp", "eventsname", "eventsattributes"}
_FURTHER |= {"linkstraceid", "linksspanid", "linkstracestate", "linksattributes"}
_REPLICA = re.compile(r"(-[a-z0-9]{6,10})?-[a-z0-9]{5}\Z|-[0-9]+\Z")
# pandas turns a column of integers into floats if one of them is missing.
_WHOLE_FLOAT = re.compile(r"(-?[0-9]{1,400})[.,]0+")
# Without a point or a sign, as in `12e4`, the text is hex.
_SCIENTIFIC = re.compile(r"-?[0-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]+")
# A spreadsheet saves a long number as it shows it, with at most six digits.
_SPREADSHEET_ROUNDED = re.compile(r"[0-9]([.,][0-9]{1,5})?E\+[0-9]+")
_ZONELESS = re.compile(r"[0-9-]{10} [0-9:.]+")
_SERVER_TIMES = (
    "its times name no zone, and are read as UTC. If the ClickHouse server has another zone, "
    "export again with SETTINGS date_time_output_format = 'iso'"
)
# From 1973 to 2262, the size of a number tells its unit.
_MOMENTS = range(10**17, 1 << 63)


class SpanRows:
    """Takes rows as dictionaries. Raises ValueError for columns, or a row, that will not do."""

    def __init__(self, header: Sequence[str], naming: Naming, is_json: bool) -> None:
        self._columns = find_columns(header, naming, is_json)
        self._has_end = "end" in self._columns and "duration" not in naming
        duration = self._columns.get("duration")
        self._durations = DurationColumn(duration) if duration else None
        used = {column.name for column in self._columns.values()}
        others = [name for name in header if name not in used]
        self._further = {simplify_name(n): n for n in others if simplify_name(n) in _FURTHER}
        attributes = [name for name in others if name not in self._further.values()]
        self._attributes = _attribute_names(attributes, "span")
        self._resource_attributes = _attribute_names(attributes, "resource")
        # A column that the user names as the status has the only say.
        self._other_statuses = [] if "status" in naming else other_status_columns(attributes)
        # Without another column to name, the table simply has no such field.
        self._missing = missing_fields(self._columns) if attributes else []
        self._spans: dict[str, tuple[Pairs, JsonObject, list[JsonObject]]] = {}
        self._is_clickhouse = is_clickhouse_table(header)
        # ClickHouse writes a time as text in its server's zone, without saying which that is.
        self._has_server_times = False

    def add(self, row: JsonObject) -> None:
        own = defaultdict(lambda: None, {name: row[c] for name, c in self._further.items()})
        own |= {field: row[column.name] for field, column in self._columns.items()}
        tags = attribute_pairs(own["attributes"]) + _values(row, self._attributes)
        start = self._moment("start", own["start"])
        if self._is_clickhouse and _ZONELESS.fullmatch(_text(own["start"])):
            self._has_server_times = True
        parent = _as_integer(own["parentSpanId"])
        if _text(own["spanId"]) == f"{own['parentSpanId']}.0":
            raise ValueError(
                f"its id {own['spanId']} and its parent {parent} are the same number. "
                "Put a letter before such ids"
            )
        if isinstance(own["status"], dict):
            own["statusMessage"] = own["statusMessage"] or own["status"].get("message")
            own["status"] = _status_code(own["status"])
        if self._has_end:
            times = {"startTimeUnixNano": start, "endTimeUnixNano": self._moment("end", own["end"])}
        else:
            times = timed(
                start, self._durations.nanoseconds(own["duration"]) if self._durations else None
            )
        status = self._status(own["status"], tags)
        if any(_says_failed(name, row[name]) for name in self._other_statuses):
            status = ERROR
        span = {
            **{name: self._id(name, own[name], tags) for name in ("traceId", "spanId")},
            **times,
            "name": _text(own["name"]),
            "kind": self._kind(own["kind"], tags),
            "traceState": _text(own["tracestate"]),
            "status": {
                "code": status,
                "message": _text(own["statusMessage"]),
            },
            "events": [
                {"timeUnixNano": self._moment("", time), "name": name, "attributes": _given(pairs)}
                for time, name, pairs in _lists(own, "events", "timestamp name attributes")
            ],
            "links": [
                {"traceId": a, "spanId": b, "traceState": state, "attributes": _given(pairs)}
                for a, b, state, pairs in _lists(
                    own, "links", "traceid spanid tracestate attributes"
                )
            ],
        }
        if _text(parent).strip().lower() not in _NO_PARENT:
            span["parentSpanId"] = self._id("parentSpanId", parent, [])
        origin = [own[n] for n in ("resource", "service", "podname", "scopename", "scopeversion")]
        resource_tags = _values(row, self._resource_attributes)
        if (key := repr((origin, resource_tags))) not in self._spans:
            scope = {"name": _text(origin[3]), "version": _text(origin[4])}
            self._spans[key] = _resource(resource_tags, *origin[:3]), scope, []
        self._spans[key][2].append(span | {"attributes": as_attributes(tags)})

    def take(self) -> list[JsonObject]:
        """The `resourceSpans` of the rows since the last call."""
        found, self._spans = self._spans.values(), {}
        return [on_resource(resource, spans, scope) for resource, scope, spans in found]

    def warnings(self) -> list[str]:
        """Return what the table does not say, in words that follow its file's name."""
        warnings = [_SERVER_TIMES] if self._has_server_times else []
        for field in self._missing:
            warnings.append(
                f"no column is read as the spans' {field}. If there is one, pass "
                f"--column {field}=COLUMN"
            )
        return warnings

    def check(self) -> None:
        """Raise ValueError if the rows, taken together, could be read in two ways."""
        if self._durations:
            self._durations.check()

    def _id(self, field: str, given: Any, tags: Pairs) -> str:
        """One that is not hex, or too long, gets a digest, and is itself kept as an attribute."""
        digits, name = 32 if field == "traceId" else 16, self._columns[field].name
        if isinstance(given, bytes) and 2 * len(given) in (16, digits):
            given = given.hex()
        given = _as_integer(given)
        if not (text := _text(given).strip().rstrip("\0")):
            raise ValueError(f"its {name} is empty")
        bare = text.replace("-", "") if len(text) == 36 else text
        if len(bare) <= digits and re.fullmatch("[0-9a-fA-F]+", bare):
            return bare.zfill(digits)
        if _SCIENTIFIC.fullmatch(text) or _is_inexact(given):
            raise ValueError(
                f"its {name} is {text:.50}: a spreadsheet has rounded the ids, or a program that "
                "took them for floating-point numbers. Export the table again, with ids as text"
            )
        tags.append((name, given))
        return hashlib.sha256(text.encode()).hexdigest()[:digits]

    def _kind(self, given: Any, tags: Pairs) -> int | None:
        if (text := _text(_as_integer(given)).strip()).isdecimal() and int(text) < len(SPAN_KINDS):
            return int(text)
        if text and kind_number(text) is None:
            tags.append((self._columns["kind"].name, given))
        return kind_number(text)

    def _status(self, given: Any, tags: Pairs) -> int:
        """In a column such as `is_error` or `success`, the name says what is true."""
        if not (word := _text(_as_integer(given)).strip().lower()):
            return 0
        name = self._columns["status"].name
        if (has_failed := _failed_by_flag(name, word)) is not None:
            return ERROR if has_failed else 0
        if re.fullmatch("[1-5][0-9][0-9]", word):
            tags.append((name, given))
            return ERROR if word.startswith("5") else 0
        if (code := status_number(word)) is not None:
            return code
        if word in ("true", "false"):
            raise ValueError(
                f"its {name} is {given!r}, which may mean failed or succeeded. Rename the column "
                "to is_error, or to success with --column status=success"
            )
        if word not in _STATUSES:
            raise ValueError(
                f"its {name} is {given!r:.50}, and not error, ok, unset or an HTTP status"
            )
        return _STATUSES[word]

    def _moment(self, field: str, given: Any) -> int | None:
        if not (text := _text(given).strip()):
            return None
        name, unit = self._columns.get(field, ("time of an event", None))
        if not NUMBER.fullmatch(text):
            return nanoseconds_of(text, name)
        if _SPREADSHEET_ROUNDED.fullmatch(text):
            raise ValueError(f"its {name} is {text}: a spreadsheet has rounded the times")
        number = int(text) if text.isdecimal() else Decimal(text.replace(",", "."))
        if unit or not number:
            return round(number * UNITS[unit or "ns"])
        for moment in (round(number * size) for size in UNITS.values()):
            if moment in _MOMENTS:
                return moment
        raise ValueError(
            f"its {name} is {text}, in no plain unit. Pass --column {field}={name}:UNIT"
        )


def _attribute_names(columns: Sequence[str], owner: str) -> dict[str, str]:
    """Map the columns that hold the attributes of a `span`, or of a `resource`, to their names."""
    names = {}
    for column in columns:
        match = _ATTRIBUTE_COLUMN.fullmatch(column)
        if (match["owner"] if match else "span") == owner:
            names[column] = match["name"].replace("@", ".") if match else column
    return names


def _values(row: JsonObject, names: dict[str, str]) -> Pairs:
    return [(name, row[column]) for column, name in names.items() if row[column] not in (None, "")]


def _failed_by_flag(column: str, word: str) -> bool | None:
    """Return what a truth means in a column such as `is_error` or `success`, or else None."""
    meaning = re.search("(err|fail)|succe|ok$", column.lower())
    return _TRUTHS[word] == bool(meaning[1]) if meaning and word in _TRUTHS else None


def _says_failed(column: str, value: Any) -> bool:
    """Return True if a cell that is kept as an attribute plainly says that its span failed."""
    word = _text(_as_integer(value)).strip().lower()
    return bool(_failed_by_flag(column, word)) or status_number(word) == ERROR


def _resource(tags: Pairs, given: Any, service: Any, pod: Any) -> Pairs:
    attributes = parse_cell(given)
    if isinstance(attributes, dict) and isinstance(attributes.get("attributes"), dict | list):
        attributes = attributes["attributes"]
    pairs = attribute_pairs(attributes) + tags + ([("k8s.pod.name", pod)] if pod else [])
    name = _text(service) or _REPLICA.sub("", _text(pod))
    return pairs if not name or "service.name" in dict(pairs) else [("service.name", name), *pairs]


def _text(value: Any) -> str:
    return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)


def _as_integer(value: Any) -> Any:
    """Return `101.0` as `101`. Any other value, or one too large to be exact, stays as it is."""
    match = _WHOLE_FLOAT.fullmatch(_text(value).strip()) if not isinstance(value, bytes) else None
    return match[1] if match and not _is_inexact(value) else value


def _is_inexact(value: Any) -> bool:
    """Return True for a whole number that a float may have rounded."""
    match = None if isinstance(value, Decimal) else _WHOLE_FLOAT.fullmatch(str(value).strip())
    return match is not None and abs(int(match[1])) >= EXACT_AS_FLOAT


def _status_code(status: JsonObject) -> Any:
    """Return the code of a status that is an object, as in OTLP."""
    if not status.keys() <= {"code", "status_code", "message"}:
        raise ValueError(f"its status is {status!r:.50}, and not a code with a message")
    return status.get("code", status.get("status_code"))


def _lists(row: JsonObject, prefix: str, names: str) -> Any:
    return zip_longest(*(parse_cell(row[prefix + name]) or () for name in names.split()))


def _given(pairs: Any) -> list[JsonObject]:
    return as_attributes(attribute_pairs(pairs))
