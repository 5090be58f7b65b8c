"""Run the steps of a job in this process, in worker processes, or on a Dask cluster."""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TypeVar

from cormel_import.engine.allocator import keep_freed_memory, release_freed_memory
from cormel_import.engine.work_sharing import SharedPool
from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

# Below this size, the job is done before a worker has started.
SMALL_JOB_BYTES = 8 << 20
# With more cores, this process would be too slow to hand out steps if it also ran some.
_MAX_CORES_FOR_SHARING = 4
CLUSTER_WAIT_SECONDS = 20

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # loky restarts a worker that has grown by this much. Its default is less than one batch.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
}


@dataclass(frozen=True)
class Workers:
    """Runs steps on an executor or, without one, in this process.

    `local_count` is the number of workers that use this machine's memory.
    """

    progress: Progress
    executor: Executor | SharedPool | None = None
    local_count: int = 1

    def map(
        self, stage: str, step: Callable[[T], R], items: Sequence[T], files: Sequence[str] = ()
    ) -> list[R]:
        """Run `step` on each item as one progress stage, and return the results in order.

        If several items fail, the first one's error is raised. A step may run twice, if a cluster
        loses its worker. `files` names each item's file, for the timings.
        """
        results = []
        with self.progress.stage(stage, len(items)):
            calls: list[Callable[[], tuple[R, float]]] = [
                partial(_run_timed, step, item) for item in items
            ]
            for index, (result, seconds) in enumerate(self._run(calls)):
                results.append(result)
                if files:
                    self.progress.spent_on(files[index], stage, seconds)
                self.progress.advance()
        return results

    def _run(self, calls: list[Callable[[], R]]) -> Iterator[R]:
        if isinstance(self.executor, SharedPool):
            return self.executor.run(calls)
        if self.executor:
            calls = [self.executor.submit(call).result for call in calls]
        return (call() for call in calls)


@contextmanager
def start_workers(
    count: int | None,
    input_bytes: int,
    progress: Progress,
    scheduler: str | None = None,
    module: str = "polars",
) -> Iterator[Workers]:
    """Start `count` worker processes, or connect to the Dask cluster at `scheduler`.

    By default there is one process per core, which may be this one, or none for a small job. New
    processes import `module` while the caller prepares their first steps.
    """
    try:
        if scheduler:
            with _dask_executor(scheduler) as executor:
                yield Workers(progress, executor, local_count=0)
        elif count == 1 or (count is None and input_bytes < SMALL_JOB_BYTES):
            yield Workers(progress)
        else:
            with _process_pool(count, module) as (pool, process_count):
                yield Workers(progress, pool, process_count)
    finally:
        release_freed_memory()


@contextmanager
def _process_pool(
    count: int | None, module: str
) -> Iterator[tuple[Executor | SharedPool | None, int]]:
    """Yield a pool and the number of processes that will work, and kill the pool's afterwards."""
    # loky starts fresh interpreters (polars does not survive a fork) without running the caller's
    # main module again.
    import loky

    cores = loky.cpu_count()
    is_shared = count is None and cores <= _MAX_CORES_FOR_SHARING
    count = count or cores
    if count == 1:
        yield None, count
        return
    pool_size = count - 1 if is_shared else count
    environment = _WORKER_ENVIRONMENT | {"POLARS_MAX_THREADS": str(max(1, cores // count))}
    executor = loky.ProcessPoolExecutor(
        pool_size, initializer=_start_worker, initargs=(os.getpid(), module), env=environment
    )
    try:
        # The first task starts the processes, which can then import while the caller prepares.
        started = [executor.submit(int) for _ in range(pool_size)]
        yield SharedPool(executor, started) if is_shared else executor, count
    except BrokenExecutor:
        raise CormelError(
            "A worker process died, perhaps for lack of memory. Run again, with fewer --workers "
            "if it recurs."
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    require_extra("dask", "--scheduler", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CLUSTER_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CormelError(f"The Dask scheduler at {address} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CLUSTER_WAIT_SECONDS)
        except TimeoutError:
            raise CormelError(f"The Dask scheduler at {address} has no workers.") from None
        try:
            yield client.get_executor(pure=False)
        except KilledWorker:
            raise CormelError(
                "One step killed several Dask workers: give them more memory."
            ) from None
        except FileNotFoundError as error:
            error.add_note("Dask workers must see the input and output under the same paths.")
            raise


def _run_timed(step: Callable[[T], R], item: T) -> tuple[R, float]:
    """Return the step's result and the seconds that it took."""
    start = time.perf_counter()
    return step(item), time.perf_counter() - start


def _start_worker(parent: int, module: str) -> None:
    # Ctrl-C is for the parent alone, which then stops the workers.
    os.setpgid(0, 0)
    keep_freed_memory()
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    # Collecting garbage during an import finds none, and takes a sixth of its time.
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()


def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent has died, so that a killed run leaves no processes."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
