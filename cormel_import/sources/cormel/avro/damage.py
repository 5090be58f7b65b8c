"""Run a step over spans of files; on request, leave out whole any file that proves damaged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.sources.cormel.inputs import TreeInputs, require_trees

X = TypeVar("X")
R = TypeVar("R")


def map_splits(
    stage: str,
    step: Callable[[tuple[FileSplit, X]], R],
    jobs: Sequence[tuple[FileSplit, X]],
    inputs: TreeInputs,
    workers: Workers,
) -> list[R]:
    """With `inputs.skip_damaged`, a damaged file moves from `inputs.trees` to `inputs.damaged`."""
    files = [span.file.path.name for span, _ in jobs]
    if not inputs.skip_damaged:
        return workers.map(stage, step, jobs, files)
    results = workers.map(stage, partial(_attempt, step), jobs, files)
    damaged = {r.path: r for r in reversed(results) if isinstance(r, BadFileError)}
    inputs.damaged += reversed(damaged.values())
    inputs.trees = [file for file in inputs.trees if file.path not in damaged]
    require_trees(inputs)
    return [
        result
        for (span, _), result in zip(jobs, results, strict=True)
        if span.file.path not in damaged and not isinstance(result, BadFileError)
    ]


def _attempt(
    step: Callable[[tuple[FileSplit, X]], R], job: tuple[FileSplit, X]
) -> R | BadFileError:
    try:
        return step(job)
    except BadFileError as error:
        return error
