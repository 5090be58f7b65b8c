"""`load`: from trees or traces to a running, checked Neo4j database."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cormel_import.api import signatures
from cormel_import.api.build_csv import Manifest, tree_opener
from cormel_import.api.db import ServerStatus
from cormel_import.api.options import takes
from cormel_import.destinations.databases import to_new_database
from cormel_import.sources.spans.readers.detection import find_traces

if TYPE_CHECKING:
    from cormel_import.api.traces.building import LoadedTraces


@dataclass(frozen=True)
class Loaded(Manifest):
    server: ServerStatus
    reused_csv: bool
    notices: list[str]
    seconds: dict[str, float]


@takes(signatures.Load)
def load(options: signatures.Load) -> "Loaded | LoadedTraces":
    """Build the graph in the folder `db`, and leave its server running.

    An existing database stays as it is until the new one has passed its check. The CSVs are
    deleted at the end, unless `csv` names a folder to keep them in.
    """
    if traces := find_traces(options.inputs, options.columns):
        from cormel_import.api.traces import building

        return building.load(traces, options)
    notices: list[str] = []
    made = to_new_database(tree_opener(options, options.progress, notices), options)
    return Loaded(
        **made.manifest,
        server=made.server,
        reused_csv=made.reused_csv,
        notices=notices,
        seconds=options.progress.seconds,
    )
