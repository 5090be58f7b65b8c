"""Estimate the size of the graph by decoding the first blocks of a few files."""

from collections import Counter
from contextlib import suppress

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, FileSplit, read_blocks
from cormel_import.formats.avro.table import Table
from cormel_import.graph.schema import GraphSize
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.model import H, T, U

MAX_SAMPLED_FILES = 6
SAMPLED_BYTES_PER_FILE = 200_000
_VALUES_PER_RELATIONSHIP = 5
# The import adds a key and a nodeType to each node, and a file name and one more to each U and T.
# These are the numbers of such values, and their rough sizes without the file name.
_ADDED_HOP_VALUES = 2
_ADDED_HOP_BYTES = 40
_ADDED_CALL_VALUES = 4
_ADDED_CALL_BYTES = 65
# The decoder's cell for a text has its length in the low half.
_LENGTH_MASK = 0xFFFFFFFF


def estimate_size(files: list[Container], labels: tuple[str, ...]) -> GraphSize:
    """Estimate the graph as if no segment were repeated. Damage is left for the scan to report."""
    counts: Counter[str] = Counter()
    for file in files[:: len(files) // MAX_SAMPLED_FILES + 1]:
        with suppress(BadFileError):
            counts += _count_sample(file, labels)
    total_bytes = sum(file.size - file.body_start for file in files)
    scale = total_bytes / max(counts["sampled_bytes"], 1)
    relationships = round(counts["relationships"] * scale)
    return GraphSize(
        nodes=round(counts["nodes"] * scale),
        relationships=relationships,
        values=round(counts["values"] * scale),
        text_bytes=round(counts["text_bytes"] * scale),
        relationship_values=_VALUES_PER_RELATIONSHIP * relationships,
        advice="Try --filter-first, --skip-ae or fewer files",
    )


def _count_sample(file: Container, labels: tuple[str, ...]) -> Counter[str]:
    """Count the nodes, relationships, values and bytes of text in the file's first blocks."""
    end = file.body_start
    for block in read_blocks(FileSplit(file, file.body_start, file.size), decompress=False):
        end = block.end
        if end - file.body_start > SAMPLED_BYTES_PER_FILE:
            break
    counts = Counter(sampled_bytes=end - file.body_start)
    for batch in read_trees(FileSplit(file, file.body_start, end), labels):
        for label, table in batch.tables.items():
            if label != U:
                counts["relationships"] += len(table)
            # Nearly all As and Es are repeats, so they add relationships but hardly any nodes.
            if label not in (U, T, H):
                continue
            added_values = _ADDED_HOP_VALUES if label == H else _ADDED_CALL_VALUES
            added_bytes = (
                _ADDED_HOP_BYTES if label == H else _ADDED_CALL_BYTES + len(file.path.name)
            )
            counts["nodes"] += len(table)
            counts["values"] += int(table.present.sum()) + added_values * len(table)
            counts["text_bytes"] += _count_text_bytes(table) + added_bytes * len(table)
    return counts


def _count_text_bytes(table: Table) -> int:
    cells = [column.cell for column in table.columns.values() if column.kind in ("string", "bytes")]
    sizes = table.cells[:, cells] & _LENGTH_MASK
    return int(sizes[table.present[:, cells]].sum())
