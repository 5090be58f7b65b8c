"""`select`, for traces."""

from dataclasses import dataclass
from pathlib import Path

from cormel_import.api import signatures
from cormel_import.api.traces.opening import captured, choice_of
from cormel_import.errors import CormelError
from cormel_import.files.extensions import names_a_file
from cormel_import.files.outputs import check_output_file, output_file, output_folder
from cormel_import.sources.spans.choosing import choose
from cormel_import.sources.spans.otlp_writer import FORMS, write_traces
from cormel_import.sources.spans.readers.detection import SpanInputs

IN_A_FOLDER = "traces.jsonl"


@dataclass(frozen=True)
class SelectedTraces:
    out: str
    traces_read: int
    traces: int
    files: list[str]
    damaged: list[dict[str, str]]
    notices: list[str]
    seconds: dict[str, float]


def select(inputs: SpanInputs, options: signatures.Select) -> SelectedTraces:
    target, paths = Path(options.out), [file.path for file in inputs.files]
    choice = choice_of(options)
    if is_file := names_a_file(options.out):
        if target.suffix.lower() not in FORMS:
            raise CormelError(f"{target} must end in .json, .jsonl or .binpb, or be a folder.")
        check_output_file(target, "select", paths)
    with captured(inputs, options) as (found, workers, scratch):
        chosen = choose(found, choice, workers)
        if is_file:
            with output_file(target, "select", paths) as path:
                write_traces(found.spills, chosen.portions, workers, scratch, path)
        else:
            with output_folder(target, "select", paths) as output:
                path = output.draft / IN_A_FOLDER
                write_traces(found.spills, chosen.portions, workers, scratch, path)
                output.publish()
    return SelectedTraces(
        out=str(options.out),
        traces_read=chosen.read,
        traces=chosen.traces,
        files=[str(target if is_file else target / IN_A_FOLDER)],
        damaged=found.damage_report(),
        notices=found.notices + chosen.notices,
        seconds=options.progress.seconds,
    )
