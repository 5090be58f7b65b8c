"""Work out from a span table's header what each of its columns is read as."""

from collections.abc import Sequence
from dataclasses import dataclass

from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.readers.tables.columns import (
    Column,
    ColumnMapping,
    find_columns,
    is_clickhouse_table,
    missing_time_fields,
    other_status_columns,
)

# ClickHouse's `otel_traces` has a span's events and links as parallel lists in these columns.
EVENT_FIELDS = ("eventstimestamp", "eventsname", "eventsattributes")
LINK_FIELDS = ("linkstraceid", "linksspanid", "linkstracestate", "linksattributes")
# The fields that `--column` cannot name: ClickHouse's, and the pod in the Nezha data set.
_EXTRA_FIELDS = {"tracestate", "scopename", "scopeversion", "podname", *EVENT_FIELDS, *LINK_FIELDS}


@dataclass(frozen=True)
class TableLayout:
    """Says how rows are read. Headers that differ only in their attributes have equal layouts."""

    # Each field that the table has, with its column. Any other column is an attribute.
    columns: tuple[tuple[str, Column], ...]
    has_attribute_columns: bool
    # Whether a span's end comes from a column for it, and not from its duration.
    uses_end: bool
    # The attributes that can also fail a span.
    other_status_columns: tuple[str, ...]
    # The fields for times that the table lacks, if that is worth a warning.
    missing_fields: tuple[str, ...]
    is_clickhouse: bool


def find_layout(header: Sequence[str], user_mapping: ColumnMapping, is_json: bool) -> TableLayout:
    """Return the layout for a header, or raise ValueError if it cannot be used."""
    columns = find_columns(header, user_mapping, is_json)
    field_columns = {column.name for column in columns.values()}
    other_columns = [name for name in header if name not in field_columns]
    extra_columns = {
        simplify_name(name): Column(name)
        for name in other_columns
        if simplify_name(name) in _EXTRA_FIELDS
    }
    attribute_columns = [
        name for name in other_columns if Column(name) not in extra_columns.values()
    ]
    # If the user names the status column, no other column can fail a span.
    status_columns = [] if "status" in user_mapping else other_status_columns(attribute_columns)
    return TableLayout(
        columns=tuple(sorted((extra_columns | columns).items())),
        has_attribute_columns=bool(attribute_columns),
        uses_end="end" in columns and "duration" not in user_mapping,
        other_status_columns=tuple(status_columns),
        # Without another column that the user could name, a missing field is worth no warning.
        missing_fields=tuple(missing_time_fields(columns) if attribute_columns else ()),
        is_clickhouse=is_clickhouse_table(header),
    )
