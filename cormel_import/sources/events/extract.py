"""Events as JSON: Elasticsearch's answers in any wrapping, hits, or documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.sources.events.completeness import Page, faults_of, page_of
from cormel_import.sources.events.documents import event_of, is_document, is_hit, member
from cormel_import.sources.events.summary import event_of_record, is_record
from cormel_import.sources.events.table import event_table

# Kibana's inspector, an async search and a multi-search each put answers under one of these.
_WRAPPERS = ("rawResponse", "response", "responses")
_DEEPEST_WRAPPING = 8


class NotEventsError(BadFileError):
    """The file is well formed, and of some other kind."""


@dataclass(frozen=True)
class Extract:
    """`faults` says what went wrong with its searches, and `pages` how many hits they gave."""

    events: pl.DataFrame
    faults: list[str]
    pages: list[Page]


def read_extract(path: Path) -> Extract:
    events: list[dict[str, Any]] = []
    faults: list[str] = []
    pages: list[Page] = []
    errors: list[str] = []
    parts = 0
    for line, value in read_json_values(path):
        for part, wrappers in _unwrap(value, ()):
            parts += 1
            hits = _hits(part)
            if hits is None and (reason := _error(part)):
                errors.append(reason)
                faults.append(f"search {parts:,} in it failed ({reason})")
                continue
            if hits is None:
                is_ours = parts > 1 or member(part, "hits") is not None
                raise (BadFileError if is_ours else NotEventsError)(
                    path,
                    f"is not an Elasticsearch extract: the value at line {line:,} is neither an "
                    "answer with `hits`, nor a hit with `_source`, nor an event with a `Prefix`",
                )
            for hit in hits:
                try:
                    events.append(event_of_record(hit) if is_record(hit) else event_of(hit))
                except ValueError as error:
                    place = f"hit {len(events) + 1:,} (in the value from line {line:,})"
                    raise BadFileError(path, f"is malformed: in {place}, {error}") from None
            if member(part, "hits") is not None:
                faults += faults_of(part, wrappers, len(hits))
                pages.append(page_of(part, wrappers, hits))
    if len(errors) == parts:
        raise BadFileError(path, f"holds an error from Elasticsearch and no events: {errors[0]}")
    return Extract(event_table(path, events), list(dict.fromkeys(faults)), pages)


def _unwrap(value: Any, wrappers: tuple[Any, ...]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each answer in a value, or else the value; with the objects that it stands in."""
    inner = [v for name in _WRAPPERS if isinstance(v := member(value, name), dict | list)]
    if len(wrappers) > _DEEPEST_WRAPPING or _is_event(value):
        yield value, wrappers
    elif inner:
        yield from _unwrap(inner[0], (*wrappers, value))
    elif isinstance(value, list) and any(map(_is_answer, value)):
        for item in value:
            yield from _unwrap(item, (*wrappers, value))
    else:
        yield value, wrappers


def _is_answer(value: Any) -> bool:
    if _is_event(value):
        return False
    return bool(_error(value)) or any(member(value, name) for name in ("hits", *_WRAPPERS))


def _is_event(value: Any) -> bool:
    return is_hit(value) or is_document(value)


def _hits(value: Any) -> list[Any] | None:
    if _is_event(value):
        return [value]
    if isinstance(value, list):
        return value if not value or any(map(_is_event, value)) else None
    hits = member(value, "hits")
    if isinstance(hits, dict):
        hits = member(hits, "hits") or []
    return hits if isinstance(hits, list) else None


def _error(value: Any) -> str | None:
    error = member(value, "error")
    if member(error, "reason") or member(error, "type") or (error and member(value, "status")):
        return str(member(error, "reason") or member(error, "type") or error)
    return None
