"""Build the indexes of a database that was just imported, on every core and in a useful order.

Neo4j fills an index in three steps: it scans the label, sorts, and writes the tree, the last on
one core. So a label starts while the one before is still being written. A constraint has a scan
of its own, whatever we do. It runs beside that of the label's other indexes, and the two share
what they read from the disk.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import AbstractContextManager

from neo4j import Session
from neo4j.exceptions import Neo4jError

from cormel_import.neo4j.bolt.indexes import (
    Index,
    IndexState,
    await_index,
    check_lasting,
    create,
    drop_abandoned,
    drop_index,
    index_states,
    state_of,
)
from cormel_import.neo4j.tuning.performance_settings import LARGE_SCANS, SCANS, cores
from cormel_import.progress import Progress

OpenSession = Callable[[], AbstractContextManager[Session]]

# The scan of a smaller label mostly waits.
LARGE_LABEL_NODES = 100_000
_POLL_SECONDS = 1


def build_indexes(
    open_session: OpenSession,
    indexes: Sequence[Index],
    nodes: Mapping[str, int],
    progress: Progress,
) -> dict[Index, str]:
    """Build the indexes, and return the reason for each that the data does not allow.

    `nodes` has their number for each label. Small labels come first, then the others in the order
    of `indexes`.
    """
    failures: dict[Index, str] = {}
    large = {label for label, count in nodes.items() if count >= LARGE_LABEL_NODES}
    with open_session() as session:
        found = index_states(session)
        waiting: dict[str, list[Index]] = defaultdict(list)
        for index in sorted(indexes, key=lambda index: index.label in large):
            if not state_of(index, found):
                waiting[index.label].append(index)
                drop_abandoned(session, index, found)
        started: list[Future[None]] = []
        while unfinished := _unfinished(session, indexes, found, failures):
            while waiting and _has_room([i for i in unfinished if i.label not in waiting], large):
                label = next(iter(waiting))
                started.append(_start(open_session, waiting.pop(label), failures))
            _pause(started)
            found = index_states(session)
            for index in unfinished:
                if index.label in large and index.label not in waiting:
                    progress.part_done(str(index), _share_done(index, found))
        for future in started:
            future.result()
    return failures


def _unfinished(
    session: Session,
    indexes: Sequence[Index],
    states: Mapping[Index, IndexState],
    failures: dict[Index, str],
) -> list[Index]:
    """Return those that are still to come. One that has failed is dropped, and noted."""
    unfinished = []
    for index in indexes:
        state = state_of(index, states)
        if index in failures or (state and state.state == "ONLINE"):
            continue
        if state and state.state == "FAILED":
            failure = await_index(session, state.name)
            drop_index(session, state.name)
            failures[index] = check_lasting(str(index), str(failure))
        else:
            unfinished.append(index)
    return unfinished


def _has_room(running: Sequence[Index], large: set[str]) -> bool:
    scans = {(index.label, index.unique) for index in running}
    large_scans = sum(label in large for label, _ in scans)
    return len(scans) < SCANS and large_scans < min(cores(), LARGE_SCANS)


def _start(
    open_session: OpenSession, indexes: Sequence[Index], failures: dict[Index, str]
) -> Future[None]:
    """Those of one label. The thread is a daemon, so that Ctrl-C need not wait for a constraint."""
    future: Future[None] = Future()

    def work() -> None:
        try:
            with open_session() as session:
                create(session, [index for index in indexes if not index.unique])
                for index in indexes:
                    if index.unique and (reason := _create_constraint(session, index)):
                        failures[index] = reason
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _create_constraint(session: Session, index: Index) -> str | None:
    """Create the constraint, or return why the data does not allow it."""
    try:
        create(session, [index])
    except Neo4jError as error:
        if not str(error.code).endswith("CreationFailed"):
            raise
        drop_abandoned(session, index, index_states(session))
        return check_lasting(str(index), str(error.message))
    return None


def _pause(started: list[Future[None]]) -> None:
    """Until it is worth asking again how far the indexes are. Raises what a thread has raised."""
    if all(future.done() for future in started):
        time.sleep(0.05)
    for future in wait(started, _POLL_SECONDS, FIRST_EXCEPTION).done:
        future.result()


def _share_done(index: Index, found: Mapping[Index, IndexState]) -> float:
    if index in found and found[index].state == "ONLINE":
        return 1
    filling = found.get(index._replace(unique=False))
    return min(filling.done, 0.99) if filling else 0
