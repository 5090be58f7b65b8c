"""Check whether saved Elasticsearch responses hold every hit that their searches found.

A response can be incomplete in two ways. It may report a *fault*, such as a timeout or a failed
shard. Or it may be one *page* of a search whose other pages were not saved. Pages carry no id of
their search, so they are grouped by the total number of hits that they report.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.sources.events.documents import get_field


@dataclass(frozen=True)
class ResponsePage:
    """Holds what one response says about the search that it belongs to."""

    # A hashable identity for each hit, so that a hit on two pages counts once.
    hit_ids: list[object]
    # The number of hits in the whole search, or None if the search did not count them.
    total: int | None
    total_is_lower_bound: bool
    # True for a scroll or a sorted search, which may have further pages.
    may_be_paged: bool
    in_multi_search: bool


# The pages of one search, each with the file that it is in.
_Search = list[tuple[Path, ResponsePage]]


def read_page(response: Any, wrappers: tuple[Any, ...], hits: list[Any]) -> ResponsePage:
    """Describe a response as a page. `wrappers` are the JSON values that enclose it."""
    total = get_field(get_field(response, "hits"), "total")
    has_cursor = any(get_field(response, name) for name in ("_scroll_id", "pit_id"))
    return ResponsePage(
        hit_ids=[_hit_id(hit) for hit in hits],
        total=_parse_count(get_field(total, "value") if isinstance(total, dict) else total),
        total_is_lower_bound=get_field(total, "relation") == "gte",
        may_be_paged=has_cursor or all(get_field(hit, "sort") is not None for hit in hits),
        in_multi_search=any(get_field(wrapper, "responses") for wrapper in wrappers),
    )


def describe_search_faults(response: Any, wrappers: tuple[Any, ...], hit_count: int) -> list[str]:
    """Return a phrase for each fault that a response, or a value that encloses it, reports."""

    def has_flag(*names: str) -> bool:
        values = (get_field(parent, name) for parent in (response, *wrappers) for name in names)
        return any(value in (True, "true") for value in values)

    faults = []
    if has_flag("timed_out"):
        faults.append(f"the query timed out with {hit_count:,} hits")
    if has_flag("terminated_early"):
        faults.append(f"the query was ended early with {hit_count:,} hits")
    if has_flag("is_running", "isRunning"):
        faults.append(f"the search was still running, with {hit_count:,} hits so far")
    elif has_flag("is_partial", "isPartial"):
        faults.append(f"the search ended with a partial result of {hit_count:,} hits")
    return faults + _shard_faults(response) + _cluster_faults(response)


def find_missing_hits(pages_by_file: dict[Path, list[ResponsePage]]) -> dict[Path, list[str]]:
    """Describe each search whose pages lack hits, under the file that has its first page."""
    descriptions: dict[Path, list[str]] = {}
    for search in _group_into_searches(pages_by_file):
        for path, description in _describe_missing_hits(search):
            descriptions.setdefault(path, []).append(description)
    return descriptions


def _group_into_searches(pages_by_file: dict[Path, list[ResponsePage]]) -> list[_Search]:
    """Group the pages by the search that they seem to be from. One search may span files."""
    searches: dict[object, _Search] = {}
    search_key: object = None
    for path, pages in pages_by_file.items():
        for number, page in enumerate(pages):
            # Either every page of a search reports its total, or only the first does. So a page
            # without a total keeps the key of the page before it.
            if page.in_multi_search:
                search_key = (path, number)
            elif page.total is not None:
                scope = None if page.may_be_paged else path
                search_key = (scope, page.total, page.total_is_lower_bound)
            elif not page.may_be_paged or search_key is None:
                continue
            searches.setdefault(search_key, []).append((path, page))
    return list(searches.values())


def _describe_missing_hits(search: _Search) -> list[tuple[Path, str]]:
    """Return a file and a phrase if the search lacks hits, or else an empty list."""
    path, first_page = search[0]
    total = first_page.total or 0
    is_lower_bound = first_page.total_is_lower_bound
    hit_count = len({hit_id for _, page in search for hit_id in page.hit_ids})
    if hit_count > total and len(search) > 1 and not is_lower_bound:
        # These are several searches, which only happen to have the same total.
        return [phrase for page in search for phrase in _describe_missing_hits([page])]
    page_sizes = [len(page.hit_ids) for _, page in search]
    has_last_page = min(page_sizes) < max(page_sizes)
    if hit_count >= total and (has_last_page or not is_lower_bound):
        return []
    other_files = len({file for file, _ in search}) - 1
    subject = f"with the pages in {other_files:,} more of the files, it" if other_files else "it"
    qualifier = "more than " if is_lower_bound else ""
    return [(path, f"{subject} holds {hit_count:,} of {qualifier}{total:,} hits")]


def _shard_faults(response: Any) -> list[str]:
    shards = get_field(response, "_shards")
    total = _parse_count(get_field(shards, "total"))
    successful = _parse_count(get_field(shards, "successful"))
    skipped = _parse_count(get_field(shards, "skipped"))
    failed = _parse_count(get_field(shards, "failed"))
    faults = [f"{failed:,} of {total or 0:,} shards failed"] if failed else []
    if total and successful is not None:
        silent = total - successful - (failed or 0)
        # Most versions count a shard that had nothing to search as successful, and some do not.
        if silent > 0 and silent != skipped:
            faults.append(f"{silent:,} of {total:,} shards did not answer")
    return faults


def _cluster_faults(response: Any) -> list[str]:
    clusters = get_field(response, "_clusters")
    total = _parse_count(get_field(clusters, "total"))
    successful = _parse_count(get_field(clusters, "successful"))
    if total and successful is not None and successful < total:
        return [f"{total - successful:,} of {total:,} clusters did not answer in full"]
    return []


def _hit_id(hit: Any) -> object:
    """Return a value that identifies the hit. A hit without an `_id` equals no other."""
    if get_field(hit, "_id") is None:
        return object()
    return tuple(str(get_field(hit, name)) for name in ("_index", "_type", "_id"))


def _parse_count(value: Any) -> int | None:
    """Return a count that may be written as `5`, `5.0` or `"5"`, or None for any other value."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else None
