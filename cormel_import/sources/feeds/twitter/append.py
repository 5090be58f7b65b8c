"""Decide, in an append, whether each stored value or the new one is the more recent.

The generic appender lets every new value win. So before it runs, this module removes the new values
that are older than the stored ones. It bounds the age of those by the database's load record (see
`retrieval_times`). If two values differ and either could be newer, the append stops.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import polars as pl

from cormel_import.engine.spill import SpilledPart, read_spill, write_spill
from cormel_import.errors import CormelError
from cormel_import.sources.feeds.load_record import new_record, read_entry, write_entry
from cormel_import.sources.feeds.twitter.retrieval_times import RetrievalTimes, RetrievalTimesJson
from cormel_import.sources.feeds.twitter.schema import PROPERTY_TYPES, TWITTER_ID, time_column

if TYPE_CHECKING:
    from neo4j import Session

_RECORD_KEY = "twitter"
_MAX_REMEMBERED_INPUTS = 100
_IDS_PER_QUERY = 10_000
_MAX_QUOTED_LENGTH = 40
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class InputSummary(TypedDict):
    """Describes the files of one load or append."""

    digest: str
    times: RetrievalTimesJson


class _TwitterRecord(TypedDict):
    """Holds what a database remembers of its Twitter graph."""

    times: RetrievalTimesJson
    # False if the database had accounts or tweets before it had a record.
    has_all_times: bool
    # The digests of the latest inputs that were written in full.
    digests: list[str]
    # An append that began to write and has not ended. Its times are not yet in `times`.
    unfinished: InputSummary | None


class _Conflict(NamedTuple):
    """Represents a property of which the database and the input have different values."""

    row: int
    name: str
    # The properties that the stored node has.
    stored_names: frozenset[str]
    stored_value: Any
    new_value: Any
    retrieved_at: int


def new_database_record(summary: InputSummary) -> Mapping[str, object]:
    """Return the load record of a database that is loaded from this input alone."""
    record = _TwitterRecord(
        times=summary["times"], has_all_times=True, digests=[summary["digest"]], unfinished=None
    )
    return new_record(_RECORD_KEY, record)


class TwitterAppend:
    """Runs the steps of one append that come before and after its graph is written."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        has_nodes = any(
            session.run(f"MATCH (n:{label}) RETURN 1 LIMIT 1").value() for label in PROPERTY_TYPES
        )
        # A record outlives the deletion of its graph, and then says nothing.
        record = read_entry(session, _RECORD_KEY) if has_nodes else None
        self._record: _TwitterRecord = record or _TwitterRecord(
            times=[], has_all_times=not has_nodes, digests=[], unfinished=None
        )
        self._is_repeat = False

    def prepare(self, parts: Iterable[SpilledPart], summary: InputSummary) -> None:
        """Rewrite the parts without their outdated values and time columns, or else raise."""
        self._is_repeat = summary["digest"] in self._record["digests"]
        unfinished = self._record["unfinished"]
        is_resumed = unfinished is not None and unfinished["digest"] == summary["digest"]
        if not (self._is_repeat or is_resumed):
            # Another append that was cut short may have written any of its values.
            self._absorb_unfinished()
        for part in parts:
            for label, path in list(part.nodes.items()):
                nodes = self._drop_outdated_values(label, read_spill(path), is_resumed)
                part.nodes[label] = write_spill(nodes, path.with_name(f"{path.name}-newer"))
        if not self._is_repeat:
            self._record["unfinished"] = summary
            write_entry(self._session, _RECORD_KEY, self._record)

    def complete(self) -> None:
        """Record that the whole input is in the database."""
        summary = self._record["unfinished"]
        if self._is_repeat or not summary:
            return
        self._absorb_unfinished()
        digests = [*self._record["digests"], summary["digest"]]
        self._record["digests"] = digests[-_MAX_REMEMBERED_INPUTS:]
        write_entry(self._session, _RECORD_KEY, self._record)

    def _absorb_unfinished(self) -> None:
        if unfinished := self._record["unfinished"]:
            times = self._stored_times()
            times.add_json(unfinished["times"])
            self._record["times"] = times.to_json()
            self._record["unfinished"] = None

    def _stored_times(self) -> RetrievalTimes:
        times = RetrievalTimes()
        times.add_json(self._record["times"])
        return times

    def _drop_outdated_values(
        self, label: str, nodes: pl.DataFrame, is_resumed: bool
    ) -> pl.DataFrame:
        bound = cache(self._stored_times().bound)
        outdated_rows: dict[str, list[int]] = {}
        for conflict in self._find_conflicts(label, nodes):
            # An input that was written in full has won all that it could.
            if not self._is_repeat:
                stored_time = None
                if self._record["has_all_times"]:
                    stored_time = bound(label, conflict.stored_names, conflict.name)
                # As in a load, the later input wins a tie.
                if stored_time and conflict.retrieved_at >= stored_time.latest:
                    continue
                is_older = stored_time and conflict.retrieved_at < stored_time.earliest
                # A resumed append has passed this check, and may since have added properties that
                # loosen the bound. What it could not win then, it lost.
                if not is_older and not is_resumed:
                    raise self._undecidable(label, nodes[TWITTER_ID][conflict.row], conflict)
            outdated_rows.setdefault(conflict.name, []).append(conflict.row)
        nodes = nodes.drop(map(time_column, PROPERTY_TYPES[label]), strict=False)
        return nodes.with_columns(
            pl.when(~pl.int_range(pl.len()).is_in(rows)).then(name).alias(name)
            for name, rows in outdated_rows.items()
        )

    def _find_conflicts(self, label: str, nodes: pl.DataFrame) -> Iterator[_Conflict]:
        names = [name for name in PROPERTY_TYPES[label] if name in nodes]
        cypher = (
            f"UNWIND $ids AS id MATCH (n:{label} {{{TWITTER_ID}: id}}) RETURN id, properties(n)"
        )
        for first_row in range(0, len(nodes), _IDS_PER_QUERY):
            batch = nodes.slice(first_row, _IDS_PER_QUERY)
            result = self._session.run(cypher, ids=batch[TWITTER_ID].to_list())
            stored_nodes = dict(result.values())
            for row, node in enumerate(batch.iter_rows(named=True), first_row):
                stored = stored_nodes.get(node[TWITTER_ID], {})
                for name in names:
                    if node[name] is None or name not in stored:
                        continue
                    stored_value = _to_python(stored[name])
                    if stored_value != node[name]:
                        stored_names = frozenset(stored.keys() & PROPERTY_TYPES[label].keys())
                        time = node[time_column(name)]
                        yield _Conflict(row, name, stored_names, stored_value, node[name], time)

    def _undecidable(self, label: str, node_id: str, conflict: _Conflict) -> CormelError:
        stored_value = str(conflict.stored_value)[:_MAX_QUOTED_LENGTH]
        new_value = str(conflict.new_value)[:_MAX_QUOTED_LENGTH]
        retrieved_at = _EPOCH + timedelta(microseconds=conflict.retrieved_at)
        if not self._record["has_all_times"]:
            cause = "the database has no record of when its pages were retrieved"
        elif retrieved_at.year == _EPOCH.year:
            cause = "the new value has no retrieval time, and the stored one may have had none"
        else:
            cause = (
                "the database has pages from both before and after "
                f"{retrieved_at:%Y-%m-%d %H:%M:%S} UTC, when the new value was retrieved"
            )
        return CormelError(
            f"{label} {node_id} has the {conflict.name} {stored_value!r} in the database and "
            f"{new_value!r} in these files. Either could be newer, because {cause}. "
            "Nothing was appended. Load all the files together as a new database."
        )


def _to_python(value: Any) -> Any:
    """Convert the driver's own date-time type. Other values stay as they are."""
    return value.to_native() if hasattr(value, "to_native") else value
