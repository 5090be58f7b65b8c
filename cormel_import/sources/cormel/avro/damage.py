"""Run a step over the splits of tree files, and on request skip any file that proves damaged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.sources.cormel.inputs import TreeInputs, require_trees

ArgumentT = TypeVar("ArgumentT")
ResultT = TypeVar("ResultT")


def map_splits(
    stage: str,
    step: Callable[[tuple[FileSplit, ArgumentT]], ResultT],
    jobs: Sequence[tuple[FileSplit, ArgumentT]],
    inputs: TreeInputs,
    workers: Workers,
) -> list[ResultT]:
    """Return the step's result for each job, which is a split and a further argument.

    With `inputs.skip_damaged`, a damaged file moves from `inputs.trees` to `inputs.damaged`, and
    the results of all its splits are left out.
    """
    file_names = [split.file.path.name for split, _ in jobs]
    if not inputs.skip_damaged:
        return workers.map(stage, step, jobs, file_names)
    results = workers.map(stage, partial(_catch_damage, step), jobs, file_names)
    damaged_paths = set()
    for result in results:
        if isinstance(result, BadFileError) and result.path not in damaged_paths:
            damaged_paths.add(result.path)
            inputs.damaged.append(result)
    inputs.trees = inputs.undamaged_trees()
    require_trees(inputs)
    return [
        result
        for (split, _), result in zip(jobs, results, strict=True)
        if split.file.path not in damaged_paths and not isinstance(result, BadFileError)
    ]


def _catch_damage(
    step: Callable[[tuple[FileSplit, ArgumentT]], ResultT], job: tuple[FileSplit, ArgumentT]
) -> ResultT | BadFileError:
    try:
        return step(job)
    except BadFileError as error:
        return error
