"""Build the graph of a few trees in memory, for a picture, a report or a batch to append."""

from cormel_import.engine.workers import Workers
from cormel_import.files.working_folders import working_folder
from cormel_import.graph.tables import GraphPart, combine_parts
from cormel_import.progress import Progress
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.resolver.pipeline import build_graph


def build_graph_in_memory(inputs: TreeInputs, labels: tuple[str, ...]) -> GraphPart:
    """Run the resolver in this process, and return one table for each label and each type."""
    with working_folder() as scratch:
        built = build_graph(inputs, labels, Workers(Progress()), scratch, lambda _, part: part)
    return combine_parts(built.parts)
