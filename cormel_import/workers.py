"""Map the steps of a job over worker processes."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from cormel_import.errors import CormelError
from cormel_import.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

# Starting workers takes longer than this much Avro takes in the process that we already have.
SMALL_JOB_BYTES = 32 << 20

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then keeps one batch's memory for the next, in place of faulting in fresh pages.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 28),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 29),
    # loky restarts a worker that has grown by this much. Its default is less than one batch.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
}


@dataclass(frozen=True)
class Workers:
    """Without an executor, steps run in this process."""

    progress: Progress
    executor: Executor | None = None

    def map(self, stage: str, step: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Results are in the order of `items`; of several failures, the first one's is raised."""
        results = []
        with self.progress.stage(stage, len(items)):
            for result in self.executor.map(step, items) if self.executor else map(step, items):
                results.append(result)
                self.progress.advance()
        return results


@contextmanager
def start_workers(count: int | None, input_bytes: int, progress: Progress) -> Iterator[Workers]:
    """`count` processes; by default one per core, or none for a small job."""
    if count == 1 or (count is None and input_bytes < SMALL_JOB_BYTES):
        yield Workers(progress)
        return
    # loky starts fresh interpreters (polars does not survive a fork) without running the caller's
    # main module again.
    import loky

    cores = loky.cpu_count()
    count = count or cores
    environment = _ENVIRONMENT | {"POLARS_MAX_THREADS": str(max(1, cores // count))}
    executor = loky.ProcessPoolExecutor(
        count, initializer=_start_worker, initargs=(os.getpid(),), env=environment
    )
    try:
        yield Workers(progress, executor)
    except BrokenExecutor:
        raise CormelError(
            "A worker process died, perhaps for lack of memory. Run again, with fewer --workers "
            "if it recurs."
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    # Ctrl-C is for the parent alone, which then stops the workers.
    os.setpgid(0, 0)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
