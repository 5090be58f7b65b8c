"""Read what a response of Elasticsearch or OpenSearch says about its own search."""

from typing import Any


def get_field(parent: Any, name: str) -> Any:
    """Return an object's field in any letter case, or None if there is no such object or field."""
    if not isinstance(parent, dict):
        return None
    if name in parent:
        return parent[name]
    lower_name = name.lower()
    return next((value for key, value in parent.items() if key.lower() == lower_name), None)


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


def total_hits(total: Any) -> tuple[int | None, bool]:
    """Return the number in a response's `hits.total`, and whether it is only a lower bound."""
    count = parse_count(get_field(total, "value") if isinstance(total, dict) else total)
    return count, get_field(total, "relation") == "gte"


def parse_count(value: Any) -> int | None:
    """Return a count that may be written as `5`, `5.0` or `"5"`, or None for any other value."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else None


def _shard_faults(response: Any) -> list[str]:
    shards = get_field(response, "_shards")
    total = parse_count(get_field(shards, "total"))
    successful = parse_count(get_field(shards, "successful"))
    skipped = parse_count(get_field(shards, "skipped"))
    failed = parse_count(get_field(shards, "failed"))
    faults = [f"{failed:,} of {total or 0:,} shards failed"] if failed else []
    if total and successful is not None:
        silent = total - successful - (failed or 0)
        # Most versions count a shard that had nothing to search as successful, and some do not.
        if silent > 0 and silent != skipped:
            faults.append(f"{silent:,} of {total:,} shards did not answer")
    return faults


def _cluster_faults(response: Any) -> list[str]:
    clusters = get_field(response, "_clusters")
    total = parse_count(get_field(clusters, "total"))
    successful = parse_count(get_field(clusters, "successful"))
    if total and successful is not None and successful < total:
        return [f"{total - successful:,} of {total:,} clusters did not answer in full"]
    return []
