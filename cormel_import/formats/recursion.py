"""Run code that recurses over records, which may nest far deeper than Python allows by default."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")

# Enough for the deepest tree that the decoder takes, at several frames a level.
_RECURSION_LIMIT = 60_000
_STACK_BYTES = 256 << 20


def run_with_deep_stack(work: Callable[[], R]) -> R:
    """Run `work` on a thread with a large stack, and return its result or raise its error."""
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    previous_limit = sys.getrecursionlimit()
    previous_stack_size = threading.stack_size(_STACK_BYTES)
    try:
        sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
        threading.Thread(target=run, daemon=True).start()
        return outcome.result()
    finally:
        threading.stack_size(previous_stack_size)
        sys.setrecursionlimit(previous_limit)
