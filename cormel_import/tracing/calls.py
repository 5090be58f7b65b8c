"""The table of calls: traces as the report needs them, whatever their source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Our columns start with a colon. The others are the source's attributes, or its identifiers.
TRACE_KEY, PARENT, DEPTH = ":tree", ":parent", ":depth"
CALLER, SERVICE, OPERATION = ":caller", ":service", ":operation"
START_TIME, RESPONSE_TIME, HOP_TIME, SELF_TIME, HOP_COUNT = (
    ":started",
    ":response",
    ":hop",
    ":own",
    ":hops",
)
HAS_ERROR, EVENT_STATUS, FAILED = ":erred", ":status", ":failed"
TRACE_NAME, SILHOUETTE, COMPLETE = ":name", ":silhouette", ":complete"
START_OFFSET, ERROR_TEXT, ONLY_WAITS, UNANSWERED, WEIGHT = (
    ":offset",
    ":error",
    ":waits",
    ":silent",
    ":weight",
)


@dataclass(frozen=True)
class CallTable:
    """`roots` has a row per root: its TREE, NAME, SERVICE, SILHOUETTE, and whether it FAILED, which
    is null for a tree without a status. If some trees were not recorded whole, it also says which
    are COMPLETE; the others have no SILHOUETTE. In a sample, a tree stands for as many as its
    WEIGHT.

    `calls` has a row per tree and call, parents first: TREE, ID, PARENT, DEPTH, CALLER, SERVICE,
    OPERATION, whether it ERRED, any ERROR of its own in words, when it STARTED in any one unit, and
    how many HOPS it took. In seconds, OFFSET is its start within the tree, RESPONSE its duration,
    HOP the time on the network, and OWN its response less the calls that it makes and the hops to
    them. A call that WAITS does nothing but make one hop, and a SILENT one is known only from its
    caller's side.

    `links` has TREE, PARENT and ID, also for a call's further parents. `hops` has a call's TREE and
    ID, and the attributes of one of its hops.
    """

    roots: pl.DataFrame
    calls: pl.DataFrame
    links: pl.DataFrame
    hops: pl.DataFrame
    # What users of the source call those of our columns that describe a root.
    column_titles: Mapping[str, str] = field(default_factory=dict)
    # The columns that name a tree, and a call in it. They describe nothing.
    trace_id_columns: tuple[str, ...] = ()
    call_id_columns: tuple[str, ...] = ()
    # The attribute of a hop that names its machine.
    host_column: str | None = None
    noun: str = "tree"
    # The service that answers to each name by which callers know it.
    peers: Mapping[str, str] = field(default_factory=dict)

    @property
    def traces(self) -> pl.DataFrame:
        return self.roots.unique(TRACE_KEY, keep="first", maintain_order=True)

    def by_trace(self, trees: pl.Series, values: pl.Series, default: float) -> NDArray[np.float64]:
        """The values in an array that a TREE indexes."""
        found = np.full(self.roots[TRACE_KEY].to_numpy().max(initial=0) + 1, default, np.float64)
        found[trees.to_numpy()] = values.cast(pl.Float64).fill_null(default).to_numpy()
        return found

    def response_times(self) -> NDArray[np.float64]:
        """By TREE: the response time of its first call, or NaN."""
        first = self.calls.filter(pl.col(DEPTH) == 1).drop_nulls(RESPONSE_TIME)
        return self.by_trace(first[TRACE_KEY], first[RESPONSE_TIME], np.nan)

    def labelled(self) -> "CallTable":
        return self._only(self.roots.drop_nulls(FAILED))

    def subset(self, trees: Iterable[int]) -> "CallTable":
        return self._only(self.roots.filter(pl.col(TRACE_KEY).is_in(list(trees))))

    def only_complete(self) -> "CallTable":
        return self._only(self.roots.filter(COMPLETE)) if COMPLETE in self.roots else self

    def _only(self, roots: pl.DataFrame) -> "CallTable":
        def theirs(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.join(roots, on=TRACE_KEY, how="semi", maintain_order="left")

        calls, links, hops = map(theirs, (self.calls, self.links, self.hops))
        return replace(self, roots=roots, calls=calls, links=links, hops=hops)
