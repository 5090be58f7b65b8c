"""Apply a batch of items, using bisection to find those that make it fail."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def apply_with_bisection(
    items: Sequence[T], attempt: Callable[[Sequence[T]], str | None]
) -> list[tuple[T, str]]:
    """Apply all the items that can be applied, and return the others, each with its reason.

    `attempt` either applies a whole batch and returns None, or applies nothing and returns why.
    Each good item is applied once, in order.
    """
    reason = attempt(items) if items else None
    if reason is None:
        return []
    if len(items) == 1:
        return [(items[0], reason)]
    middle = len(items) // 2
    return apply_with_bisection(items[:middle], attempt) + apply_with_bisection(
        items[middle:], attempt
    )
