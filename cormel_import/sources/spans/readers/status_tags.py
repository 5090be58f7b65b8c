"""Find the status that an exporter for Jaeger or Zipkin wrote among a span's tags."""

from functools import partial
from typing import NamedTuple

import numpy as np

from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.schema import ERROR
from cormel_import.formats.otlp.wire import RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn
from cormel_import.sources.spans.readers.otlp_columns import write_attributes
from cormel_import.sources.spans.readers.otlp_json import status_number
from cormel_import.sources.spans.values.columns import Pairs, map_distinct

# The tags that hold a status and its message. Older collectors wrote the second pair.
_STATUS_TAGS = {"otel.status_code": "otel.status_description", "status.code": "status.message"}
_NAMES = (*_STATUS_TAGS, *_STATUS_TAGS.values(), "error")


class _Status(NamedTuple):
    # The status in OTLP's JSON, if there is one.
    fields: JsonObject | None
    # The tags that it replaces.
    consumed_tags: tuple[str, ...] = ()


def attributes_and_status(tags: Pairs, count: int, any_error_fails: bool) -> list[FieldColumn]:
    """Return those two fields of `count` spans. In Zipkin, any `error` tag fails its span."""
    name_indexes = tags.names.index_in(*_NAMES)
    rows = np.flatnonzero(name_indexes >= 0)
    if not len(rows):
        return [("attributes", write_attributes(tags))]
    read = partial(_read_status, any_error_fails=any_error_fails)
    statuses, places = map_distinct(read, tags[rows].as_objects(count))
    is_consumed = np.array(
        [[name in status.consumed_tags for name in _NAMES] for status in statuses]
    )
    is_attribute = np.ones(len(tags), np.bool_)
    is_attribute[rows] = ~is_consumed[places[tags.owners[rows]], name_indexes[rows]]
    encoded = encode((status.fields or {} for status in statuses), "Status")
    slices = tags.values.tree.buffer.add(encoded)
    owners = np.flatnonzero(np.array([status.fields is not None for status in statuses])[places])
    return [
        ("attributes", write_attributes(tags[is_attribute])),
        ("status", RepeatedField(owners, slices[places[owners]])),
    ]


def _read_status(tags: JsonObject, any_error_fails: bool) -> _Status:
    has_failed = any_error_fails and "error" in tags
    for code_tag, message_tag in _STATUS_TAGS.items():
        if code_tag not in tags:
            continue
        code = status_number(tags[code_tag])
        # Only this tag may have OTLP's number. In `status.code`, a number may be one of gRPC's.
        if code_tag == "otel.status_code" and str(tags[code_tag]) in ("0", "1", "2"):
            code = int(tags[code_tag])
        # A span that the `error` tag has failed stays failed.
        if code is None or (code != ERROR and has_failed):
            continue
        consumed_tags: tuple[str, ...] = (code_tag, message_tag)
        default_message = ""
        if code == ERROR:
            consumed_tags += ("error",)
            # The `error` tag is either a flag or a message.
            if str(tags.get("error")).lower() not in ("true", "none"):
                default_message = tags["error"]
        message = str(tags.get(message_tag, default_message))
        return _Status({"code": code, "message": message}, consumed_tags)
    if not has_failed:
        return _Status(None)
    error = str(tags["error"])
    return _Status({"code": ERROR, "message": "" if error.lower() == "true" else error})
