"""Find traces by the ids that a user has typed."""

from collections.abc import Sequence

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.progress import Progress
from cormel_import.sources.spans.readers.otlp_json import parse_hex_id
from cormel_import.tracing.calls import TRACE_NAME

_TRACE_ID_DIGITS = 32


def normalise_ids(typed_ids: Sequence[str]) -> list[str]:
    """Return the ids as the graph has them: 32 hex digits in lower case."""
    try:
        return [parse_hex_id(typed.strip(), _TRACE_ID_DIGITS, "value") for typed in typed_ids]
    except ValueError as error:
        raise CormelError(f"--trace-id cannot be used: {error}.") from None


def summaries_with_ids(
    summaries: pl.DataFrame, trace_ids: Sequence[str], progress: Progress
) -> pl.DataFrame:
    """Return the summaries of the traces with these ids, and tell the user of any that lack one."""
    matching = summaries.filter(pl.col(TRACE_NAME).is_in(trace_ids))
    missing = [trace_id for trace_id in trace_ids if trace_id not in matching[TRACE_NAME]]
    if missing:
        progress.notify(f"No trace has the id {', '.join(missing)}.")
    return matching
