"""Read an *extract*: a JSON file of events, as saved from Elasticsearch or Kibana.

Its top-level values may be search responses, hits, bare documents, or lists of those. A response
may be enclosed in *wrappers*, which are the objects and lists that some APIs put around it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.search_responses import describe_search_faults, get_field
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.sources.events.completeness import ResponsePage, read_page
from cormel_import.sources.events.documents import is_document, is_hit, parse_hit
from cormel_import.sources.events.event_table import build_event_table
from cormel_import.sources.events.summary import is_summary_record, parse_summary_record

# Kibana's inspector, an async search and a multi-search each put responses under one of these.
_WRAPPER_FIELDS = ("rawResponse", "response", "responses")
_MAX_WRAPPER_DEPTH = 8


class NotEventsError(BadFileError):
    """The file is well formed, but holds something other than events."""


@dataclass(frozen=True)
class Extract:
    """Holds the events of one file, and what is needed to tell whether any are missing."""

    events: pl.DataFrame
    # A phrase for each thing that went wrong with the file's searches.
    faults: list[str]
    pages: list[ResponsePage]


def read_extract(path: Path) -> Extract:
    """Read all the events in a JSON file."""
    events: list[dict[str, Any]] = []
    faults: list[str] = []
    pages: list[ResponsePage] = []
    search_errors: list[str] = []
    value_count = 0
    for line, top_level_value in read_json_values(path):
        for value, wrappers in _unwrap(top_level_value, ()):
            value_count += 1
            hits = _find_hits(value)
            is_response = get_field(value, "hits") is not None
            if hits is None and (reason := _error_reason(value)):
                search_errors.append(reason)
                faults.append(f"search {value_count:,} in it failed ({reason})")
                continue
            if hits is None:
                # A file that started as an extract is damaged, and not merely of another kind.
                error_type = BadFileError if value_count > 1 or is_response else NotEventsError
                raise error_type(
                    path,
                    f"is not an Elasticsearch extract: the value at line {line:,} is neither a "
                    "response with `hits`, nor a hit with `_source`, nor an event with a `Prefix`",
                )
            for hit in hits:
                events.append(_parse_event(path, hit, len(events) + 1, line))
            if is_response:
                faults += describe_search_faults(value, wrappers, len(hits))
                pages.append(read_page(value, wrappers, hits))
    if len(search_errors) == value_count:
        raise BadFileError(
            path, f"holds an error from Elasticsearch and no events: {search_errors[0]}"
        )
    return Extract(build_event_table(path, events), list(dict.fromkeys(faults)), pages)


def _parse_event(path: Path, hit: Any, position: int, line: int) -> dict[str, Any]:
    try:
        return parse_summary_record(hit) if is_summary_record(hit) else parse_hit(hit)
    except ValueError as error:
        location = f"hit {position:,} (in the value from line {line:,})"
        raise BadFileError(path, f"is malformed: in {location}, {error}") from None


def _unwrap(value: Any, wrappers: tuple[Any, ...]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yield each response within a value, or else the value itself, with its wrappers."""
    fields = (get_field(value, name) for name in _WRAPPER_FIELDS)
    wrapped = [field for field in fields if isinstance(field, dict | list)]
    if len(wrappers) > _MAX_WRAPPER_DEPTH or _is_event(value):
        yield value, wrappers
    elif wrapped:
        yield from _unwrap(wrapped[0], (*wrappers, value))
    elif isinstance(value, list) and any(map(_is_response, value)):
        for item in value:
            yield from _unwrap(item, (*wrappers, value))
    else:
        yield value, wrappers


def _is_response(value: Any) -> bool:
    """Return True for a search response, an error response, or a wrapper around one."""
    if _is_event(value):
        return False
    if _error_reason(value):
        return True
    return any(get_field(value, name) for name in ("hits", *_WRAPPER_FIELDS))


def _is_event(value: Any) -> bool:
    return is_hit(value) or is_document(value)


def _find_hits(value: Any) -> list[Any] | None:
    """Return the hits of a response, a list or a single event, or None for any other value."""
    if _is_event(value):
        return [value]
    if isinstance(value, list):
        return value if not value or any(map(_is_event, value)) else None
    hits = get_field(value, "hits")
    if isinstance(hits, dict):
        hits = get_field(hits, "hits") or []
    return hits if isinstance(hits, list) else None


def _error_reason(value: Any) -> str | None:
    """Return the reason that an error response gives, or None for any other value."""
    error = get_field(value, "error")
    reason = get_field(error, "reason") or get_field(error, "type")
    if reason:
        return str(reason)
    return str(error) if error and get_field(value, "status") else None
