"""A mistake in a mapping, and the nearest right name."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMED = 12

# The keys and positions that lead to a part of the mapping.
At = tuple[str | int, ...]


class Mistake(Exception):
    """Something in the mapping that cannot be; `Document.error` says where."""

    def __init__(self, at: At, message: str) -> None:
        super().__init__(at, message)
        self.at, self.message = at, message


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence on what may be meant."""
    by_case = {own.casefold(): own for own in names}
    if near := get_close_matches(name.casefold(), by_case, 1):
        return f"Did you mean {by_case[near[0]]}?"
    some, more = list(by_case.values())[:_MOST_NAMED], len(by_case) - _MOST_NAMED
    return f"There is: {', '.join(some) or 'none'}{f', and {more:,} more' if more > 0 else ''}."
