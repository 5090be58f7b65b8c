"""Find the items that spoil a batch, and apply all the others."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def apply_halving(
    items: Sequence[T], attempt: Callable[[Sequence[T]], str | None]
) -> list[tuple[T, str]]:
    """`attempt` applies all of a batch, or none and says why. Return the items that fail alone.

    The others are applied once each, in their order.
    """
    if not items or (reason := attempt(items)) is None:
        return []
    if len(items) == 1:
        return [(items[0], reason)]
    middle = len(items) // 2
    return apply_halving(items[:middle], attempt) + apply_halving(items[middle:], attempt)
