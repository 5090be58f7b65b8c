"""Page through a search on one snapshot of the indices: by a point in time, or else by a scroll."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec

from cormel_import.fetching.client import Client
from cormel_import.fetching.events.search import UNSUPPORTED_STATUSES, EventSearch
from cormel_import.fetching.failures import ServerError, StatusError
from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.search_responses import (
    describe_search_faults,
    get_field,
    parse_count,
    total_hits,
)
from cormel_import.formats.text.timestamps import MILLISECOND

FIRST_PAGE_HITS = 1_000
# Elasticsearch allows no more by default.
MAX_PAGE_HITS = 10_000

_PAGE_BYTES = 8 << 20
_KEEP_ALIVE = "5m"
# An index that allows only smaller pages says so in these words.
_ALLOWED_PAGE_HITS = re.compile(r"must be less than or equal to: \[([1-9][0-9]*)\]")


class CursorLostError(ServerError):
    """A cursor cannot go on, but a new one may."""


class _Hits(msgspec.Struct):
    hits: list[msgspec.Raw] = []
    total: Any = None


class _Response(msgspec.Struct):
    hits: _Hits
    pit_id: str | None = None
    _scroll_id: str | None = None
    # These say whether the search was whole.
    timed_out: Any = None
    terminated_early: Any = None
    _shards: Any = None
    _clusters: Any = None


class _SortedHit(msgspec.Struct):
    sort: list[Any]
    _index: str = ""
    _source: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class Page:
    """Holds the hits of one response, as the server wrote them."""

    hits: list[msgspec.Raw]
    # The number of hits in the whole search, if this response gives it exactly.
    total: int | None
    shard_count: int | None
    # A phrase for each thing that went wrong with the search, such as a failed shard.
    faults: list[str]


class Cursor(Protocol):
    """Returns the hits of a search in the order of their times, each of them once."""

    def next_page(self) -> Page:
        """Return the next page, which has no hits if the search is exhausted."""

    def close(self) -> None:
        """Let the server free the snapshot."""


class _PointInTimeApi(NamedTuple):
    """Holds the words in which Elasticsearch and OpenSearch differ."""

    path: str
    id_field: str
    # These forbid a snapshot of only some shards, whose searches would seem whole.
    strict_params: dict[str, str]


_POINT_IN_TIME_APIS = (
    _PointInTimeApi("/_pit", "id", {}),
    _PointInTimeApi("/_search/point_in_time", "pit_id", {"allow_partial_pit_creation": "false"}),
)


def open_cursor(
    client: Client, search: EventSearch, window: TimeWindow, allows_partial: bool
) -> tuple[Cursor, Page]:
    """Return the best cursor that the server supports, with its first page.

    The kinds are tried in turn, because credentials that may only read cannot ask for the version.
    """
    scroll: Callable[[], Cursor] = partial(_Scroll, client, search, window)
    points_in_time: list[Callable[[], Cursor]] = [
        partial(_PointInTime, client, search, window, api, allows_partial)
        for api in _POINT_IN_TIME_APIS
    ]
    # Only a scroll can go on without some shards, and says that they are missing.
    openers = [scroll, *points_in_time] if allows_partial else [*points_in_time, scroll]
    refusals: dict[object, StatusError] = {}
    for opener in openers:
        try:
            return _start(opener(), client, search)
        except StatusError as error:
            if error.status not in UNSUPPORTED_STATUSES:
                raise
            refusals[opener] = error
    # Every version has a scroll, so its refusal names the real cause, such as a bad query.
    raise refusals[scroll]


def is_about_shards(error: StatusError) -> bool:
    """Return True if a search was refused because it could only have had a partial result."""
    return error.status >= 500 and "shard" in error.detail.lower()


def time_of(hit: msgspec.Raw, client: Client) -> int:
    """Return the timestamp by which a hit was sorted."""
    sort_values = client.server.decode(hit, _SortedHit).sort
    if not (sort_values and isinstance(sort_values[0], int)):
        raise client.server.unexpected("a hit is not sorted by a date")
    return sort_values[0] * MILLISECOND


def index_without_source(hit: msgspec.Raw, client: Client) -> str | None:
    """Return a hit's index if the hit came without its document."""
    decoded = client.server.decode(hit, _SortedHit)
    return None if decoded._source else decoded._index


def count_hits(client: Client, search: EventSearch, window: TimeWindow) -> int | None:
    """Return the number of documents in a window, or None if the server does not count them."""
    with suppress(StatusError):
        path = f"{search.index_path}/_count"
        body = client.request("POST", path, body={"query": search.query(window)})
        return parse_count(client.server.decode(body, dict[str, Any]).get("count"))
    return None


def _start(cursor: Cursor, client: Client, search: EventSearch) -> tuple[Cursor, Page]:
    try:
        page = cursor.next_page()
        if page.shard_count == 0:
            raise ServerError(f"{client.server.url} has no index that matches {search.index}.")
    except BaseException:
        cursor.close()
        raise
    return cursor, page


class _PointInTime:
    """Pages with `search_after`. A request can be repeated, since the server keeps no position."""

    def __init__(
        self,
        client: Client,
        search: EventSearch,
        window: TimeWindow,
        api: _PointInTimeApi,
        allows_partial: bool,
    ) -> None:
        self._client = client
        self._api = api
        self._params = {"allow_partial_search_results": str(allows_partial).lower()}
        self._page_hits = FIRST_PAGE_HITS
        self._max_page_hits = MAX_PAGE_HITS
        self._is_first_page = True
        self._body: dict[str, Any] = {
            "query": search.query(window),
            # Without a tie-breaker that is unique among all shards, hits of one time get lost.
            "sort": [search.time_sort(), {"_shard_doc": "asc"}],
        }
        params = {"keep_alive": _KEEP_ALIVE, **api.strict_params}
        opened = client.request("POST", search.index_path + api.path, params)
        self._id = client.server.decode(opened, dict[str, Any]).get(api.id_field)
        if not self._id:
            raise client.server.unexpected("it gave a point in time no id")

    def next_page(self) -> Page:
        self._body["pit"] = {"id": self._id, "keep_alive": _KEEP_ALIVE}
        self._body["track_total_hits"] = self._is_first_page
        try:
            body, size = _search(
                self._client, "/_search", self._params, self._body, self._page_hits
            )
        except StatusError as error:
            if error.status == 404 and not self._is_first_page:
                raise CursorLostError(str(error)) from None
            raise
        self._is_first_page = False
        response = self._client.server.decode(body, _Response)
        self._id = response.pit_id or self._id
        if size < self._page_hits:
            self._max_page_hits = size
        if hits := response.hits.hits:
            position = self._client.server.decode(hits[-1], _SortedHit).sort
            if position == self._body.get("search_after"):
                raise self._client.server.unexpected("it sent the same page twice")
            self._body["search_after"] = position
            fitting_hits = max(_PAGE_BYTES * len(hits) // len(body), 1)
            self._page_hits = min(fitting_hits, self._max_page_hits)
        return _as_page(response)

    def close(self) -> None:
        ids = self._id if self._api.id_field == "id" else [self._id]
        self._client.send_and_forget("DELETE", self._api.path, {self._api.id_field: ids})


class _Scroll:
    """Pages with a scroll. The server moves on with each request, so none can be repeated."""

    def __init__(self, client: Client, search: EventSearch, window: TimeWindow) -> None:
        self._client = client
        self._search = search
        self._window = window
        self._id: str | None = None

    def next_page(self) -> Page:
        body = self._continue() if self._id else self._begin()
        response = self._client.server.decode(body, _Response)
        self._id = response._scroll_id or self._id
        if response.hits.hits and not self._id:
            raise self._client.server.unexpected("it gave a scroll no id")
        return _as_page(response)

    def close(self) -> None:
        if self._id:
            self._client.send_and_forget("DELETE", "/_search/scroll", {"scroll_id": [self._id]})

    def _begin(self) -> bytes:
        search = self._search
        body = {
            "query": search.query(self._window),
            # Sorted by time alone, OpenSearch skips hits that share a time across two pages.
            "sort": [search.time_sort(), "_doc"],
        }
        path = f"{search.index_path}/_search"
        response, _ = _search(self._client, path, {"scroll": _KEEP_ALIVE}, body, FIRST_PAGE_HITS)
        return response

    def _continue(self) -> bytes:
        body = {"scroll": _KEEP_ALIVE, "scroll_id": self._id}
        try:
            return self._client.request(
                "POST", "/_search/scroll", body=body, final_errors=(ServerError,)
            )
        except ServerError as error:
            raise CursorLostError(str(error)) from None


def _search(
    client: Client, path: str, params: dict[str, str], body: dict[str, Any], size: int
) -> tuple[bytes, int]:
    """Ask for `size` hits, or for fewer if an index allows no more. Return that number too."""
    while True:
        try:
            return client.request("POST", path, params, body | {"size": size}), size
        except StatusError as error:
            allowed = _ALLOWED_PAGE_HITS.search(error.detail)
            if not allowed or int(allowed[1]) >= size:
                raise
            size = int(allowed[1])


def _as_page(response: _Response) -> Page:
    hits = response.hits.hits
    total, is_lower_bound = total_hits(response.hits.total)
    shard_count = parse_count(get_field(response._shards, "total"))
    faults = describe_search_faults(msgspec.structs.asdict(response), (), len(hits))
    return Page(hits, None if is_lower_bound else total, shard_count, faults)
