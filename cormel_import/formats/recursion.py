"""Run code that recurses over records, which may nest far deeper than Python allows by default."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from cormel_import.formats.background import start_in_thread

R = TypeVar("R")

# Enough for the deepest tree that the decoder takes, at several frames a level.
_RECURSION_LIMIT = 60_000
_STACK_BYTES = 256 << 20


def run_with_deep_stack(work: Callable[[], R]) -> R:
    """Run `work` on a thread with a large stack, and return its result or raise its error."""
    previous_limit = sys.getrecursionlimit()
    previous_stack_size = threading.stack_size(_STACK_BYTES)
    try:
        sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
        return start_in_thread(work).result()
    finally:
        threading.stack_size(previous_stack_size)
        sys.setrecursionlimit(previous_limit)
