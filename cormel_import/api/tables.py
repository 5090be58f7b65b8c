"""The `tables` commands: any tables into Neo4j, by a mapping file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.api import options as o
from cormel_import.api import signatures
from cormel_import.api.options import takes
from cormel_import.destinations.files import (
    Details,
    Opener,
    Written,
    counted,
    to_import_files,
    working,
)
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import CormelError
from cormel_import.files.decompression import is_encoding
from cormel_import.files.outputs import output_file, output_folder
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.neo4j.bolt.stored_schema import StoredGraph
from cormel_import.progress import Progress
from cormel_import.sources.tables.mapping.document import schema_text
from cormel_import.sources.tables.source import find_inputs, tables_source, telling_mistakes
from cormel_import.sources.tables.synthetic import write_shop
from cormel_import.sources.tables.transform import split_reader as reading

# Tables are often packed much tighter than trees, so fewer bytes of them are worth the workers.
_PACKING = 2


@dataclass(frozen=True)
class TablesRun:
    """`sources` and `entries` account for every row. `written` is what the graph has, or gained."""

    sources: dict[str, dict[str, int]]
    entries: list[dict[str, Any]]
    written: Written
    rejected: Rejects
    seconds: dict[str, float]


@dataclass(frozen=True)
class Drafted:
    """`guesses` has each key and foreign key, with how sure it is."""

    out: str
    guesses: list[dict[str, str]]


@takes(signatures.TablesDraft)
def tables_draft(options: signatures.TablesDraft) -> Drafted:
    """`data` is files and folders, or a dictionary of frames."""
    from cormel_import.sources.tables.draft.discovery import discover
    from cormel_import.sources.tables.draft.mapping_writer import draft_mapping

    if options.encoding and not is_encoding(options.encoding):
        raise CormelError(f"--encoding names no encoding: {options.encoding}.")
    out = Path(options.out)
    found = discover(options.data, out.parent, options.encoding)
    with (
        output_file(out, "tables draft", found.paths) as path,
        working(_size(found.paths), reading.__name__, options) as (workers, scratch),
    ):
        text, guesses = draft_mapping(found, out, workers, scratch)
        path.write_text(text, "utf-8")
    return Drafted(str(out), guesses)


@takes(signatures.TablesCheck)
def tables_check(options: signatures.TablesCheck) -> TablesRun:
    """Do all that a load does but the writing. Only `rejects`, if it is given, makes a file."""
    write = partial(counted, options=options)
    return _run(options, options.progress, write, keep_rejects=bool(options.rejects))


@takes(signatures.TablesBuildCsv)
def tables_build_csv(options: signatures.TablesBuildCsv) -> TablesRun:
    """Write the CSVs, `import.args` and `manifest.json`."""
    return _run(options, options.progress, partial(to_import_files, options=options))


@takes(signatures.TablesLoad)
def tables_load(options: signatures.TablesLoad) -> TablesRun:
    """Bulk-load a new database or, with `append` or `uri`, add to a running one."""
    from cormel_import.destinations.databases import append_lock, to_database

    if options.all_new and not options.adds:
        raise CormelError("--all-new goes with --append or --uri.")
    write = partial(to_database, options=options, all_new=options.all_new)
    with append_lock(options) as session:
        stored = StoredGraph(session) if session else None
        return _run(options, options.progress, write, stored, all_new=options.all_new)


@takes(signatures.TablesGenerate)
def tables_generate(options: signatures.TablesGenerate) -> dict[str, int]:
    """Return the rows of each file."""
    with output_folder(Path(options.folder), "tables") as output:
        rows = write_shop(output.draft, options.orders, options.seed)
        output.publish()
    return rows


@takes(signatures.TablesSchema)
def tables_schema(_: signatures.TablesSchema) -> dict[str, Any]:
    """The JSON Schema of a mapping."""
    return dict(json.loads(schema_text()))


def _run(
    options: o.Mapped,
    progress: Progress,
    write: Callable[[Opener[KeyedSource]], tuple[Written, Details]],
    stored: StoredGraph | None = None,
    all_new: bool = False,
    keep_rejects: bool = True,
) -> TablesRun:
    inputs = find_inputs(options.mapping, options.sources, progress, stored, all_new)
    with (
        telling_mistakes(inputs.document),
        setting_aside(options.rejects, ".csv", inputs.paths, keep_rejects) as aside,
    ):
        open_source = partial(tables_source, inputs, aside)
        written, details = write(Opener(open_source, _size(inputs.paths), reading.__name__))
    return TablesRun(
        details["sources"], details["entries"], written, aside.summary, progress.seconds
    )


def _size(paths: list[Path]) -> int:
    return _PACKING * sum(path.stat().st_size for path in paths)
