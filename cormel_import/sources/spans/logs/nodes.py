"""Turn spilled log lines into the graph's Log nodes, and count them."""

from collections import Counter

import polars as pl

from cormel_import.formats.otlp.wire import read_messages
from cormel_import.formats.otlp.wire_writer import Buffer
from cormel_import.sources.spans.assembly.partitions import SpanSpills
from cormel_import.sources.spans.assembly.span_frames import attribute_columns
from cormel_import.sources.spans.logs.batches import RECORD
from cormel_import.sources.spans.logs.reading import read_origins
from cormel_import.sources.spans.model import LOG, PROPERTIES


def log_properties(spills: SpanSpills, lines: pl.DataFrame) -> pl.DataFrame:
    """Return the properties of some lines that have traces, and were read with their records."""
    built_in = lines.select(*PROPERTIES[LOG])
    if lines.is_empty():
        return built_in
    buffer = Buffer()
    scope_attributes = read_origins(spills, lines)["attributes"]
    slices = buffer.concatenate(
        buffer.add_series(lines[RECORD]), buffer.add_series(scope_attributes)
    )
    records = read_messages(buffer.data, slices, "LogRecord")
    return built_in.hstack(attribute_columns(records, LOG))


def count_logs(all_lines: int, lines_with_traces: int) -> Counter[str]:
    """Return the counts of log lines for a command's result."""
    return Counter(logs=lines_with_traces, logs_without_trace=all_lines - lines_with_traces)
