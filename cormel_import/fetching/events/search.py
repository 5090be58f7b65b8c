"""Describe the search for events, and check it against the server's indices."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import msgspec

from cormel_import.errors import CormelError
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import StatusError
from cormel_import.fetching.window import TimeWindow, round_up
from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import MILLISECOND
from cormel_import.progress import Progress

# The statuses with which a server refuses an API that it lacks, or does not allow.
UNSUPPORTED_STATUSES = (400, 403, 404, 405, 501)

_DATE_TYPES = {"date", "date_nanos"}
_UNMAPPED = "unmapped"
_QUOTED = re.compile(r'"(?:\\.|[^"\\])*"')
_LOWER_CASE_OPERATOR = re.compile(r"(?<![^\s()])(and|or|not)(?=[\s(])")


class _FieldType(msgspec.Struct):
    # The indices in which the field has this type, if others give it another.
    indices: list[str] | None = None


class _FieldCapabilities(msgspec.Struct):
    # Each field's types.
    fields: dict[str, dict[str, _FieldType]]
    indices: list[str] | None = None


class _ResolvedIndex(msgspec.Struct):
    name: str
    attributes: list[str] = []


class _ResolvedIndices(msgspec.Struct):
    indices: list[_ResolvedIndex] = []


@dataclass(frozen=True)
class EventSearch:
    """Says which documents are wanted, apart from their time window."""

    index: str
    time_field: str
    # A clause of the query DSL.
    user_query: Any = None
    # Whether some index keeps the time in nanoseconds.
    has_nanoseconds: bool = False

    @property
    def index_path(self) -> str:
        """Return the start of the path of a request to the indices."""
        return f"/{quote(self.index, safe='*,:')}"

    def query(self, window: TimeWindow) -> dict[str, Any]:
        """Return the query for the documents in a window."""
        # Times are stored as whole milliseconds, so a bound between two means the later one.
        bounds = {
            "gte": round_up(window.start, MILLISECOND) // MILLISECOND,
            "lt": round_up(window.end, MILLISECOND) // MILLISECOND,
            "format": "epoch_millis",
        }
        clauses = [{"range": {self.time_field: bounds}}]
        return {"bool": {"filter": [*clauses, self.user_query] if self.user_query else clauses}}

    def time_sort(self) -> dict[str, Any]:
        """Return the sort by time. Its values are milliseconds since 1970."""
        # An index without the field has no hit, and must not fail the search.
        options = {"order": "asc", "unmapped_type": "date"}
        if self.has_nanoseconds:
            options["numeric_type"] = "date"
        return {self.time_field: options}


def parse_query(text: str | None) -> Any:
    """Return the clause for `--query`, which is in Lucene's syntax, or is JSON of the query DSL."""
    if text is None:
        return None
    if text.lstrip().startswith("{"):
        try:
            clause = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise CormelError(f"--query starts like JSON, but is not valid: {error}.") from None
        return clause.get("query", clause)
    if operator := _LOWER_CASE_OPERATOR.search(_QUOTED.sub('""', text)):
        # Kibana's KQL allows this, whereas Lucene would search for the word.
        raise CormelError(
            f"--query is in Lucene's syntax, where `{operator[1]}` is just a word. Write "
            f"{operator[1].upper()} for the operator, or put the words in double quotes."
        )
    return {"query_string": {"query": text}}


def check_search(search: EventSearch, client: Client, progress: Progress) -> EventSearch:
    """Raise if the time field is missing or is no date, since a search would find nothing.

    Return the search, adjusted to the type of that field.
    """
    capabilities = _field_capabilities(search, search.time_field, client)
    if capabilities is None or capabilities.indices == []:
        # The first search then tells whether the indices are missing, or are down.
        return search
    types = capabilities.fields.get(search.time_field, {})
    unmapped = types.pop(_UNMAPPED, None)
    if not types or types.keys() - _DATE_TYPES:
        other_types = " and ".join(sorted(types.keys() - _DATE_TYPES))
        cause = f"has the type {other_types}, and not a date," if types else "does not exist"
        raise CormelError(
            f"The field {search.time_field} {cause} in {search.index}. "
            f"{_suggest_time_fields(search, client)}"
        )
    if unmapped:
        progress.notify(
            f"These indices have no field {search.time_field}, so none of their documents is in "
            f"the window: {join_first(unmapped.indices or [], 5)}."
        )
    return replace(search, has_nanoseconds="date_nanos" in types)


def closed_indices(search: EventSearch, client: Client) -> list[str]:
    """Return the closed indices that a wildcard matches. A search skips those without a sign."""
    if "*" not in search.index:
        return []
    params = {"expand_wildcards": "closed"}
    body = _request_if_allowed(client, f"/_resolve/index{search.index_path}", params)
    indices = client.server.decode(body, _ResolvedIndices).indices if body else []
    return [index.name for index in indices if "closed" in index.attributes]


def _suggest_time_fields(search: EventSearch, client: Client) -> str:
    capabilities = _field_capabilities(search, "*", client)
    fields = capabilities.fields if capabilities else {}
    names = sorted(name for name, types in fields.items() if types.keys() & _DATE_TYPES)
    if not names:
        return "No field there is a date."
    return f"Name one of these dates with --time-field: {join_first(names, 10)}."


def _field_capabilities(
    search: EventSearch, fields: str, client: Client
) -> _FieldCapabilities | None:
    """Ask for the types of fields, which not every server tells."""
    params = {"fields": fields, "include_unmapped": "true"}
    body = _request_if_allowed(client, f"{search.index_path}/_field_caps", params)
    return client.server.decode(body, _FieldCapabilities) if body else None


def _request_if_allowed(client: Client, path: str, params: dict[str, str]) -> bytes | None:
    """Return a response's body, or None if the server is too old for it or does not allow it."""
    try:
        return client.request("GET", path, params)
    except StatusError as error:
        if error.status in UNSUPPORTED_STATUSES:
            return None
        raise
