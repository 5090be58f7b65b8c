"""Share a list of calls between this thread and the processes of a pool.

A new process needs a third of a second to import its libraries. Meanwhile this thread can start on
the calls, and the job needs one process fewer.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, TypeVar

R = TypeVar("R")
# A call that has not been started, and the future for its result.
_Waiting = deque[tuple[Callable[[], Any], Future[Any]]]


@dataclass(frozen=True)
class SharedPool:
    """Represents a pool whose processes are each given a call only when they are free."""

    executor: Executor
    # For each process, a future that is done once a process has started.
    started: list[Future[Any]]

    def run(self, calls: Sequence[Callable[[], R]]) -> Iterator[R]:
        """Yield the results in order. After an error, no further call is started."""
        results: list[Future[R]] = [Future() for _ in calls]
        waiting: _Waiting = deque(zip(calls, results, strict=True))
        for started in self.started[: len(calls) - 1]:
            threading.Thread(target=self._feed, args=(started, waiting), daemon=True).start()
        try:
            for result in results:
                while not result.done() and _run_next(waiting, lambda call: call()):
                    pass
                yield result.result()
        finally:
            waiting.clear()

    def _feed(self, started: Future[Any], waiting: _Waiting) -> None:
        """Hand calls to the pool, one at a time. This runs in a thread for each process."""
        # If the process has died, the first call to be handed over says so.
        started.exception()
        while _run_next(waiting, lambda call: self.executor.submit(call).result(), BaseException):
            pass


def _run_next(
    waiting: _Waiting,
    run: Callable[[Callable[[], Any]], Any],
    caught: type[BaseException] = Exception,
) -> bool:
    """Run the next waiting call, and set its result or error. Return False if there is none."""
    try:
        call, result = waiting.popleft()
    except IndexError:
        return False
    try:
        result.set_result(run(call))
    except caught as error:
        waiting.clear()
        result.set_exception(error)
    return True
