"""Choose the writer of an export, by its file extension and the tool that will open it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from cormel_import.choices import ExportTool
from cormel_import.drawing.export.export_graph import ExportGraph
from cormel_import.drawing.export.gexf import write_gexf
from cormel_import.drawing.export.graphml import write_graphml
from cormel_import.errors import CormelError


def find_writer(path: Path, tool: ExportTool) -> Callable[[ExportGraph, Path], None]:
    """Return the function that writes this file, or raise if the tool cannot read its format."""
    extension = path.suffix.lower()
    if extension == ".gexf" and tool == "gephi":
        return write_gexf
    if extension == ".graphml":
        return partial(write_graphml, for_yed=tool == "yed")
    extensions = ".graphml or .gexf" if tool == "gephi" else ".graphml"
    raise CormelError(f"{path} must end in {extensions}.")
