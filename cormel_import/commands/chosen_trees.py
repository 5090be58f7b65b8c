"""Where `draw` and `export` get their trees: from files, or from a loaded database."""

from collections.abc import Callable

from cormel_import.commands.options import Picturing
from cormel_import.errors import CormelError
from cormel_import.files.listing import as_paths
from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel.choosing import Choice, choose
from cormel_import.sources.cormel.in_memory import whole_graph
from cormel_import.sources.cormel.inputs import gather_events
from cormel_import.sources.cormel.looks import without_messages
from cormel_import.sources.cormel.model import (
    MESSAGES,
    U,
    relationship_types,
    segment_labels,
)
from cormel_import.sources.cormel.selection import named_trees
from cormel_import.sources.cormel.sizing import estimate_size

# Enough trees to tell how many nodes a tree has.
_PROBE_TREES = 300


def graph_of(options: Picturing, most_nodes: int, purpose: str) -> GraphPart:
    """The chosen trees, or a refusal that names a sample which would be small enough."""
    if bool(as_paths(options.inputs)) == bool(options.db or options.uri):
        raise CormelError("Name either files of trees, or a database with --db or --uri.")
    labels, progress = segment_labels(skip_ae=not options.with_ae), options.progress

    def check(trees: int, nodes: float, slack: float = 1) -> None:
        if nodes > most_nodes * slack:
            fits = max(1, int(trees * most_nodes / nodes * 0.6))
            fits -= fits % 10 ** (len(str(fits)) - 1)
            raise CormelError(
                f"{trees:,} trees with about {nodes:,.0f} nodes are too many {purpose}: "
                f"the limit is {most_nodes:,} nodes. Pass --sample {fits}, or choose with "
                "--events or --dcx-id."
            )

    if options.db or options.uri:
        graph = _from_database(options, labels, check)
    else:
        choice = Choice(options.events, options.dcx_ids, options.sample, options.seed)
        with choose(options.inputs, choice, None, progress) as chosen:
            check(sum(chosen.kept.values()), estimate_size(chosen.inputs.trees, labels).nodes, 1.5)
            with progress.stage("build the graph"):
                graph = whole_graph(chosen.inputs, labels)
        if not options.with_messages:
            graph = without_messages(graph)
    check(count_trees(graph), count_nodes(graph))
    return graph


def count_trees(graph: GraphPart) -> int:
    return graph.nodes[U]["TreeKey"].n_unique()


def count_nodes(graph: GraphPart) -> int:
    return sum(map(len, graph.nodes.values()))


def _from_database(
    options: Picturing, labels: tuple[str, ...], check: Callable[[int, float, float], None]
) -> GraphPart:
    from cormel_import.neo4j.bolt.sessions import connect
    from cormel_import.sources.cormel.database.reading import find_trees, read_graph

    progress = options.progress
    named = (
        named_trees(gather_events(options.events, progress)[1])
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
        keys = find_trees(session, named, list(options.dcx_ids), options.sample, options.seed)
        if not keys:
            raise CormelError("None of the database's trees was selected.")
        if len(keys) > _PROBE_TREES:
            some = keys[:: len(keys) // _PROBE_TREES]
            check(
                len(keys),
                count_nodes(read_graph(session, some, types)) * len(keys) / len(some),
                1.5,
            )
        return read_graph(session, keys, types)
