"""`append`: add trees to a running database, over Bolt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from neo4j import Session

from cormel_import.commands.apply_status import NOT_KEPT, account_for, label_graph
from cormel_import.commands.build_csv import find_inputs
from cormel_import.engine.workers import start_workers
from cormel_import.files.listing import PathLike, Paths
from cormel_import.files.outputs import RejectsFile
from cormel_import.formats.avro.container import Container, open_copy
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.formats.deep import with_deep_stack
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bolt.halving import apply_halving
from cormel_import.neo4j.bolt.indexes import create_indexes
from cormel_import.neo4j.bolt.sessions import connect, refusal
from cormel_import.neo4j.server.folder import DEFAULT_DB, DatabaseFolder
from cormel_import.progress import Progress
from cormel_import.sources.cormel.conversion import join_avro
from cormel_import.sources.cormel.database.appending import add_graph
from cormel_import.sources.cormel.in_memory import whole_graph
from cormel_import.sources.cormel.inputs import Inputs
from cormel_import.sources.cormel.model import SCHEMA, U, cormel_file, segment_labels
from cormel_import.sources.cormel.scan import scan_inputs
from cormel_import.sources.cormel.trees import read_tree_keys
from cormel_import.sources.events.accounting import EventAccount, EventReports
from cormel_import.sources.events.kept import keep_events, kept_events, with_kept


@dataclass(frozen=True)
class Appended:
    """`nodes` and `relationships` count those of segments that were not there before."""

    trees: int
    nodes: dict[str, int]
    relationships: dict[str, int]
    rejected: list[dict[str, str | int]]
    rejects_file: str | None
    damaged: list[dict[str, str]]
    events: EventAccount | None
    statuses: dict[str, dict[str, int]]
    notices: list[str]
    seconds: dict[str, float]


@dataclass(frozen=True)
class _Tree:
    file: Container
    session: str
    tree_id: int
    encoded: bytes


def append(
    inputs: Paths,
    *,
    db: PathLike = DEFAULT_DB,
    uri: str | None = None,
    database: str | None = None,
    events: Paths = (),
    skip_ae: bool = False,
    skip_damaged: bool = False,
    batch_size: int = 1_000,
    rejects: PathLike | None = None,
    progress: Progress | None = None,
) -> Appended:
    """A transaction per `batch_size` trees, then the events: these, and those that `db` keeps.

    A run cut short can be repeated.
    Trees that the database refuses go to `rejects`, by default the first free `rejected-N.avro`.
    """
    progress, labels = progress or Progress(), segment_labels(skip_ae)
    rejects_file = RejectsFile(rejects, ".avro")
    added: Counter[str] = Counter()
    refused: list[tuple[_Tree, str]] = []
    with (
        connect(db, uri, database, progress, writing=True) as session,
        TemporaryDirectory() as folder,
    ):
        scratch = Path(folder)
        found = find_inputs(inputs, events, skip_damaged, False, scratch, progress)
        rejects_file.check(found.paths)
        trees = _check_files(found, labels, scratch, progress)
        with progress.stage("indexes"):
            create_indexes(session, SCHEMA)
        _note_order(session, found, progress)
        store = None if uri else DatabaseFolder(Path(db)).current().path
        kept = _earlier_events(session, store, found, progress)

        def attempt(batch: Sequence[_Tree]) -> str | None:
            graph = whole_graph(Inputs(trees=[_copy(batch, scratch / "batch")]), labels)
            return refusal(
                lambda: added.update(session.execute_write(add_graph, graph)), len(batch)
            )

        with progress.stage("append", -(-trees // batch_size)):
            for batch in _batches(found, batch_size):
                try:
                    refused += apply_halving(batch, attempt)
                except Exception as error:
                    error.add_note(
                        f"{added[U]:,} new trees are in. Run again to add the rest and the events."
                    )
                    raise
                progress.advance()
        rejected_to = None
        if refused:
            rejected_to = _write_rejects([tree for tree, _ in refused], rejects_file, scratch)
        outcome = None
        statuses: dict[str, dict[str, int]] = {}
        if (all_events := with_kept(found.events, kept)) is not None:
            with progress.stage("apply events"):
                matches, statuses = label_graph(session, all_events, replace=False)
        if found.events is not None:
            if store:
                keep_events(store, all_events)
            outcome = account_for(session, found.events, matches, EventReports())
    return Appended(
        trees=trees - len(refused),
        nodes=count_rows(added.items(), labels),
        relationships=count_rows(added.items(), SCHEMA.types[: len(labels) - 1]),
        rejected=[{"DcxId": t.session, "TreeId": t.tree_id, "reason": why} for t, why in refused],
        rejects_file=rejected_to,
        damaged=found.damage_report(),
        events=outcome,
        statuses=statuses,
        notices=found.notices,
        seconds=progress.seconds,
    )


def _check_files(inputs: Inputs, labels: tuple[str, ...], scratch: Path, progress: Progress) -> int:
    """Read every tree before the database changes, and return their number."""
    with start_workers(None, inputs.size, progress) as pool:
        return sum(batch.spills[U].rows for batch in scan_inputs(inputs, labels, pool, scratch))


def _earlier_events(
    session: Session, store: Path | None, inputs: Inputs, progress: Progress
) -> pl.DataFrame | None:
    """Those that the store keeps. Where some may be missing, the user is told."""
    kept = kept_events(store) if store else None
    labelled = f"MATCH (u:{U}) WHERE u.TreeStatus IS NOT NULL RETURN 1 LIMIT 1"
    if store is None:
        notice = NOT_KEPT
    elif kept is None and session.run(labelled).value():
        notice = (
            "This database has no record of the events that gave its statuses. Pass them again, "
            "with --events or to apply-status, to label the new trees."
        )
    else:
        return kept
    inputs.notices.append(notice)
    progress.notice(notice)
    return None


def _note_order(session: Session, inputs: Inputs, progress: Progress) -> None:
    name = inputs.trees[0].path.name
    known, later = (
        session.run(
            f"MATCH (u:{U}) WHERE u.CormelFile {test} $name RETURN u.CormelFile LIMIT 1",
            name=cormel_file(name),
        ).value()
        for test in ("=", ">")
    )
    if later and not known:
        inputs.notices.append(
            f"{name} sorts before {later[0]}, which is loaded. It counts as later, so TreeKeys, "
            "suffixes and CormelFile may differ from those of one load of all the files."
        )
        progress.notice(inputs.notices[-1])


def _batches(inputs: Inputs, size: int) -> Iterator[list[_Tree]]:
    for span in inputs.spans():
        for batch in read_tree_keys(span):
            sessions, tree_ids = (batch.tables[U].series(n).to_list() for n in ("DcxId", "TreeId"))
            for first in range(0, len(batch), size):
                rows = range(first, min(first + size, len(batch)))
                yield [_Tree(span.file, sessions[i], tree_ids[i], batch.encoded(i)) for i in rows]


def _copy(trees: Sequence[_Tree], path: Path, sync: bytes = b"") -> Container:
    file = trees[0].file
    with path.open("wb") as stream:
        write_header(stream, file.schema, sync or file.sync)
        write_blocks(stream, (tree.encoded for tree in trees), sync or file.sync)
    return open_copy(path, file.path)


def _write_rejects(trees: list[_Tree], target: RejectsFile, scratch: Path) -> str:
    copies = [
        _copy([t for t in trees if t.file == file], scratch / f"rejects-{n}", trees[0].file.sync)
        for n, file in enumerate(dict.fromkeys(tree.file for tree in trees))
    ]
    return str(target.write(lambda path: with_deep_stack(partial(join_avro, copies, path))))
