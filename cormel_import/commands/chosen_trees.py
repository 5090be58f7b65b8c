"""Where `draw` and `export` get their trees: from files, or from a loaded database."""

from collections.abc import Callable
from dataclasses import dataclass

from cormel_import.errors import CormelError
from cormel_import.files.listing import PathLike, Paths, as_paths
from cormel_import.graph.tables import GraphPart
from cormel_import.progress import Progress
from cormel_import.sources.cormel.choosing import Choice, choose
from cormel_import.sources.cormel.in_memory import whole_graph
from cormel_import.sources.cormel.inputs import gather_events
from cormel_import.sources.cormel.model import MESSAGES, SEGMENTS, U, segment_labels
from cormel_import.sources.cormel.selection import named_trees
from cormel_import.sources.cormel.sizing import estimate_size

# Enough trees to tell how many nodes a tree has.
_PROBE_TREES = 300


@dataclass(frozen=True)
class Source:
    inputs: Paths
    db: PathLike | None
    uri: str | None
    database: str | None
    choice: Choice
    with_ae: bool
    with_messages: bool


def graph_of(source: Source, most_nodes: int, purpose: str, progress: Progress) -> GraphPart:
    """The chosen trees, or a refusal that names a sample which would be small enough."""
    if bool(as_paths(source.inputs)) == bool(source.db or source.uri):
        raise CormelError("Name either files of trees, or a database with --db or --uri.")
    labels = segment_labels(not source.with_ae)

    def check(trees: int, nodes: float, slack: float = 1) -> None:
        if nodes > most_nodes * slack:
            fits = max(1, int(trees * most_nodes / nodes * 0.6))
            fits -= fits % 10 ** (len(str(fits)) - 1)
            raise CormelError(
                f"{trees:,} trees with about {nodes:,.0f} nodes are too many {purpose}: "
                f"the limit is "
                f"{most_nodes:,} nodes. Pass --sample {fits}, or choose with --events or --dcx-id."
            )

    if source.db or source.uri:
        graph = _from_database(source, labels, check, progress)
    else:
        with choose(source.inputs, source.choice, None, progress) as chosen:
            check(sum(chosen.kept.values()), estimate_size(chosen.inputs.trees, labels).nodes, 1.5)
            with progress.stage("build the graph"):
                graph = whole_graph(chosen.inputs, labels)
        for label, kind in () if source.with_messages else MESSAGES.items():
            graph.nodes.pop(label, None)
            graph.relationships.pop(kind, None)
    check(count_trees(graph), count_nodes(graph))
    return graph


def count_trees(graph: GraphPart) -> int:
    return graph.nodes[U]["TreeKey"].n_unique()


def count_nodes(graph: GraphPart) -> int:
    return sum(map(len, graph.nodes.values()))


def _from_database(
    source: Source,
    labels: tuple[str, ...],
    check: Callable[[int, float, float], None],
    progress: Progress,
) -> GraphPart:
    from cormel_import.neo4j.bolt.sessions import connect
    from cormel_import.sources.cormel.database.reading import find_trees, read_graph

    choice = source.choice
    named = (
        named_trees(gather_events(choice.events, progress)[1]) if as_paths(choice.events) else None
    )
    types = [SEGMENTS[label].relationship for label in labels[1:]]
    types += MESSAGES.values() if source.with_messages else ()
    with (
        connect(source.db or "", source.uri, source.database, progress) as session,
        progress.stage("read the database"),
    ):
        keys = find_trees(session, named, list(choice.dcx_ids), choice.sample, choice.seed)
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
