"""The whole graph of a few trees, as one table per label and type."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cormel_import.engine.workers import Workers
from cormel_import.graph.tables import GraphPart, combine
from cormel_import.progress import Progress
from cormel_import.sources.cormel.build import build_graph
from cormel_import.sources.cormel.inputs import Inputs


def whole_graph(inputs: Inputs, labels: tuple[str, ...]) -> GraphPart:
    with TemporaryDirectory(prefix="cormel-import-") as scratch:
        built = build_graph(
            inputs, labels, Workers(Progress()), Path(scratch), lambda _, part: part
        )
    return combine(built.parts)
