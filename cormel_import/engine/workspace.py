"""Provide the workers and the scratch folder in which a job runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cormel_import.engine.workers import Workers, start_workers
from cormel_import.files.working_folders import working_folder
from cormel_import.progress import Progress


@contextmanager
def workspace(
    worker_count: int | None,
    input_bytes: int,
    progress: Progress,
    worker_module: str,
    scheduler: str | None = None,
) -> Iterator[tuple[Workers, Path]]:
    """Yield workers, as `start_workers` does, and a scratch folder that is deleted afterwards."""
    # A cluster's workers may see the current folder, but not this machine's /tmp.
    scratch_parent = Path.cwd() if scheduler else None
    with (
        working_folder(scratch_parent) as scratch,
        start_workers(worker_count, input_bytes, progress, scheduler, worker_module) as workers,
    ):
        yield workers, scratch
