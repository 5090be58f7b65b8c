"""Tell which rows of the page's tables each finding is about, so that none of them is folded."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.statistics.latency import ErrorOrigin
from cormel_import.results.report import CriticalPathRow, LatencyRow
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    FAILED,
    HOP_TIME,
    OPERATION,
    PARENT,
    SERVICE,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import CALL_SITE, Condition

# A finding is about a call if that is at least this share of the calls that meet its condition.
_MIN_SHARE = 0.1
_MAX_TRACES = 500


class CallSite(NamedTuple):
    """Says where in the system a call is made."""

    caller: str | None
    service: str | None
    operation: str | None


@dataclass(frozen=True)
class FindingPlace:
    """Holds the calls that a finding is about, most common first."""

    number: int
    service: str | None
    # False for the background, on a page that has changes to show.
    is_prominent: bool
    condition: Condition
    # The faulty calls, which may be steps within a service.
    sites: Sequence[CallSite]
    # The calls by which their services were entered.
    entries: Sequence[CallSite]
    # True if it is about an error that a service recorded itself, and not just its caller.
    is_error_inside: bool

    @property
    def inner_sites(self) -> list[CallSite]:
        """Return the faulty calls that are steps within a service, if it names their operation."""
        is_named = OPERATION in self.condition.call
        return [site for site in self.sites if is_named and site.caller == site.service]

    def has_service(self, row: LatencyRow) -> bool:
        """Return True if the finding is about a row of the table of services."""
        return row["service"] in (self.service, *(site.service for site in self.sites))

    def has_call(self, row: LatencyRow) -> bool:
        """Return True if the finding is about a row of the table of calls."""
        missing = self.condition.without_child
        if missing and row["caller"] == self.condition.call.get(SERVICE):
            values = {CALLER: row["caller"], SERVICE: row["service"], OPERATION: row["operation"]}
            return _agree(values, missing)
        site = CallSite(row["caller"], row["service"], row["operation"])
        return site in self.entries or site in self.sites

    def has_time(self, row: CriticalPathRow) -> bool:
        """Return True if the finding is about the time in a row of the critical path."""
        timing = self.condition.timing
        if not (timing or self.condition.more_than) or self.condition.is_about_queue:
            return False
        part = "hop" if timing and timing.measure == HOP_TIME else "own"
        return row["part"] == part and any(site.service == row["service"] for site in self.sites)

    def has_error(self, row: ErrorOrigin) -> bool:
        """Return True if the finding is about the errors that start at a row's call."""
        links = [(site.caller, site.service) for site in self.sites]
        return self.condition.is_deepest_error and (row.caller, row.service) in links


def locate_finding(
    number: int, service: str | None, table: CallTable, condition: Condition, is_prominent: bool
) -> FindingPlace:
    """Find the calls of the failed traces that meet a finding's condition."""
    faulty = matching_calls(table, condition) if condition.call else table.calls.clear()
    faulty = faulty.join(table.traces.filter(FAILED), on=TRACE_KEY, how="semi")
    faulty = faulty.filter(pl.col(TRACE_KEY).rank("dense") <= _MAX_TRACES)
    recorded_errors = faulty.filter(pl.col(ERROR_TEXT).is_not_null(), ~pl.col(UNANSWERED))
    is_about_link = condition.call.get(CALLER) not in (None, condition.call.get(SERVICE))
    is_mostly_recorded = 2 * len(recorded_errors) > len(faulty)
    return FindingPlace(
        number=number,
        service=service,
        is_prominent=is_prominent,
        condition=condition,
        sites=_most_common([CallSite(*row) for row in faulty.select(CALL_SITE).rows()]),
        entries=_most_common(_entering_calls(table, faulty)),
        is_error_inside=condition.is_deepest_error and is_mostly_recorded and not is_about_link,
    )


def _agree(values: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(values[column] == wanted[column] for column in values.keys() & wanted.keys())


def _entering_calls(table: CallTable, faulty: pl.DataFrame) -> list[CallSite]:
    """Return, for each of these calls, the nearest call at or above it that enters its service."""
    calls = table.calls.join(faulty, on=TRACE_KEY, how="semi", maintain_order="left")
    entries: dict[tuple[int, int], CallSite] = {}
    # Parents come before their children.
    for trace_key, call_id, parent_id, *values in calls.select(
        TRACE_KEY, ID, PARENT, *CALL_SITE
    ).rows():
        site = CallSite(*values)
        is_inner = site.caller == site.service
        entries[trace_key, call_id] = (
            entries.get((trace_key, parent_id), site) if is_inner else site
        )
    return [entries[key] for key in faulty.select(TRACE_KEY, ID).rows()]


def _most_common(sites: Sequence[CallSite]) -> list[CallSite]:
    """Return the commonest site, and the others that have a fair share."""
    counts = Counter(sorted(sites, key=str)).most_common()
    frequent = [site for site, count in counts if count >= _MIN_SHARE * len(sites)]
    return frequent or [site for site, _ in counts[:1]]
