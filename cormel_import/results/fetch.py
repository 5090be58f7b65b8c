"""Describe the result of `fetch events` and `fetch traces`."""

from dataclasses import dataclass

from cormel_import.choices import FetchKind
from cormel_import.results.diagnostics import Diagnostics


@dataclass(frozen=True, kw_only=True)
class FetchResult(Diagnostics):
    """Holds the result of `fetch_events` and `fetch_traces`."""

    kind: FetchKind
    url: str
    # The window that was fetched, in ISO 8601. It includes `since` and not `until`.
    since: str
    until: str
    # The number of events or traces in the folder.
    count: int
    complete: bool
    # If the fetch is complete, this says how that is known.
    evidence: str
    # If it is not, these sentences say what is missing.
    missing: list[str]
    # Whether the fetch stopped before the window's end, and another run would go on from there.
    can_resume: bool
    out: str
    files: list[str]
    # The number of HTTP requests, retries included.
    requests: int
