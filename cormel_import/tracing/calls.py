"""Define the call table: some traces as data frames, in the form that the report analyses.

A call is one request from a caller to a service: a CorMel transaction, or a span. The names of our
columns start with a colon, so they cannot clash with the attributes of the source.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.choices import TraceNoun
from cormel_import.graph.tables import ID

# The integer that identifies a trace within one table.
TRACE_KEY = ":tree"
# The name by which users know a trace.
TRACE_NAME = ":name"
# Whether a trace has failed. It is null if the trace has no status.
FAILED = ":failed"
# The status that application events give a trace, such as OK or KO.
EVENT_STATUS = ":status"
# Whether all of a trace's calls were recorded.
COMPLETE = ":complete"
# A name that traces of the same shape share.
SILHOUETTE = ":silhouette"
# The number of the input's traces that a sampled trace stands for.
WEIGHT = ":weight"
# When a sampled trace started, in microseconds since 1970, and how many seconds it took.
TRACE_START = ":trace start"
TRACE_DURATION = ":trace duration"

# The ID of a call's parent, and its distance from the root. The first call has the depth 1.
PARENT = ":parent"
DEPTH = ":depth"
CALLER = ":caller"
SERVICE = ":service"
OPERATION = ":operation"
# Whether a call has an error, and the text of an error that the call itself recorded.
HAS_ERROR = ":erred"
ERROR_TEXT = ":error"
# When a call started, in the source's own unit; and in seconds after the start of its trace.
START_TIME = ":started"
START_OFFSET = ":offset"
# A call's duration, in seconds.
RESPONSE_TIME = ":response"
# The seconds that a call spent on the network, and its number of network hops.
HOP_TIME = ":hop"
HOP_COUNT = ":hops"
# The response time, less the calls that this call makes and the hops to them.
SELF_TIME = ":own"
# Whether a call does nothing but wait for one call to another service, as a client span does.
ONLY_WAITS = ":waits"
# Whether a call is known only from its caller's side, because the service recorded nothing.
UNANSWERED = ":silent"

# Only the calls of distributed traces have the next five columns.
# The words of ERROR_TEXT before any id or number, which the errors of one cause share. A call that
# recorded no error has those of a caller that only waited for it.
ERROR_START = ":error start"
# The seconds from a call's start to that of its first child, as it waits for a pool or a lock.
WAIT_TIME = ":wait"
# The seconds from the end of a message's producer to the start of this call, which consumes it.
QUEUE_TIME = ":queue"
# Whether a call failed and was then repeated with success, so that its parent did not fail.
RETRIED = ":retried"
# A key of the process that recorded a call. It is null for an UNANSWERED call.
RESOURCE = ":resource key"

# A *message* is a span event or a log line. MESSAGE_SOURCE says which.
MESSAGE_SOURCE = ":source"
SPAN_EVENT = "span event"
LOG_LINE = "log line"
# What the messages from one place in the code share: an event's name, or a log line's template.
TEMPLATE = ":template"
EXCEPTION_TYPE = ":exception type"
SEVERITY = ":severity"
MESSAGE_TEXT = ":text"
# The service that a log line itself names, if any.
WRITER = ":writer"
# ID is that of the message's call, or null if only its trace is known. START_TIME is its time.
MESSAGE_SCHEMA = pl.Schema(
    {
        **dict.fromkeys((TRACE_KEY, ID, START_TIME), pl.Int64()),
        **dict.fromkeys(
            (MESSAGE_SOURCE, TEMPLATE, EXCEPTION_TYPE, SEVERITY, MESSAGE_TEXT, WRITER), pl.String()
        ),
    }
)


@dataclass(frozen=True)
class CallTable:
    """Holds the calls of some traces. The source's attributes are columns, or in `attributes`."""

    # A row for each root, with TRACE_KEY, TRACE_NAME, SERVICE, SILHOUETTE and FAILED. It has
    # COMPLETE if the source can tell, and WEIGHT in a sample. SILHOUETTE is null if a
    # trace is incomplete.
    roots: pl.DataFrame
    # A row for each call of each trace, parents first, with TRACE_KEY, ID and a call's columns.
    calls: pl.DataFrame
    # TRACE_KEY, PARENT and ID. A call that has several parents has a row for each of them.
    links: pl.DataFrame
    # A row for each network hop, with the TRACE_KEY and ID of its call.
    hops: pl.DataFrame
    # What the source's users call those of our columns that describe a root.
    column_titles: Mapping[str, str] = field(default_factory=dict)
    # The columns that identify a trace, and a call within it. They are no attributes.
    trace_id_columns: tuple[str, ...] = ()
    call_id_columns: tuple[str, ...] = ()
    # The attribute of a hop that names its machine.
    host_column: str | None = None
    noun: TraceNoun = "tree"
    # For each name by which callers know a peer, the service that answers to it.
    peers: Mapping[str, str] = field(default_factory=dict)
    # Further attributes of calls, of which there may be thousands that few calls have. Each has a
    # frame of two columns: a key, which is ID or another column of `calls`, and then the values.
    attributes: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    # A row for each span event and log line, with MESSAGE_SCHEMA.
    messages: pl.DataFrame = field(default_factory=MESSAGE_SCHEMA.to_frame)
    # The column of the calls whose value tells one error from another.
    error_column: str = ERROR_START

    @property
    def traces(self) -> pl.DataFrame:
        """Return one row for each trace. Of a trace with several roots, that is the first."""
        return self.roots.unique(TRACE_KEY, keep="first", maintain_order=True)

    @property
    def key_count(self) -> int:
        """Return the length of an array that is indexed by TRACE_KEY."""
        return int(self.roots[TRACE_KEY].to_numpy().max(initial=0)) + 1

    def with_attributes(self, calls: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
        """Add to some calls those of these columns that are in `attributes`."""
        for column in columns:
            if column in self.attributes and column not in calls:
                frame = self.attributes[column]
                calls = calls.join(frame, frame.columns[0], "left", maintain_order="left")
        return calls

    def by_trace(self, keys: pl.Series, values: pl.Series, default: float) -> NDArray[np.float64]:
        """Return an array that is indexed by TRACE_KEY, with each value at its key."""
        array = np.full(self.key_count, default, np.float64)
        array[keys.to_numpy()] = values.cast(pl.Float64).fill_null(default).to_numpy()
        return array

    def response_times(self) -> NDArray[np.float64]:
        """Return the response time of each trace's first call, or NaN, indexed by TRACE_KEY."""
        first_calls = self.calls.filter(pl.col(DEPTH) == 1).drop_nulls(RESPONSE_TIME)
        return self.by_trace(first_calls[TRACE_KEY], first_calls[RESPONSE_TIME], np.nan)

    def labelled(self) -> "CallTable":
        """Return the table of the traces that are known to be failed or healthy."""
        return self._with_roots(self.roots.drop_nulls(FAILED))

    def relabelled(self, is_failed: pl.Expr) -> "CallTable":
        """Return the table with other labels, and without the traces whose label is null."""
        return replace(self, roots=self.roots.with_columns(is_failed.alias(FAILED))).labelled()

    def subset(self, keys: Iterable[int]) -> "CallTable":
        """Return the table of the traces with these keys."""
        return self._with_roots(self.roots.filter(pl.col(TRACE_KEY).is_in(list(keys))))

    def only_complete(self) -> "CallTable":
        """Return the table without the traces that lack some of their calls."""
        return self._with_roots(self.roots.filter(COMPLETE)) if COMPLETE in self.roots else self

    def _with_roots(self, roots: pl.DataFrame) -> "CallTable":
        if len(roots) == len(self.roots):
            return replace(self, roots=roots)

        def keep(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.join(roots, on=TRACE_KEY, how="semi", maintain_order="left")

        return replace(
            self,
            roots=roots,
            calls=keep(self.calls),
            links=keep(self.links),
            hops=keep(self.hops),
            messages=keep(self.messages),
        )


def is_among(trace_keys: NDArray[np.int64]) -> pl.Expr:
    """Test whether a row belongs to one of these traces."""
    return pl.col(TRACE_KEY).is_in(pl.Series(trace_keys).cast(pl.Int64).implode())


def in_traces(rows: pl.DataFrame, trace_keys: NDArray[np.int64]) -> pl.DataFrame:
    """Return the rows that belong to these traces."""
    return rows.filter(is_among(trace_keys))
