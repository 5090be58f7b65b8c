"""Recognise a file of CorMel trees by its start, without importing the rest of this source."""

from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.detection import FileFormat, FileStart


def looks_like_trees(path: Path, start: FileStart) -> bool:
    """Return True if the file's first JSON object, or its Avro schema, has the fields of a tree."""
    if start.format == FileFormat.JSON:
        outer, inner = start.json_names
        return {"dcxid", "tsegment"} <= outer or {"dcxid", "treeid", "tsegments"} <= outer | inner
    if start.format == FileFormat.AVRO:
        try:
            return "TSegment" in open_container(path).schema
        except BadFileError:
            # Whichever source reads the file will report the damage.
            return False
    return False
