"""Summarise when the loaded values were retrieved, so that an append can tell which is newer.

The graph does not store a time for each value, and a database's load record must stay small. So the
record has only the earliest and latest time for each *signature*, which is the set of properties
that a record of the API gave. A mention gives a username, for example, and a full account also a
creation date. There are few signatures, and they bound the age of any stored value.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from cormel_import.graph.schema import WHEN
from cormel_import.sources.feeds.twitter.schema import PROPERTY_TYPES

# Rows of a label, the names in a signature, and its earliest and latest time.
RetrievalTimesJson = list[tuple[str, list[str], int, int]]


class TimeRange(NamedTuple):
    """Two times in microseconds, both included."""

    earliest: int
    latest: int


@dataclass
class RetrievalTimes:
    """Holds the range of retrieval times for each label and signature."""

    ranges: dict[tuple[str, frozenset[str]], TimeRange] = field(default_factory=dict)

    def add_rows(self, label: str, rows: pl.DataFrame) -> None:
        """Include node rows, whose properties are structs of a time and a value."""
        names = list(PROPERTY_TYPES[label])
        times = rows.select(pl.col(name).struct[WHEN].dt.epoch("us").alias(name) for name in names)
        # All values of a row have the same time.
        signatures = times.select(pl.all().is_not_null(), time=pl.coalesce(names)).drop_nulls()
        time = pl.col("time")
        ranges = signatures.group_by(names).agg(earliest=time.min(), latest=time.max())
        for *has_properties, earliest, latest in ranges.rows():
            signature = [name for name, has in zip(names, has_properties, strict=True) if has]
            self._widen(label, signature, earliest, latest)

    def add_json(self, stored: RetrievalTimesJson) -> None:
        """Include the ranges that `to_json` returned."""
        for label, signature, earliest, latest in stored:
            self._widen(label, signature, earliest, latest)

    def to_json(self) -> RetrievalTimesJson:
        """Return the stored form, which is the same for the same input."""
        return sorted(
            (label, sorted(signature), earliest, latest)
            for (label, signature), (earliest, latest) in self.ranges.items()
        )

    def bound(self, label: str, node_properties: frozenset[str], name: str) -> TimeRange | None:
        """Return when a stored node's value of `name` can have been retrieved, if that is known."""
        # A record that described the node has no property that the node lacks.
        possible = {
            signature: times
            for (signature_label, signature), times in self.ranges.items()
            if signature_label == label and signature <= node_properties
        }
        latest_times = [times.latest for signature, times in possible.items() if name in signature]
        if not latest_times:
            return None
        # Each of the node's properties came from some record. If every record that could have given
        # it also has `name`, then the stored value is at least as new as the oldest of those.
        earliest_times = []
        for witness in node_properties:
            signatures = [signature for signature in possible if witness in signature]
            if signatures and all(name in signature for signature in signatures):
                earliest_times.append(min(possible[signature].earliest for signature in signatures))
        return TimeRange(max(earliest_times), max(latest_times))

    def _widen(self, label: str, signature: Iterable[str], earliest: int, latest: int) -> None:
        key = (label, frozenset(signature))
        current = self.ranges.get(key, TimeRange(earliest, latest))
        self.ranges[key] = TimeRange(min(current.earliest, earliest), max(current.latest, latest))
