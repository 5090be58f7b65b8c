"""Append files of trees a batch at a time, and set aside the trees that the database refuses."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from neo4j import Session

from cormel_import.engine.workers import start_workers
from cormel_import.files.outputs import RejectsFile
from cormel_import.formats.avro.container import Container, open_copy
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.formats.recursion import run_with_deep_stack
from cormel_import.graph.tables import GraphPart
from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.sessions import try_write
from cormel_import.progress import Progress
from cormel_import.sources.cormel.avro.conversion import join_avro
from cormel_import.sources.cormel.avro.segments import read_tree_keys
from cormel_import.sources.cormel.database.appender import add_graph
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import SCHEMA, U, cormel_file
from cormel_import.sources.cormel.resolver.in_memory import whole_graph
from cormel_import.sources.cormel.resolver.scan import scan_inputs


@dataclass(frozen=True)
class Tree:
    file: Container
    session: str
    tree_id: int
    encoded: bytes


def append_trees(
    session: Session,
    inputs: TreeInputs,
    labels: tuple[str, ...],
    batch_size: int,
    scratch: Path,
    progress: Progress,
) -> tuple[int, Counter[str], list[tuple[Tree, str]]]:
    """Return the number of trees, that of new nodes and relationships, and the refused trees.

    Every tree is read before the database changes.
    """
    with start_workers(None, inputs.size, progress) as pool:
        trees = sum(batch.spills[U].rows for batch in scan_inputs(inputs, labels, pool, scratch))
    with progress.stage("indexes"):
        create_indexes(session, SCHEMA, progress)
    _note_order(session, inputs, progress)
    added: Counter[str] = Counter()
    refused: list[tuple[Tree, str]] = []

    def graph_of(batch: Sequence[Tree]) -> GraphPart:
        with TemporaryDirectory(dir=scratch) as folder:
            return whole_graph(TreeInputs(trees=[_copy(batch, Path(folder, "batch"))]), labels)

    def attempt(whole: Sequence[Tree], ready: GraphPart, batch: Sequence[Tree]) -> str | None:
        graph = ready if batch is whole else graph_of(batch)
        return try_write(lambda: added.update(session.execute_write(add_graph, graph)), len(batch))

    with progress.stage("append", -(-trees // batch_size)):
        for batch, graph in _one_ahead(_batches(inputs, batch_size), graph_of):
            try:
                refused += apply_with_bisection(batch, partial(attempt, batch, graph))
            except Exception as error:
                error.add_note(
                    f"{added[U]:,} new trees are in. Run again to add the rest and the events."
                )
                raise
            progress.advance()
    return trees, added, refused


def write_rejects(trees: list[Tree], target: RejectsFile, scratch: Path) -> str:
    copies = [
        _copy([t for t in trees if t.file == file], scratch / f"rejects-{n}", trees[0].file.sync)
        for n, file in enumerate(dict.fromkeys(tree.file for tree in trees))
    ]
    return str(target.write(lambda path: run_with_deep_stack(partial(join_avro, copies, path))))


def _note_order(session: Session, inputs: TreeInputs, progress: Progress) -> None:
    name = inputs.trees[0].path.name
    known, later = (
        session.run(
            f"MATCH (u:{U}) WHERE u.CormelFile {test} $name RETURN u.CormelFile LIMIT 1",
            name=cormel_file(name),
        ).value()
        for test in ("=", ">")
    )
    if later and not known:
        progress.notify(
            f"{name} sorts before {later[0]}, which is loaded. It counts as later, so TreeKeys, "
            "suffixes and CormelFile may differ from those of one load of all the files.",
        )


def _batches(inputs: TreeInputs, size: int) -> Iterator[list[Tree]]:
    for span in inputs.splits():
        for batch in read_tree_keys(span):
            sessions, tree_ids = (batch.tables[U].series(n).to_list() for n in ("DcxId", "TreeId"))
            for first in range(0, len(batch), size):
                rows = range(first, min(first + size, len(batch)))
                yield [Tree(span.file, sessions[i], tree_ids[i], batch.encoded(i)) for i in rows]


def _one_ahead(
    batches: Iterable[list[Tree]], graph_of: Callable[[list[Tree]], GraphPart]
) -> Iterator[tuple[list[Tree], GraphPart]]:
    """Each batch with its graph. The next one's is built while the database works on this one."""
    with ThreadPoolExecutor(1) as thread:
        started: deque[Future[tuple[list[Tree], GraphPart]]] = deque()
        for batch in batches:
            started.append(thread.submit(lambda trees: (trees, graph_of(trees)), batch))
            if len(started) > 1:
                yield started.popleft().result()
        if started:
            yield started.popleft().result()


def _copy(trees: Sequence[Tree], path: Path, sync: bytes = b"") -> Container:
    file = trees[0].file
    with path.open("wb") as stream:
        write_header(stream, file.schema, sync or file.sync)
        write_blocks(stream, (tree.encoded for tree in trees), sync or file.sync)
    return open_copy(path, file.path)
