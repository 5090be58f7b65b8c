"""The whole graph of a few trees, as one table per label and type."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cormel_import.cormel.build import build_graph
from cormel_import.graph.tables import GraphPart, combine
from cormel_import.inputs import Inputs
from cormel_import.progress import Progress
from cormel_import.workers import Workers


def whole_graph(inputs: Inputs, labels: tuple[str, ...]) -> GraphPart:
    with TemporaryDirectory(prefix="cormel-import-") as scratch:
        built = build_graph(
            inputs, labels, Workers(Progress()), Path(scratch), lambda _, part: part
        )
    return combine(built.parts)
