"""Decode CorMel files into one table of segments per label, and derive the segments' keys."""

from collections.abc import Iterator

import numpy as np

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch, Decoder
from cormel_import.formats.avro.kernel import MAX_DEPTH
from cormel_import.formats.avro.program import Projection
from cormel_import.sources.cormel.avro.schema_check import REQUIRED
from cormel_import.sources.cormel.model import T, U, child_fields


def read_trees(span: FileSplit, labels: tuple[str, ...]) -> Iterator[Batch]:
    """Each table is in input order, whatever the order of the fields in the file's schema."""
    wants = {
        label: Projection(
            {
                name: child if child in labels else None
                for name, child in child_fields(label).items()
            }
        )
        for label in labels
    }
    for batch in Decoder(span.file, wants).batches(span):
        _check_required(batch)
        _check_depth(batch)
        for label, table in batch.tables.items():
            if label not in (U, T) and (table.parent[1:] < table.parent[:-1]).any():
                batch.tables[label] = table.take(np.argsort(table.parent, kind="stable"))
        yield batch


def read_tree_keys(span: FileSplit, also: str | None = None) -> Iterator[Batch]:
    """Only DcxId, TreeId and the field `also`, in a table of Us; the rest is passed over."""
    want = Projection(only=frozenset([*REQUIRED[U], also or "DcxId"]))
    for batch in Decoder(span.file, {U: want}).batches(span):
        _check_required(batch)
        yield batch


def _check_depth(batch: Batch) -> None:
    table = batch.tables[T]
    if table.depth.max(initial=0) > MAX_DEPTH:
        place = batch.describe_position(table.root[table.depth.argmax()])
        raise BadFileError(
            batch.split.file.path,
            f"is refused: {place} nests deeper than the limit of {MAX_DEPTH:,}",
        )


def _check_required(batch: Batch) -> None:
    for label, table in batch.tables.items():
        for name in REQUIRED.get(label, ()) if len(table) else ():
            present = table.present[:, table.columns[name].cell]
            if not present.all():
                place = batch.describe_position(table.root[present.argmin()])
                raise BadFileError(batch.split.file.path, f"is refused: {place} has no {name}")
