"""Join Zipkin's rows into spans, once the shuffle has brought the rows of each trace together."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.otlp.wire import SIZE_MASK, Int64Array
from cormel_import.sources.spans.readers import translation
from cormel_import.sources.spans.readers.otlp_columns import write_traces
from cormel_import.sources.spans.readers.splits import OtlpMessage, ZipkinRows
from cormel_import.sources.spans.readers.zipkin.fragments import find_spans
from cormel_import.sources.spans.readers.zipkin.rows import read_rows, write_spans
from cormel_import.sources.spans.values.loading import load_texts
from cormel_import.sources.spans.values.tree import ValueTree


def join_rows(rows: ZipkinRows) -> Iterator[OtlpMessage]:
    """Yield the spans that valid rows make up, in messages for the files that they came from."""
    tree = ValueTree()
    for batch in _batches_of_whole_traces(rows):
        tree.clear()
        try:
            yield from _join_batch(tree, rows.file_numbers[batch], rows.texts[batch])
        except ValueError as error:
            raise CormelError(f"One of Zipkin's traces cannot be read: {error}.") from None


def _batches_of_whole_traces(rows: ZipkinRows) -> list[Int64Array]:
    order = np.argsort(rows.low_trace_ids, kind="stable")
    trace_ids = rows.low_trace_ids[order]
    ends = rows.texts.str.len_bytes().to_numpy()[order].cumsum()
    batch_starts = np.flatnonzero(np.diff(ends // translation.BATCH_BYTES)) + 1
    trace_starts = np.unique(np.searchsorted(trace_ids, trace_ids[batch_starts]))
    return [batch for batch in np.split(order, trace_starts) if len(batch)]


def _join_batch(tree: ValueTree, file_numbers: Int64Array, texts: pl.Series) -> list[OtlpMessage]:
    rows = read_rows(load_texts(tree, texts))
    fragments, occurrences = find_spans(rows, texts)
    spans, origins = write_spans(rows, fragments)
    files, file_places = np.unique(file_numbers[occurrences.rows], return_inverse=True)
    origins = origins._replace(places=origins.places[occurrences.spans])
    slices = write_traces(tree, spans[occurrences.spans], origins, file_places, len(files))
    protobufs = (tree.buffer.data[slice_ >> 32 :][: slice_ & SIZE_MASK] for slice_ in slices)
    return [
        OtlpMessage(file_number, protobuf.tobytes(), lambda: "one of its spans")
        for file_number, protobuf in zip(files.tolist(), protobufs, strict=True)
    ]
