"""Estimate the size of the graph from the first blocks of a few files."""

from collections import Counter
from contextlib import suppress

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, FileSplit, read_blocks
from cormel_import.graph.schema import GraphSize
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.model import H, T, U

SAMPLED_FILES, SAMPLED_BYTES = 6, 200_000
_COUNTED = ("nodes", "relationships", "values", "text_bytes")


def estimate_size(files: list[Container], labels: tuple[str, ...]) -> GraphSize:
    """As if no segment were repeated. Damage is for the scan to report."""
    counts: Counter[str] = Counter()
    for file in files[:: len(files) // SAMPLED_FILES + 1]:
        with suppress(BadFileError):
            counts += _sample(file, labels)
    scale = sum(file.size - file.body_start for file in files) / max(counts.pop("sampled", 0), 1)
    nodes, links, values, text = (round(counts[name] * scale) for name in _COUNTED)
    advice = "Try --filter-first, --skip-ae or fewer files"
    return GraphSize(nodes, links, values, text, relationship_values=5 * links, advice=advice)


def _sample(file: Container, labels: tuple[str, ...]) -> Counter[str]:
    end = file.body_start
    for block in read_blocks(FileSplit(file, file.body_start, file.size), decompress=False):
        if (end := block.end) - file.body_start > SAMPLED_BYTES:
            break
    counts = Counter(sampled=end - file.body_start)
    for batch in read_trees(FileSplit(file, file.body_start, end), labels):
        for label, table in batch.tables.items():
            if label != U:
                counts["relationships"] += len(table)
            if label in (U, T, H):
                texts = [c.cell for c in table.columns.values() if c.kind in ("string", "bytes")]
                sizes = (table.cells[:, texts] & 0xFFFFFFFF)[table.present[:, texts]]
                # We add a key and nodeType to all, and a file name and one more to Us and Ts.
                added, added_text = (2, 40) if label == H else (4, 65 + len(file.path.name))
                counts["nodes"] += len(table)
                counts["values"] += int(table.present.sum()) + added * len(table)
                counts["text_bytes"] += int(sizes.sum()) + added_text * len(table)
    return counts
