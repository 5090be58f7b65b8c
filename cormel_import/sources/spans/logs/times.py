"""Read the times in a log table's cells, also in the spellings that only logs have."""

from contextlib import suppress

import numpy as np
import polars as pl

from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.sources.spans.readers.otlp_columns import time_field
from cormel_import.sources.spans.readers.tables.columns import Column
from cormel_import.sources.spans.readers.tables.times import read_times
from cormel_import.sources.spans.values.columns import Mask, Values
from cormel_import.sources.spans.values.tree import DOUBLE, INTEGER, NULL, TEXT

# The seconds from 1973 to 2262.
_PLAUSIBLE_SECONDS = (1e8, 9e9)
# A time that was never set is 0, or Go's zero time as text or as nanoseconds.
_UNSET_TIME = r"^(?:0$|0001-01-01|-6795364578871345152$)"
# Patterns, each with the usual spelling that replaces it.
_RESPELLINGS = (
    # Python and Log4j write `10:20:30,500`.
    (r"(:[0-9]{2}),([0-9])", "${1}.${2}"),
    # Go writes `+0100 CET`, and may add the reading of its monotonic clock.
    (r" ([+-][0-9]{4}) [A-Z]{3,5}(?: m=\S+)?$", "${1}"),
    # Web servers write `31/Dec/2024:10:20:30`.
    (r"^([0-9]{2})/([A-Za-z]{3})/([0-9]{4}):", "${1} ${2} ${3} "),
)


def is_unset_time(cells: Values) -> Mask:
    """Return whether each cell stands for no time."""
    is_unset: Mask = (cells.kinds == INTEGER) & (cells.payloads <= 0)
    is_unset |= cells.texts().str.contains(_UNSET_TIME).to_numpy()
    return is_unset


def with_dates(times: Values, dates: Values) -> Values:
    """Put its row's date before each time of day, and take the date's cell if there is no time."""
    is_time_of_day = times.texts().str.contains(r"^[0-9]{1,2}:").to_numpy() & (dates.kinds == TEXT)
    joined = dates[is_time_of_day].texts() + " " + times[is_time_of_day].texts()
    is_absent = times.kinds <= NULL
    return _with_texts(times, is_time_of_day, joined).with_rows(is_absent, dates[is_absent])


def read_log_times(cells: Values, name: str, has_trace: Mask) -> Int64Array:
    """Return times in nanoseconds. One that cannot be read is an error only in a trace's line."""
    cells = _respell(_with_whole_microseconds(cells))
    times = np.zeros(len(cells), np.int64)
    times[has_trace] = _parse_times(cells[has_trace], name)
    with suppress(ValueError):
        times[~has_trace] = _parse_times(cells[~has_trace], name)
    return times


def _parse_times(cells: Values, name: str) -> Int64Array:
    return time_field(name, read_times(cells, Column(name), field=""))[1]


def _with_whole_microseconds(cells: Values) -> Values:
    """Replace seconds that have a fraction with microseconds, which are read in bulk."""
    seconds = cells.slices_of(DOUBLE).view(np.float64)
    is_seconds = (seconds >= _PLAUSIBLE_SECONDS[0]) & (seconds < _PLAUSIBLE_SECONDS[1])
    microseconds = np.round(seconds[is_seconds] * 1e6).astype(np.int64)
    return cells.with_rows(is_seconds, Values.of_kind(cells.tree, INTEGER, microseconds))


def _respell(cells: Values) -> Values:
    texts = cells.texts()
    is_unusual = texts.str.contains("|".join(pattern for pattern, _ in _RESPELLINGS)).to_numpy()
    texts = texts.filter(is_unusual)
    for pattern, replacement in _RESPELLINGS:
        texts = texts.str.replace(pattern, replacement)
    return _with_texts(cells, is_unusual, texts)


def _with_texts(cells: Values, rows: Mask, texts: pl.Series) -> Values:
    slices = cells.tree.buffer.add_series(texts)
    return cells.with_rows(rows, Values.of_kind(cells.tree, TEXT, slices))
