"""Tell CorMel trees from distributed traces. This is the only place that asks which an input is.

Each kind's modules are imported only once that kind is found, which keeps start-up short.
"""

from typing import TYPE_CHECKING

from cormel_import.sources.spans.readers.detection import find_traces
from cormel_import.sources.trace_files import InputSettings, TraceFiles
from cormel_import.tracing.store import TraceStore

if TYPE_CHECKING:
    from neo4j import Session


def detect_files(settings: InputSettings) -> TraceFiles:
    """Look at the start of each input file, and return the reader for their kind."""
    span_inputs = find_traces(settings.inputs, settings.columns)
    if span_inputs:
        from cormel_import.sources.spans.files import SpanFiles

        return SpanFiles(span_inputs, settings)
    from cormel_import.sources.cormel.files import TreeFiles

    return TreeFiles(settings)


def detect_database(session: "Session", settings: InputSettings, wants_spans: bool) -> TraceStore:
    """Return the store of a loaded graph. If it has both kinds, `wants_spans` decides."""
    holds_only_spans = "RETURN EXISTS { (:Trace) } AND NOT EXISTS { (:Usegment) }"
    if wants_spans or session.run(holds_only_spans).value()[0]:
        from cormel_import.sources.spans.database.store import SpanDatabaseStore

        return SpanDatabaseStore(session, settings.progress)
    from cormel_import.sources.cormel.database.store import TreeDatabaseStore

    return TreeDatabaseStore(session, settings)
