"""Whether Elasticsearch's answers hold all that their searches found, and if not, the numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.sources.events.documents import member


@dataclass(frozen=True)
class Page:
    """One answer. `total` may be a floor, or None where the search did not count.

    `continues` says that it may be a page of a longer search: a scroll, or a sorted one.
    """

    hits: list[object]
    total: int | None
    is_floor: bool
    continues: bool
    in_multi_search: bool


def page_of(answer: Any, wrappers: tuple[Any, ...], hits: list[Any]) -> Page:
    total = member(member(answer, "hits"), "total")
    has_cursor = any(member(answer, name) for name in ("_scroll_id", "pit_id"))
    return Page(
        hits=[_identity(hit) for hit in hits],
        total=_count(member(total, "value") if isinstance(total, dict) else total),
        is_floor=member(total, "relation") == "gte",
        continues=has_cursor or all(member(hit, "sort") is not None for hit in hits),
        in_multi_search=any(member(wrapper, "responses") for wrapper in wrappers),
    )


def faults_of(answer: Any, wrappers: tuple[Any, ...], held: int) -> list[str]:
    def says(*names: str) -> bool:
        holders = (answer, *wrappers)
        return any(member(holder, name) in (True, "true") for holder in holders for name in names)

    faults = []
    if says("timed_out"):
        faults.append(f"the query timed out with {held:,} hits")
    if says("terminated_early"):
        faults.append(f"the query was ended early with {held:,} hits")
    if says("is_running", "isRunning"):
        faults.append(f"the search was still running, with {held:,} hits so far")
    elif says("is_partial", "isPartial"):
        faults.append(f"the search ended with a partial result of {held:,} hits")
    return faults + _lost_shards(member(answer, "_shards")) + _lost_clusters(answer)


def missing_hits(files: dict[Path, list[Page]]) -> dict[Path, list[str]]:
    """The searches whose pages fall short, each under its first file. Pages may be files apart."""
    searches: dict[object, list[tuple[Path, Page]]] = {}
    search: object = None
    for path, pages in files.items():
        for number, page in enumerate(pages):
            # Every page of a search gives the total of the whole, or else only the first does.
            if page.in_multi_search:
                search = (path, number)
            elif page.total is not None:
                search = (None if page.continues else path, page.total, page.is_floor)
            elif not page.continues or search is None:
                continue
            searches.setdefault(search, []).append((path, page))
    missing: dict[Path, list[str]] = {}
    for pages_of_one in searches.values():
        for path, shortfall in _shortfalls(pages_of_one):
            missing.setdefault(path, []).append(shortfall)
    return missing


def _shortfalls(search: list[tuple[Path, Page]]) -> list[tuple[Path, str]]:
    path, first = search[0]
    total, sizes = first.total or 0, [len(page.hits) for _, page in search]
    held = len({hit for _, page in search for hit in page.hits})
    if held > total and len(search) > 1 and not first.is_floor:
        # These are several searches, which only happen to have the same total.
        return [found for page in search for found in _shortfalls([page])]
    has_last_page = min(sizes) < max(sizes)
    if held >= total and (has_last_page or not first.is_floor):
        return []
    others = len({file for file, _ in search}) - 1
    subject = f"with the pages in {others:,} more of the files, it" if others else "it"
    floor = "more than " if first.is_floor else ""
    return [(path, f"{subject} holds {held:,} of {floor}{total:,} hits")]


def _lost_shards(shards: Any) -> list[str]:
    total, successful, skipped, failed = (
        _count(member(shards, name)) for name in ("total", "successful", "skipped", "failed")
    )
    faults = [f"{failed:,} of {total or 0:,} shards failed"] if failed else []
    if total and successful is not None:
        silent = total - successful - (failed or 0)
        # Most versions count a shard that had nothing to search as successful, and some do not.
        if silent > 0 and silent != skipped:
            faults.append(f"{silent:,} of {total:,} shards did not answer")
    return faults


def _lost_clusters(answer: Any) -> list[str]:
    clusters = member(answer, "_clusters")
    total, successful = (_count(member(clusters, name)) for name in ("total", "successful"))
    if total and successful is not None and successful < total:
        return [f"{total - successful:,} of {total:,} clusters did not answer in full"]
    return []


def _identity(hit: Any) -> object:
    if member(hit, "_id") is None:
        return object()
    return tuple(str(member(hit, name)) for name in ("_index", "_type", "_id"))


def _count(value: Any) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else None
