"""Implement `select`, which copies some traces to OTLP, or some trees to Avro or JSON."""

from collections.abc import Sequence
from pathlib import Path

from cormel_import.api.command import command
from cormel_import.api.inputs import (
    check_finding_suits,
    open_files,
    parse_selection,
    read_saved_finding,
)
from cormel_import.errors import CormelError
from cormel_import.files.extensions import looks_like_file_name
from cormel_import.files.outputs import check_output_file, output_file, output_folder
from cormel_import.options.traces import Select
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.traces import SelectResult
from cormel_import.tracing.selection import select_traces


@command
def select(options: Select) -> SelectResult:
    """Copy the traces or trees that the options select.

    `out` is one file if its name has an extension, and otherwise a folder.
    """
    files = open_files(options)
    finding = read_saved_finding(options)
    check_finding_suits(finding, files.terms, options)
    selection = parse_selection(options, finding)
    if (options.unmatched or options.keys) and not selection.by_events:
        raise CormelError(
            "--unmatched and --keys need events that select the trees. Name them with --events, "
            "also if they lie in an input folder."
        )
    out = Path(options.out)
    is_file = looks_like_file_name(options.out)
    if is_file:
        _check_extension(out, files.copy_extensions)
        check_output_file(out, "select")
    with files.open_store() as store:
        selected = select_traces(store, selection)
        if is_file:
            with output_file(out, "select", store.paths) as draft:
                selected.copy_to_file(draft)
            written = [out]
        else:
            with output_folder(out, "select", store.paths) as output:
                selected.copy_to_folder(output.draft)
                written = output.publish()
        if options.sample and selected.count() > options.sample:
            options.progress.notify(
                "The input repeats some of the sampled trees. Every record of each is written, "
                "since repeats may differ."
            )
        return SelectResult(
            kind=store.terms.noun,
            out=str(options.out),
            files=[str(path) for path in written],
            trees_read=store.count(),
            trees=selected.count(),
            traces_read=store.count(),
            traces=selected.count(),
            events=selected.diagnostics().events,
            **diagnostics(options.progress, store.diagnostics().damaged),
        )


def _check_extension(out: Path, extensions: Sequence[str]) -> None:
    if out.suffix.lower() not in extensions:
        listed = f"{', '.join(extensions[:-1])} or {extensions[-1]}"
        raise CormelError(f"{out} must end in {listed}, or be a folder.")
