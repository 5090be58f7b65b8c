"""Work on the chunks of one file in threads, since a worker opens a whole file by itself.

That pays only for work that releases Python's lock: kernels, polars and SQLite.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, starmap
from typing import Any, TypeVar

R = TypeVar("R")

# Each thread holds a chunk in memory, and every worker may be opening a file.
MAX_THREADS = 4


def map_in_threads(function: Callable[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[R]:
    """Yield the function's result for each tuple of arguments, in order.

    The tuples are drawn as threads become free, so few of them are in memory at a time.
    """
    remaining = iter(calls)
    first_calls = deque(islice(remaining, 2))
    if len(first_calls) < 2:
        yield from starmap(function, first_calls)
        return
    # loky's count respects a container's limit. A small file need not import it.
    from loky import cpu_count

    threads = min(cpu_count(), MAX_THREADS)
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for arguments in chain((first_calls.popleft() for _ in range(2)), remaining):
            if len(running) == threads:
                yield running.popleft().result()
            running.append(pool.submit(function, *arguments))
        for call in running:
            yield call.result()
