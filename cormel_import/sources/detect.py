"""Tell CorMel trees from distributed traces. This is the only place that asks which an input is.

Each source has a light `detection` module that recognises its own files. Its other modules are
imported only once its kind is found, which keeps start-up short.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files.fetch_manifests import InputFetch, find_fetches, notify_of_fetches
from cormel_import.files.input_paths import as_paths, list_files
from cormel_import.formats.detection import FileFormat, read_long_start
from cormel_import.sources.cormel.detection import looks_like_trees
from cormel_import.sources.spans.readers.detection import SpanDetector, SpanInputs
from cormel_import.sources.trace_files import InputSettings, TraceFiles
from cormel_import.tracing.store import TraceStore

if TYPE_CHECKING:
    from neo4j import Session


def detect_files(settings: InputSettings) -> TraceFiles:
    """Look at the start of each input file, and return the reader for their kind."""
    span_inputs = _find_span_inputs(settings)
    fetches = used_fetches(settings, has_spans=bool(span_inputs))
    if fetches and not span_inputs and not list_files(settings.inputs, [], None):
        reasons = filter(None, (fetch.notice() for fetch in fetches))
        raise CormelError(" ".join(["The input has no traces or trees.", *reasons]))
    notify_of_fetches(fetches, settings.progress)
    if span_inputs:
        from cormel_import.sources.spans.files import SpanFiles

        return SpanFiles(span_inputs, settings)
    from cormel_import.sources.cormel.files import TreeFiles

    return TreeFiles(settings)


def detect_database(session: "Session", settings: InputSettings, wants_spans: bool) -> TraceStore:
    """Return the store of a loaded graph. If it has both kinds, `wants_spans` decides."""
    query = "RETURN EXISTS { (:Trace) }, EXISTS { (:Usegment) }"
    has_spans, has_trees = session.run(query).values()[0]
    if has_spans and (wants_spans or not has_trees):
        from cormel_import.sources.spans.database.store import SpanDatabaseStore

        return SpanDatabaseStore(session, settings.progress)
    from cormel_import.sources.cormel.database.store import TreeDatabaseStore

    return TreeDatabaseStore(session, settings)


def used_fetches(settings: InputSettings, has_spans: bool) -> list[InputFetch]:
    """Return the fetches among the inputs, without those of events if no events are used."""
    # A fetch of traces that has no files leaves a folder which is taken for one of trees.
    fetches = find_fetches(settings.inputs, "traces")
    if not (has_spans or settings.ignore_events):
        fetches += find_fetches([*as_paths(settings.inputs), *as_paths(settings.events)], "events")
    return fetches


def _find_span_inputs(settings: InputSettings) -> SpanInputs | None:
    """Ask both sources about each file. Return the files of spans, or None if there are none."""
    spans = SpanDetector(settings.columns)
    tree_files: list[Path] = []
    for file in list_files(settings.inputs, spans.inputs.notices, None):
        if not file.path.is_file():
            spans.add_other(file)
            continue
        try:
            start = read_long_start(file.path)
        except (BadFileError, PermissionError) as error:
            spans.add_unreadable(file, error)
            continue
        # With --column, the user has said that an Avro file is a table of spans.
        is_declared_table = bool(settings.columns) and start.format == FileFormat.AVRO
        if not is_declared_table and looks_like_trees(file.path, start):
            tree_files.append(file.path)
        else:
            spans.add(file, start)
    # Logs with trace ids go with spans, or alone, but not with trees.
    if not spans.span_files and (tree_files or not spans.log_files):
        if settings.columns:
            raise CormelError("--column names the columns of a table, and the input has none.")
        return None
    if tree_files:
        raise CormelError(
            f"{spans.span_files[0]} holds traces, and {tree_files[0]} CorMel trees. "
            "One run takes either, not both."
        )
    return spans.finish()
