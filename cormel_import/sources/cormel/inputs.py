"""Sort the files and folders that a user names into trees and events."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.decompression import read_leading_text
from cormel_import.files.input_paths import (
    JSON_EXTENSIONS,
    InputFile,
    as_paths,
    extension_of,
    list_files,
)
from cormel_import.formats.avro.container import Container, FileSplit, open_container, split_file
from cormel_import.formats.avro.schema import AvroType, SchemaError, parse_schema
from cormel_import.formats.text.delimited import NoHeaderError
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import DamagedFile
from cormel_import.sources.cormel.avro.conversion import holds_json_trees, json_to_avro
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema, holds_trees
from cormel_import.sources.events.completeness import missing_hits
from cormel_import.sources.events.extract import Extract, NotEventsError, read_extract
from cormel_import.sources.events.sheets import header_of, read_sheet
from cormel_import.sources.events.summary import holds_events, read_summary
from cormel_import.sources.events.table import FIELDS

_TABLE_ENDINGS = (".csv", ".tsv")
_ENDINGS = (".avro", *JSON_EXTENSIONS, *_TABLE_ENDINGS)


@dataclass
class TreeInputs:
    """Files are in input order. `notices` are sentences for the user."""

    skip_damaged: bool = False
    trees: list[Container] = field(default_factory=list)
    event_files: dict[Path, pl.DataFrame] = field(default_factory=dict)
    damaged: list[BadFileError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # The notices about incomplete extracts, without their folders.
    warnings: list[str] = field(default_factory=list)

    @property
    def events(self) -> pl.DataFrame | None:
        return pl.concat(self.event_files.values()) if self.event_files else None

    @property
    def paths(self) -> list[Path]:
        return [*(file.path for file in self.trees), *self.event_files]

    def undamaged_trees(self) -> list[Container]:
        """Return the tree files, without any that a pass over a copy has found damaged."""
        damaged_paths = {error.path for error in self.damaged}
        return [file for file in self.trees if file.path not in damaged_paths]

    def splits(self) -> list[FileSplit]:
        return [span for file in self.undamaged_trees() for span in split_file(file)]

    def damage_report(self) -> list[DamagedFile]:
        return [{"name": error.path.name, "cause": error.cause} for error in self.damaged]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.trees)


def format_of(path: Path) -> str:
    """`avro`, `json` or `table`: by the file's ending, or else by how it starts."""
    ending = extension_of(path)
    if ending in _ENDINGS:
        return "avro" if ending == ".avro" else "json" if ending in JSON_EXTENSIONS else "table"
    start = read_leading_text(path)
    if start.startswith(("{", "[")):
        return "json"
    return "table" if start[:4].isprintable() and not "Obj".startswith(start) else "avro"


def read_inputs(
    paths: Paths = (),
    events: Paths = (),
    skip_damaged: bool = False,
    scratch: Path | None = None,
    schema: str | None = None,
) -> TreeInputs:
    """Read headers and events. What `events` names is taken for its events alone.

    Trees that come as JSON are read by `schema`, or the usual one, and copied as Avro to `scratch`.
    """
    inputs = TreeInputs(skip_damaged)
    files = {}
    for named, trees_too in ((events, False), (paths, True)):
        for file in list_files(named, inputs.notices, _ENDINGS):
            files[file.path.resolve()] = (file, trees_too)
    extracts: dict[Path, Extract] = {}
    others = []
    for _, (file, trees_too) in sorted(files.items(), key=lambda f: (f[1][0].path.name, f[0])):
        path = file.path
        try:
            if not path.name.isprintable():
                raise BadFileError(
                    path, "has a name with control characters or invalid bytes: rename it"
                )
            form = format_of(path)
            if form == "avro":
                _add_avro(inputs, file, trees_too)
            elif form == "table":
                _add_table(inputs, file, files.keys())
            elif not holds_json_trees(path):
                extracts[path] = read_extract(path)
                inputs.event_files[path] = extracts[path].events
            elif trees_too and scratch:
                inputs.trees.append(json_to_avro(path, schema, scratch))
            else:
                raise NotEventsError(path, "holds CorMel trees, where events are wanted")
        except BadFileError as error:
            if isinstance(error, NotEventsError) and not file.is_explicit:
                others.append(str(path))
            elif skip_damaged:
                inputs.damaged.append(error)
            else:
                raise
    if others:
        inputs.notices.append(f"Skipped, with no events to add: {', '.join(others)}.")
    _note_shortfalls(inputs, extracts)
    _drop_copies(inputs, extracts)
    if as_paths(events) and not inputs.event_files and not inputs.damaged:
        raise CormelError(f"There are no events in {', '.join(map(str, as_paths(events)))}.")
    return inputs


def input_bytes(paths: Paths) -> int:
    return sum(file.path.stat().st_size for file in list_files(paths, [], _ENDINGS))


def read_event_inputs(events: Paths, progress: Progress) -> tuple[TreeInputs, pl.DataFrame]:
    with progress.stage("read events"):
        inputs = read_inputs(events=events)
    if inputs.events is None:
        raise CormelError("No event files were named.")
    for notice in inputs.notices:
        progress.notify(notice)
    return inputs, inputs.events


def read_tree_inputs(
    paths: Paths,
    events: Paths,
    skip_damaged: bool,
    scratch: Path,
    progress: Progress,
    schema: str | None = None,
) -> TreeInputs:
    with progress.stage("read events"):
        inputs = read_inputs(paths, events, skip_damaged, scratch, schema)
    require_trees(inputs)
    for notice in inputs.notices:
        progress.notify(notice)
    return inputs


def require_trees(inputs: TreeInputs) -> None:
    if not inputs.trees:
        found = [*map(str, inputs.damaged), *inputs.notices]
        found += [f"{path} holds events." for path in inputs.event_files]
        raise CormelError(" ".join(["The input has no usable file of CorMel trees.", *found]))


def read_schema(file: Container) -> AvroType:
    try:
        return parse_schema(file.schema)
    except SchemaError as error:
        raise BadFileError(file.path, f"has a schema that cannot be used: {error}") from None


def _add_avro(inputs: TreeInputs, listed: InputFile, trees_too: bool) -> None:
    path = listed.path
    file = open_container(path)
    schema = read_schema(file)
    if holds_trees(schema):
        if trees_too:
            try:
                check_tree_schema(schema)
            except SchemaError as error:
                raise BadFileError(path, f"has another schema than CorMel's: {error}") from None
            inputs.trees.append(file)
        elif listed.is_explicit:
            raise BadFileError(path, "holds CorMel trees, where events are wanted")
    elif holds_events(schema):
        inputs.event_files[path] = read_summary(path)
    else:
        raise BadFileError(
            path,
            f"has another schema ({schema.name or schema.kind}): it holds neither CorMel trees "
            "(USegment) nor events (AppEventSummary)",
        )


def _add_table(inputs: TreeInputs, listed: InputFile, all_files: Collection[Path]) -> None:
    path = listed.path
    try:
        header = header_of(path)
    except NoHeaderError as error:
        cause = (
            f"is not an Avro file, JSON or a table of events: it {error.cause}. "
            "For a table of spans, name its columns with --column"
        )
        # A part of a job that is none of these is damaged, and no stranger to pass over.
        is_part = extension_of(path) not in _TABLE_ENDINGS
        raise (BadFileError if is_part else NotEventsError)(path, cause) from None
    # Our own tables repeat events that are elsewhere: `--unmatched`, and `fum.csv` by its summary.
    is_unmatched = header[:2] == ["File", "Position"]
    has_summary = "extractName" in header and path.with_suffix(".avro").resolve() in all_files
    if has_summary or (is_unmatched and not listed.is_explicit):
        inputs.notices.append(f"Skipped: {path}, which only repeats events.")
    else:
        inputs.event_files[path] = read_sheet(path)


def _drop_copies(inputs: TreeInputs, extracts: Collection[Path]) -> None:
    """A summary beside its own extract, as `fum.avro` beside `fum.json`, brings no repeats."""
    for path in extracts:
        summary = path.with_suffix(".avro")
        if summary != path and summary in inputs.event_files:
            own, copy = (inputs.event_files[p].select(list(FIELDS)) for p in (path, summary))
            if own.equals(copy):
                del inputs.event_files[summary]


def _note_shortfalls(inputs: TreeInputs, extracts: dict[Path, Extract]) -> None:
    missing = missing_hits({path: extract.pages for path, extract in extracts.items()})
    for path, extract in extracts.items():
        if shortfalls := [*dict.fromkeys(missing.get(path, ())), *extract.faults]:
            sentence = f"is incomplete: {'; '.join(shortfalls)}."
            inputs.notices.append(f"{path} {sentence}")
            inputs.warnings.append(f"{path.name} {sentence}")
