"""Sort the files and folders that a user names into trees and events."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from cormel_import.avro.container import Container, Span, open_container, split
from cormel_import.avro.schema import SchemaError, Type, parse_schema
from cormel_import.cormel.tree_schema import check_tree_schema, holds_trees
from cormel_import.errors import BadFileError, CormelError
from cormel_import.events.extract import NotAnExtractError, read_extract
from cormel_import.events.summary import holds_events, read_summary
from cormel_import.outputs import OWN_FOLDER
from cormel_import.progress import Progress

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
# White space and byte order marks, in UTF-8 or UTF-16.
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"


@dataclass
class Inputs:
    """Files are in input order. `notices` are sentences for the user."""

    skip_damaged: bool = False
    trees: list[Container] = field(default_factory=list)
    event_files: dict[Path, pl.DataFrame] = field(default_factory=dict)
    damaged: list[BadFileError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # The notices about incomplete extracts, without their folders.
    shortfalls: list[str] = field(default_factory=list)

    @property
    def events(self) -> pl.DataFrame | None:
        return pl.concat(self.event_files.values()) if self.event_files else None

    @property
    def paths(self) -> list[Path]:
        return [*(file.path for file in self.trees), *self.event_files]

    def spans(self) -> list[Span]:
        return [span for file in self.trees for span in split(file)]

    def damage_report(self) -> list[dict[str, str]]:
        return [{"name": error.path.name, "cause": error.cause} for error in self.damaged]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.trees)


@dataclass(frozen=True)
class Listed:
    """A file; and whether the user named it, or only its folder."""

    path: Path
    named: bool


def list_files(
    paths: Paths,
    notices: list[str],
    endings: tuple[str, ...] = (".avro", *JSON_ENDINGS),
    by_name: bool = True,
) -> list[Listed]:
    """Each file once, by name or else as given. A folder gives its own files with these endings."""
    found: dict[Path, Listed] = {}
    passed_over = []
    for path in as_paths(paths):
        if not path.exists():
            raise CormelError(f"{path} does not exist.")
        if not path.is_dir():
            found[path.resolve()] = Listed(path, named=True)
            continue
        for entry in sorted(path.iterdir()):
            wanted = entry.suffix.lower() in endings and entry.name[0] != "."
            if wanted and not entry.is_dir():
                found.setdefault(entry.resolve(), Listed(entry, named=False))
            elif entry.name != OWN_FOLDER:
                passed_over.append(entry)
    if names := [f"{p}{'/' * p.is_dir()}" for p in passed_over if p.resolve() not in found]:
        notices.append(f"Passed over: {', '.join(names)}.")
    order = sorted(found, key=lambda real: (found[real].path.name, real)) if by_name else found
    return [found[real] for real in order]


def files_ending(
    paths: Paths, endings: tuple[str, ...], progress: Progress, by_name: bool = True
) -> list[Path]:
    notices: list[str] = []
    files = [listed.path for listed in list_files(paths, notices, endings, by_name)]
    if not files:
        raise CormelError(" ".join([f"The input has no {' or '.join(endings)} file.", *notices]))
    for notice in notices:
        progress.notice(notice)
    return files


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def is_json(path: Path) -> bool:
    """By its ending or, if that says nothing, by how it starts."""
    if path.suffix.lower() in (".avro", *JSON_ENDINGS):
        return path.suffix.lower() != ".avro"
    with path.open("rb") as stream:
        return stream.read(1024).lstrip(_BEFORE_JSON)[:1] in (b"{", b"[")


def gather(
    paths: Paths = (),
    events: Paths = (),
    skip_damaged: bool = False,
    take_json: Callable[[Path], bool] | None = None,
) -> Inputs:
    """Read headers and events. What `events` names is taken for its events alone.

    `take_json` is offered each JSON file that `paths` names, and says whether it has taken it.
    """
    inputs = Inputs(skip_damaged)
    files = {file.path.resolve(): (file, False) for file in list_files(events, inputs.notices)}
    files |= {file.path.resolve(): (file, True) for file in list_files(paths, inputs.notices)}
    for file, trees_too in sorted(files.values(), key=lambda pair: pair[0].path.name):
        try:
            offered = trees_too and file.named and is_json(file.path)
            if not (offered and take_json and take_json(file.path)):
                _add(inputs, file, trees_too)
        except BadFileError as error:
            if not skip_damaged:
                raise
            inputs.damaged.append(error)
    if as_paths(events) and not inputs.event_files and not inputs.damaged:
        raise CormelError(f"There are no events in {', '.join(map(str, as_paths(events)))}.")
    return inputs


def gather_events(events: Paths, progress: Progress) -> tuple[Inputs, pl.DataFrame]:
    with progress.stage("read events"):
        inputs = gather(events=events)
    if inputs.events is None:
        raise CormelError("No event files were named.")
    for notice in inputs.notices:
        progress.notice(notice)
    return inputs, inputs.events


def require_trees(inputs: Inputs) -> None:
    if not inputs.trees:
        found = [*map(str, inputs.damaged), *inputs.notices]
        found += [f"{path} holds events." for path in inputs.event_files]
        raise CormelError(" ".join(["The input has no usable file of CorMel trees.", *found]))


def read_schema(file: Container) -> Type:
    try:
        return parse_schema(file.schema)
    except SchemaError as error:
        raise BadFileError(file.path, f"has a schema that cannot be used: {error}") from None


def _add(inputs: Inputs, listed: Listed, trees_too: bool) -> None:
    path = listed.path
    if not path.name.isprintable():
        raise BadFileError(path, "has a name with control characters or invalid bytes: rename it")
    if is_json(path):
        _add_extract(inputs, listed)
        return
    file = open_container(path)
    schema = read_schema(file)
    if holds_trees(schema):
        if trees_too:
            _add_trees(inputs, file, schema)
        elif listed.named:
            raise BadFileError(path, "holds CorMel trees, where events are wanted")
    elif holds_events(schema):
        inputs.event_files[path] = read_summary(path)
    else:
        raise BadFileError(
            path,
            f"has another schema ({schema.name or schema.kind}): it holds neither CorMel trees "
            "(USegment) nor events (AppEventSummary)",
        )


def _add_trees(inputs: Inputs, file: Container, schema: Type) -> None:
    try:
        left_out = check_tree_schema(schema)
    except SchemaError as error:
        raise BadFileError(file.path, f"has another schema than CorMel's: {error}") from None
    inputs.trees.append(file)
    notice = f"These fields are not scalar, and so are not in the graph: {', '.join(left_out)}."
    if left_out and notice not in inputs.notices:
        inputs.notices.append(notice)


def _add_extract(inputs: Inputs, listed: Listed) -> None:
    try:
        extract = read_extract(listed.path)
    except NotAnExtractError:
        if listed.named:
            raise
        inputs.notices.append(f"Passed over: {listed.path}, which is not an Elasticsearch extract.")
        return
    inputs.event_files[listed.path] = extract.events
    if extract.shortfalls:
        shortfall = f"is incomplete: {'; '.join(extract.shortfalls)}."
        inputs.notices.append(f"{listed.path} {shortfall}")
        inputs.shortfalls.append(f"{listed.path.name} {shortfall}")
