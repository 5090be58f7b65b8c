"""Describe a fetch: what it is to get, from where, and by which fetcher."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cormel_import.choices import FetchKind, TimeOrDuration
from cormel_import.fetching.client import Client
from cormel_import.fetching.server import Server
from cormel_import.fetching.spool import Spool
from cormel_import.fetching.window import TimeWindow
from cormel_import.files.fetch_manifests import FetchManifest
from cormel_import.formats.text.timestamps import as_datetime
from cormel_import.progress import Progress


class Fetcher(Protocol):
    """Fills a spool with the events or the traces of its checkpoint's window."""

    def fetch(self) -> None:
        """Go on from the checkpoint, and commit at each step. Raise ServerError to stop early."""

    def position(self) -> int:
        """Return the time before which the window has been fetched."""

    def evidence(self) -> str:
        """Return the sentences that say how a fetch without gaps knows that it has none."""


@dataclass(frozen=True)
class FetchJob:
    """Says what to fetch, from where, and into which folder."""

    kind: FetchKind
    server: Server
    # The options that choose the events or traces, by name, with None for any that is not set.
    filters: dict[str, str | None]
    since: TimeOrDuration
    until: TimeOrDuration | None
    new_fetcher: Callable[[Client, Spool], Fetcher]
    out: Path
    replace: bool
    progress: Progress
    max_traces: int | None = None

    def selection(self) -> dict[str, str]:
        """Return all that decides, beside the URL and the window, what the server returns."""
        selection = {name: value for name, value in self.filters.items() if value}
        if headers := sorted(self.server.headers.items()):
            # A header may name a tenant. Its value is not stored, in case it is private.
            names = ", ".join(name for name, _ in headers)
            selection["headers"] = f"{names} (digest {_digest(headers)[:8]})"
        return selection

    def command_digest(self) -> str:
        """Return a digest that is the same whenever the same command is typed."""
        return _digest([self.server.url, self.selection(), self.since, self.until])

    def how_to_resume(self) -> str:
        """Return the sentence that tells the user how to go on with this fetch."""
        without = ", without --replace" if self.replace else ""
        return f"To resume, run the same command again{without}."

    def unfinished_manifest(self, window: TimeWindow) -> FetchManifest:
        """Return the manifest of this fetch before it has written any file."""
        return FetchManifest(
            url=self.server.url,
            selection=self.selection(),
            since=as_datetime(window.start).isoformat(),
            until=as_datetime(window.end).isoformat(),
            count=0,
            missing=[f"It has not finished, and none of its {self.kind} are in the folder yet."],
            evidence="",
            files={},
        )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()
