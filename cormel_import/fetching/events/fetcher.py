"""Spool every event of a window once, and compare their number with the server's count.

No cursor outlasts a run, so the checkpoint is the time of the last event in the spool. A new cursor
starts at that time, after the events of that time have been deleted. The same step recovers from a
cursor that has expired, and from a page with a failed shard.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from cormel_import.fetching.client import Client
from cormel_import.fetching.events.cursors import (
    CursorLostError,
    Page,
    count_hits,
    index_without_source,
    is_about_shards,
    open_cursor,
    time_of,
)
from cormel_import.fetching.events.search import EventSearch, check_search, closed_indices
from cormel_import.fetching.failures import StatusError
from cormel_import.fetching.spool import Spool, SpoolEntry, json_line
from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.text.listing import join_first
from cormel_import.progress import Progress

# After this many cursors in a row that got no further, a partial result is better than none.
_STRICT_ATTEMPTS = 2
_MAX_ATTEMPTS = 4


class EventFetcher:
    """Implements `Fetcher` for Elasticsearch and OpenSearch."""

    def __init__(self, search: EventSearch, progress: Progress, client: Client, spool: Spool):
        self._search = search
        self._progress = progress
        self._client = client
        self._spool = spool
        self._window = spool.checkpoint.window
        self._count = 0
        self._closed_indices: list[str] = []
        # The number of events that the server has in the window, if it has said so.
        self._expected_count: int | None = None

    def fetch(self) -> None:
        """Read cursors until one reaches the end of the window."""
        self._search = check_search(self._search, self._client, self._progress)
        self._closed_indices = closed_indices(self._search, self._client)
        failed_attempts = 0
        furthest = self.position()
        while True:
            try:
                return self._read_cursor(allows_partial=failed_attempts >= _STRICT_ATTEMPTS)
            except (CursorLostError, StatusError) as error:
                if isinstance(error, StatusError) and not is_about_shards(error):
                    raise
                failed_attempts = 1 if self.position() > furthest else failed_attempts + 1
                furthest = max(furthest, self.position())
                if isinstance(error, StatusError):
                    # The client has already tried this request again and again.
                    failed_attempts = max(failed_attempts, _STRICT_ATTEMPTS)
                if failed_attempts >= _MAX_ATTEMPTS:
                    raise

    def position(self) -> int:
        """Return the time of the last event so far. More events may have that time."""
        last_time = self._spool.last_time()
        return self._window.start if last_time is None else max(last_time, self._window.start)

    def evidence(self) -> str:
        """Say how the number of events compares with the server's."""
        sentence = f"The server counts {self._count:,} in the window, and every shard answered."
        if self._closed_indices:
            names = join_first(self._closed_indices, 5)
            return f"{sentence} But these indices are closed, and could not be searched: {names}."
        return sentence

    def _read_cursor(self, allows_partial: bool) -> None:
        start = self._choose_start()
        rest = TimeWindow(start, self._window.end)
        cursor, page = open_cursor(self._client, self._search, rest, allows_partial)
        with closing(cursor):
            self._spool.delete_from(start)
            if self._spool.is_empty():
                self._spool.checkpoint.gaps.clear()
            self._count = self._spool.count()
            self._expected_count = None if page.total is None else self._count + page.total
            while True:
                self._check_faults(page, allows_partial)
                if not page.hits:
                    break
                # The server searches for the next page while this one is stored.
                next_page = self._client.submit(cursor.next_page)
                self._store(page)
                page = next_page.get()
        self._check_count()
        self._spool.commit()

    def _choose_start(self) -> int:
        """Return the time for a new cursor to start at.

        That is the window's start if the server no longer has the same number of earlier events.
        """
        position = self.position()
        stored_count = self._spool.count(before=position)
        if stored_count:
            earlier = TimeWindow(self._window.start, position)
            server_count = count_hits(self._client, self._search, earlier)
            if server_count in (None, stored_count):
                return position
            self._progress.notify(
                f"The server now counts {server_count:,} events where {stored_count:,} were "
                "fetched, so the fetch starts anew."
            )
        return self._window.start

    def _check_faults(self, page: Page, allows_partial: bool) -> None:
        if page.faults and not allows_partial:
            raise CursorLostError(f"A search returned partial results: {'; '.join(page.faults)}.")
        for fault in page.faults:
            self._spool.checkpoint.add_gap("An unknown number of events is missing", fault)

    def _check_documents(self, page: Page) -> None:
        """Record a gap for each index whose hits have no document."""
        for hit in page.hits:
            if (index := index_without_source(hit, self._client)) is not None:
                cause = "Events are empty, since their index keeps no _source"
                self._spool.checkpoint.add_gap(cause, index)

    def _store(self, page: Page) -> None:
        self._check_documents(page)
        self._spool.add(self._as_entries(page))
        self._spool.commit()
        if self._expected_count:
            self._progress.part_done("events", min(self._count / self._expected_count, 1))

    def _as_entries(self, page: Page) -> Iterator[SpoolEntry]:
        """Yield the events of the page's last time as one entry, and any before as another."""
        time_of_hit = partial(time_of, client=self._client)
        boundary = bisect_left(page.hits, time_of_hit(page.hits[-1]), key=time_of_hit)
        for hits in filter(None, (page.hits[:boundary], page.hits[boundary:])):
            lines = b"".join(map(json_line, hits))
            # A key is the position of the first event, so that entries keep their order.
            yield SpoolEntry(f"{self._count:015}", time_of_hit(hits[-1]), lines, len(hits))
            self._count += len(hits)

    def _check_count(self) -> None:
        expected = self._expected_count
        if self._count != expected:
            counted = "no exact number" if expected is None else f"{expected:,}"
            numbers = f"the server sent {self._count:,}, and counts {counted}"
            self._spool.checkpoint.add_gap("The counts of events differ", numbers)
