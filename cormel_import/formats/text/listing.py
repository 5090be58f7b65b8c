"""List items or quote a text in a message without making it too long."""

from collections.abc import Iterable

MAX_EXCERPT_CHARACTERS = 300


def join_first(items: Iterable[str], limit: int, total: int | None = None) -> str:
    """Join the first `limit` items with commas and count the rest, as in `a, b and 3 more`.

    Give the `total` if `items` are already only the first of them.
    """
    all_items = list(items)
    listed = ", ".join(all_items[:limit])
    omitted = (total or len(all_items)) - limit
    return f"{listed} and {omitted:,} more" if omitted > 0 else listed


def excerpt(value: object) -> str:
    """Shorten a server's message to one line, for quoting in ours."""
    return " ".join(str(value).split())[:MAX_EXCERPT_CHARACTERS]
