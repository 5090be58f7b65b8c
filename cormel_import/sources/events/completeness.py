"""Check whether saved Elasticsearch responses hold every hit that their searches found.

A response may be one *page* of a search whose other pages were not saved. Pages carry no id of
their search, so they are grouped by the total number of hits that they report.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.formats.search_responses import get_field, total_hits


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
    total, is_lower_bound = total_hits(get_field(get_field(response, "hits"), "total"))
    has_cursor = any(get_field(response, name) for name in ("_scroll_id", "pit_id"))
    return ResponsePage(
        hit_ids=[_hit_id(hit) for hit in hits],
        total=total,
        total_is_lower_bound=is_lower_bound,
        may_be_paged=has_cursor or all(get_field(hit, "sort") is not None for hit in hits),
        in_multi_search=any(get_field(wrapper, "responses") for wrapper in wrappers),
    )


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


def _hit_id(hit: Any) -> object:
    """Return a value that identifies the hit. A hit without an `_id` equals no other."""
    if get_field(hit, "_id") is None:
        return object()
    return tuple(str(get_field(hit, name)) for name in ("_index", "_type", "_id"))
