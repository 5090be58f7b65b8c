"""Word the result of `fetch events` and `fetch traces`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from cormel_import.cli.summaries.phrases import Lines, plural
from cormel_import.formats.text.timestamps import as_timestamp, format_time_range

if TYPE_CHECKING:
    from cormel_import.results.fetch import FetchResult


def fetch(result: FetchResult) -> Lines:
    """Give the count and the window, and then say whether anything is missing."""
    start = as_timestamp(datetime.fromisoformat(result.since))
    end = as_timestamp(datetime.fromisoformat(result.until))
    fetched = plural(result.count, result.kind.removesuffix("s"))
    yield f"Fetched {fetched} {format_time_range(start, end)} into {result.out}."
    if result.complete:
        yield f"The fetch is complete. {result.evidence}"
        if not result.count:
            yield "If you expected some, check that window, which is in UTC, and any filter."
        return
    yield "The fetch is incomplete."
    yield from (f"  {sentence}" for sentence in result.missing)
    if result.can_resume:
        yield "To go on from there, remove the cause and run the command again, without --replace."
