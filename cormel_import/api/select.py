"""`select`: copy some trees to Avro or JSON, or some traces to OTLP."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.api import signatures
from cormel_import.api.criteria import criteria_of
from cormel_import.api.options import takes
from cormel_import.errors import CormelError
from cormel_import.files.extensions import names_a_file
from cormel_import.files.outputs import check_output_file, output_file, output_folder
from cormel_import.formats.recursion import with_deep_stack
from cormel_import.sources.cormel.avro.conversion import (
    join_avro,
    write_json_lines,
    write_json_list,
)
from cormel_import.sources.cormel.choosing import Choice, choose
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.events.accounting import EventAccount, EventReports
from cormel_import.sources.spans.readers.detection import find_traces

if TYPE_CHECKING:
    from cormel_import.api.traces.selecting import SelectedTraces

_WRITERS = {
    ".avro": join_avro,
    ".json": write_json_list,
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
}


@dataclass(frozen=True)
class Selected:
    out: str
    trees_read: int
    trees: int
    files: list[str]
    events: EventAccount | None
    damaged: list[dict[str, str]]
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.Select)
def select(options: signatures.Select) -> "Selected | SelectedTraces":
    """`out` is one file if it ends in `.avro`, `.jsonl`, `.ndjson` or `.json`, else a folder."""
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import selecting

        return selecting.select(traces, options)
    if options.trace_ids:
        raise CormelError("--trace-id is for traces, and the input has none.")
    progress, target = options.progress, Path(options.out)
    is_file = names_a_file(options.out)
    if is_file:
        if target.suffix.lower() not in _WRITERS:
            raise CormelError(
                f"{target} must end in .avro, .jsonl, .ndjson or .json, or be a folder."
            )
        check_output_file(target, "select")
    choice = Choice(
        options.events,
        options.dcx_ids,
        options.sample,
        options.seed,
        EventReports.from_paths(options.unmatched, options.keys),
        options.skip_damaged,
        schema=Path(options.schema) if options.schema else None,
        copy_all=True,
        criteria=criteria_of(options, "tree"),
    )
    with (
        choose(options.inputs, choice, options.workers, progress) as chosen,
        progress.stage("write"),
    ):
        found = chosen.inputs
        if options.schema and not any(file.is_copy for file in chosen.whole.trees):
            raise CormelError("--schema is for trees in JSON, and the input has none.")
        if is_file:
            write = _WRITERS[target.suffix.lower()]
            with output_file(target, "select", found.paths) as path:
                with_deep_stack(partial(write, found.trees, path))
        files = [target] if is_file else _write_folder(found, target)
    return Selected(
        out=str(options.out),
        trees_read=chosen.read,
        trees=sum(chosen.kept.values()),
        files=[str(file) for file in files],
        events=chosen.events,
        damaged=found.damage_report(),
        notices=found.notices,
        seconds=progress.seconds,
    )


def _write_folder(inputs: TreeInputs, folder: Path) -> list[Path]:
    paths = [file.path for file in inputs.trees]
    names = [p.name if p.suffix.lower() == ".avro" else f"{p.stem}.avro" for p in paths]
    if len(set(names)) < len(names):
        # The parts of a partitioned folder have the same names in each partition.
        partitions = ([part for part in path.parent.parts if "=" in part] for path in paths)
        names = ["_".join([*parts, name]) for parts, name in zip(partitions, names, strict=True)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise CormelError(f"{count} inputs would be written as {name}. Name a file with --out.")
    with output_folder(folder, "select", inputs.paths) as output:
        for file, name in zip(inputs.trees, names, strict=True):
            join_avro([file], output.draft / name)
        return output.publish()
