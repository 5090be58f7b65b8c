"""Append files of trees one batch at a time, and collect the trees that the database rejects.

Each batch is one transaction. If the database refuses a batch, its halves are tried in turn, until
the trees at fault are found.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from neo4j import Session
from neo4j.exceptions import DriverError, Neo4jError

from cormel_import.engine.workers import start_workers
from cormel_import.files.outputs import RejectsFile
from cormel_import.formats.avro.container import SPLIT_BYTES, Container, open_copy
from cormel_import.formats.avro.writer import COMPRESSION_LEVEL, write_blocks, write_header
from cormel_import.formats.recursion import run_with_deep_stack
from cormel_import.graph.tables import GraphPart
from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.sessions import try_write
from cormel_import.neo4j.bolt.write_lock import SessionFactory
from cormel_import.progress import Progress
from cormel_import.sources.cormel.avro.conversion import join_avro
from cormel_import.sources.cormel.avro.segments import read_tree_keys
from cormel_import.sources.cormel.database.appender import EarlierBatch, add_graph
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SCHEMA, U, cormel_file_name
from cormel_import.sources.cormel.resolver.in_memory import build_graph_in_memory
from cormel_import.sources.cormel.resolver.scan import scan_inputs

# How long a transaction stays open while it waits for the batch before it.
MAX_OVERLAP_WAIT_SECONDS = 10


@dataclass(frozen=True)
class EncodedTree:
    """Holds one tree's Avro bytes, with its key and the file whose schema they follow."""

    file: Container
    dcx_id: str
    tree_id: int
    encoded: bytes


class AppendedTrees(NamedTuple):
    """Holds the outcome of `append_trees`."""

    # This includes the rejected trees.
    tree_count: int
    # The numbers of new nodes by label, and of new relationships by type.
    added: Counter[str]
    # Each rejected tree, with the database's reason.
    rejected: list[tuple[EncodedTree, str]]


class _RunningBatch(NamedTuple):
    graph: GraphPart
    future: Future[None]


def append_trees(
    new_session: SessionFactory,
    inputs: TreeInputs,
    labels: tuple[str, ...],
    batch_size: int,
    scratch: Path,
    progress: Progress,
) -> AppendedTrees:
    """Append all the trees. They are all decoded first, so that a damaged file changes nothing."""
    worker_count = 1 if inputs.size <= SPLIT_BYTES else None
    with start_workers(worker_count, inputs.size, progress) as workers:
        scanned = scan_inputs(inputs, labels, workers, scratch)
    tree_count = sum(batch.spills[U].rows for batch in scanned)
    with new_session() as session:
        with progress.stage("indexes"):
            create_indexes(session, SCHEMA, progress)
        _warn_if_out_of_order(session, inputs, progress)
    writer = _BatchWriter(new_session, labels, scratch)
    with progress.stage("append", math.ceil(tree_count / batch_size)):
        try:
            writer.write_all(_read_batches(inputs, batch_size), progress)
        except Exception as error:
            error.add_note(
                f"{writer.added[U]:,} new trees are in. Run again to add the rest and the events."
            )
            raise
    return AppendedTrees(tree_count, writer.added, writer.rejected)


class _BatchWriter:
    """Commits batches in their order. Each starts its transaction while the one before commits."""

    def __init__(self, new_session: SessionFactory, labels: tuple[str, ...], scratch: Path) -> None:
        self._new_session = new_session
        self._labels = labels
        self._scratch = scratch
        self._overlaps = True
        self.added: Counter[str] = Counter()
        self.rejected: list[tuple[EncodedTree, str]] = []

    def write_all(self, batches: Iterable[list[EncodedTree]], progress: Progress) -> None:
        """Write the batches in two threads, while this one builds the graph of the next."""
        running: deque[_RunningBatch] = deque()
        with ThreadPoolExecutor(2) as executor:
            for trees in batches:
                graph = self._build_graph(trees)
                if len(running) == 2:
                    running.popleft().future.result()
                    progress.advance()
                earlier = running[-1] if running else None
                future = executor.submit(self._write_batch, trees, graph, earlier)
                running.append(_RunningBatch(graph, future))
            for batch in running:
                batch.future.result()
                progress.advance()

    def _write_batch(
        self, batch: Sequence[EncodedTree], graph: GraphPart, earlier: _RunningBatch | None
    ) -> None:
        """Write a batch, less the trees that are refused. Write nothing if `earlier` fails."""
        with self._new_session() as session:
            if earlier:
                if self._overlaps and self._try_overlapping(session, graph, earlier):
                    return
                earlier.future.result()

            def attempt(trees: Sequence[EncodedTree]) -> str | None:
                part = graph if trees is batch else self._build_graph(trees)
                write = partial(session.execute_write, add_graph, part, EarlierBatch())
                return try_write(lambda: self.added.update(write()), len(trees))

            self.rejected += apply_with_bisection(batch, attempt)

    def _try_overlapping(self, session: Session, graph: GraphPart, earlier: _RunningBatch) -> bool:
        """Write a batch without first waiting for the earlier one. Return False if that fails."""
        wait = partial(earlier.future.result, MAX_OVERLAP_WAIT_SECONDS)
        try:
            with session.begin_transaction() as transaction:
                added = add_graph(transaction, graph, EarlierBatch(earlier.graph, wait))
        except TimeoutError:
            # The earlier batch may be waiting for this one's locks, which Neo4j cannot detect.
            self._overlaps = False
            return False
        except (Neo4jError, DriverError):
            return False
        self.added.update(added)
        return True

    def _build_graph(self, trees: Sequence[EncodedTree]) -> GraphPart:
        with TemporaryDirectory(dir=self._scratch) as folder:
            copy = _write_trees(trees, Path(folder, "batch"), level=0)
            return build_graph_in_memory(TreeInputs(trees=[copy]), self._labels)


def write_rejects(trees: list[EncodedTree], target: RejectsFile, scratch: Path) -> str:
    """Write the rejected trees as one Avro file, and return its path."""
    trees_by_file: dict[Container, list[EncodedTree]] = {}
    for tree in trees:
        trees_by_file.setdefault(tree.file, []).append(tree)
    # `join_avro` needs one sync marker for all the copies.
    sync = trees[0].file.sync
    copies = [
        _write_trees(file_trees, scratch / f"rejects-{number}", sync)
        for number, file_trees in enumerate(trees_by_file.values())
    ]
    return str(target.write(lambda path: run_with_deep_stack(partial(join_avro, copies, path))))


def _warn_if_out_of_order(session: Session, inputs: TreeInputs, progress: Progress) -> None:
    """Tell the user if one load of all the files would have read the new ones earlier."""
    name = inputs.trees[0].path.name

    def find_loaded_file(operator: str) -> list[str]:
        query = f"MATCH (u:{U}) WHERE u.CormelFile {operator} $name RETURN u.CormelFile LIMIT 1"
        return session.run(query, name=cormel_file_name(name)).value()

    is_loaded = bool(find_loaded_file("="))
    later_files = find_loaded_file(">")
    if later_files and not is_loaded:
        progress.notify(
            f"{name} sorts before {later_files[0]}, which is loaded. It counts as later, so "
            "TreeKeys, suffixes and CormelFile may differ from those of one load of all the files.",
        )


def _read_batches(inputs: TreeInputs, batch_size: int) -> Iterator[list[EncodedTree]]:
    """Yield lists of at most `batch_size` trees, each from a single file."""
    for split in inputs.splits():
        for decoded in read_tree_keys(split):
            dcx_ids = decoded.tables[U].series("DcxId").to_list()
            tree_ids = decoded.tables[U].series("TreeId").to_list()
            for first in range(0, len(decoded), batch_size):
                yield [
                    EncodedTree(split.file, dcx_ids[row], tree_ids[row], decoded.encoded(row))
                    for row in range(first, min(first + batch_size, len(decoded)))
                ]


def _write_trees(
    trees: Sequence[EncodedTree], path: Path, sync: bytes = b"", level: int = COMPRESSION_LEVEL
) -> Container:
    """Write trees from one file as a copy of that file, by default with the same sync marker."""
    file = trees[0].file
    sync = sync or file.sync
    with path.open("wb") as stream:
        write_header(stream, file.schema, sync)
        write_blocks(stream, (tree.encoded for tree in trees), sync, level)
    return open_copy(path, file.path)
