"""Decode a split of a CorMel file into batches, each with one table of segments per label."""

from collections.abc import Iterator

import numpy as np

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch, Decoder
from cormel_import.formats.avro.kernel import MAX_DEPTH
from cormel_import.formats.avro.program import Projection
from cormel_import.sources.cormel.avro.schema_check import REQUIRED_FIELDS
from cormel_import.sources.cormel.model import T, U, child_fields


def read_trees(split: FileSplit, labels: tuple[str, ...]) -> Iterator[Batch]:
    """Yield batches with a table for each of these labels. Other segments are skipped.

    Each table is in input order, whatever the order of the fields in the file's schema.
    """
    projections = {label: _projection(label, labels) for label in labels}
    for batch in Decoder(split.file, projections).batches(split):
        _check_required_fields(batch)
        _check_depth(batch)
        for label, table in batch.tables.items():
            # If the schema lists a T's child Ts before its other segments, those come out of order.
            if label not in (U, T) and (table.parent[1:] < table.parent[:-1]).any():
                batch.tables[label] = table.take(np.argsort(table.parent, kind="stable"))
        yield batch


def read_tree_keys(split: FileSplit, extra_field: str | None = None) -> Iterator[Batch]:
    """Yield batches with only a table of Us, which has DcxId, TreeId and any `extra_field`."""
    projection = Projection(only=frozenset([*REQUIRED_FIELDS[U], extra_field or "DcxId"]))
    for batch in Decoder(split.file, {U: projection}).batches(split):
        _check_required_fields(batch)
        yield batch


def _projection(label: str, labels: tuple[str, ...]) -> Projection:
    """Tell the decoder which table each child segment goes to. None skips the segment."""
    children = child_fields(label).items()
    return Projection({field: child if child in labels else None for field, child in children})


def _check_depth(batch: Batch) -> None:
    transactions = batch.tables[T]
    if transactions.depth.max(initial=0) > MAX_DEPTH:
        location = batch.describe_position(transactions.root[transactions.depth.argmax()])
        raise BadFileError(
            batch.split.file.path,
            f"is refused: {location} nests deeper than the limit of {MAX_DEPTH:,}",
        )


def _check_required_fields(batch: Batch) -> None:
    """Raise if a segment has null in a field that its key is made of."""
    for label, table in batch.tables.items():
        if not len(table):
            continue
        for name in REQUIRED_FIELDS.get(label, ()):
            is_present = table.present[:, table.columns[name].cell]
            if not is_present.all():
                location = batch.describe_position(table.root[is_present.argmin()])
                raise BadFileError(batch.split.file.path, f"is refused: {location} has no {name}")
