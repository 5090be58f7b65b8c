"""Where `draw` and `export` get their trees or traces: from files, or from a loaded database."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from cormel_import.api.criteria import criteria_of
from cormel_import.api.options import Picturing
from cormel_import.api.traces import picturing
from cormel_import.drawing.layout.tree_layouts import WATERFALL
from cormel_import.errors import CormelError
from cormel_import.files.input_paths import as_paths
from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel.avro.extraction import named_trees
from cormel_import.sources.cormel.calls import call_table
from cormel_import.sources.cormel.choosing import Choice, choose
from cormel_import.sources.cormel.inputs import read_event_inputs
from cormel_import.sources.cormel.model import (
    MESSAGES,
    U,
    relationship_types,
    segment_labels,
)
from cormel_import.sources.cormel.resolver.in_memory import whole_graph
from cormel_import.sources.cormel.resolver.size_estimate import estimate_size
from cormel_import.sources.cormel.styles import export_graph, styled_trees, without_messages
from cormel_import.sources.spans import styles as trace_looks
from cormel_import.sources.spans.calls import call_table
from cormel_import.tracing.calls import TRACE_KEY, CallTable
from cormel_import.tracing.styles import StyledTraces, find_palette

# Enough trees to tell how many nodes a tree has.
_PROBE_TREES = 300


@dataclass(frozen=True)
class Pictured:
    """`exportable` gives the properties of the trees' nodes and edges.

    `traces` gives their table of calls, and takes the peers that a finding knows, if there is one.
    """

    trees: StyledTraces
    exportable: Callable[[], GraphPart]
    traces: Callable[[Mapping[str, str] | None], CallTable]
    # The files that `--skip-damaged` left out, whole or in part.
    damaged: list[dict[str, str]]
    # The attributes of spans, among which may be credentials that other fields quote.
    attribute_tables: Sequence[pl.DataFrame] = ()

    @property
    def count(self) -> int:
        return self.trees.roots[TRACE_KEY].n_unique()


def pictured(options: Picturing, most_nodes: int, most_spans: int, for_export: bool) -> Pictured:
    """The chosen trees or traces, or a refusal that names a sample which would be small enough."""
    if bool(as_paths(options.inputs)) == bool(options.db or options.uri):
        raise CormelError("Name either files of traces or trees, or a database with --db or --uri.")
    palette = find_palette(options.palette)
    purpose = "for yEd or Gephi" if for_export else "to read in one picture"

    def check(noun: str, most: int, ways: str, trees: int, nodes: float, slack: float = 1) -> None:
        if nodes > most * slack:
            fits = max(1, int(trees * most / nodes * 0.6))
            fits -= fits % 10 ** (len(str(fits)) - 1)
            raise CormelError(
                f"{trees:,} {noun}s with about {nodes:,.0f} nodes are too many {purpose}: "
                f"the limit is {most:,} nodes. Pass --sample {fits}, or choose with {ways}."
            )

    check_traces = partial(check, "trace", most_spans, "--trace-id or --status")
    with_attributes = for_export or options.layout == WATERFALL
    damaged: list[dict[str, str]] = []
    held = picturing.chosen_traces(options, check_traces, with_attributes, damaged)
    if held is not None:
        return Pictured(
            trace_looks.drawable(held, palette),
            held.exportable,
            partial(call_table, held),
            damaged,
            held.attribute_tables(),
        )
    check_trees = partial(check, "tree", most_nodes, "--events, --dcx-id or --status")
    graph = _graph_of(options, check_trees, damaged)
    return Pictured(
        styled_trees(graph, palette),
        partial(export_graph, graph),
        lambda _: call_table(graph),
        damaged,
    )


def _graph_of(
    options: Picturing, check: Callable[..., None], damaged: list[dict[str, str]]
) -> GraphPart:
    labels, progress = segment_labels(skip_ae=not options.with_ae), options.progress
    criteria = criteria_of(options, "tree")
    skip_damaged = getattr(options, "skip_damaged", False)
    choice = Choice(
        options.events,
        options.dcx_ids,
        options.sample,
        options.seed,
        criteria=criteria,
        skip_damaged=skip_damaged,
        copy_all=skip_damaged,
    )
    if options.db or options.uri:
        graph = _from_database(options, choice, labels, check)
    else:
        with choose(options.inputs, choice, None, progress) as chosen:
            damaged += chosen.inputs.damage_report()
            check(sum(chosen.kept.values()), estimate_size(chosen.inputs.trees, labels).nodes, 1.5)
            with progress.stage("build the graph"):
                graph = whole_graph(chosen.inputs, labels)
        if not options.with_messages:
            graph = without_messages(graph)
    check(graph.nodes[U]["TreeKey"].n_unique(), _count_nodes(graph))
    return graph


def _count_nodes(graph: GraphPart) -> int:
    return sum(map(len, graph.nodes.values()))


def _from_database(
    options: Picturing,
    choice: Choice,
    labels: tuple[str, ...],
    check: Callable[[int, float, float], None],
) -> GraphPart:
    from cormel_import.neo4j.bolt.sessions import connect
    from cormel_import.sources.cormel.database.reader import find_trees, read_graph

    progress = options.progress
    named = (
        named_trees(read_event_inputs(options.events, progress)[1])
        if as_paths(options.events)
        else None
    )
    types = relationship_types(labels)
    if options.with_messages:
        types += MESSAGES.values()
    with (
        connect(options.db or "", options.uri, options.database, progress) as session,
        progress.stage("read the database"),
    ):
        keys = find_trees(session, named, choice)
        if not keys:
            raise CormelError("None of the database's trees was selected.")
        if len(keys) > _PROBE_TREES:
            some = keys[:: len(keys) // _PROBE_TREES]
            check(
                len(keys),
                _count_nodes(read_graph(session, some, types)) * len(keys) / len(some),
                1.5,
            )
        return read_graph(session, keys, types)
