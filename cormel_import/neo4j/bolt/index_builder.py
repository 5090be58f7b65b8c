"""Build the indexes of a newly imported database, on every core and in a useful order.

Neo4j fills an index in three steps: it scans the label, sorts, and writes the tree. The last step
uses one core, so the next label is started while the one before is still being written. The last
label starts earlier still, so that its tree is not written alone.

A constraint always has a scan of its own. It runs beside the scan for the label's other indexes, so
that the two share what they read from disk.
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
    drop_abandoned,
    drop_index,
    explain_permanent_failure,
    index_states,
    state_of,
    submit_indexes,
)
from cormel_import.neo4j.tuning.performance_settings import LARGE_SCANS, SCANS, count_cores
from cormel_import.progress import Progress

OpenSession = Callable[[], AbstractContextManager[Session]]

# The scan of a smaller label spends most of its time waiting, so many can run at once.
LARGE_LABEL_NODES = 100_000
_POLL_SECONDS = 1


def build_indexes(
    open_session: OpenSession,
    indexes: Sequence[Index],
    nodes: Mapping[str, int],
    progress: Progress,
) -> dict[Index, str]:
    """Build the indexes, and return the reason for each one that the data does not allow.

    `nodes` has the node count of each label. Small labels come first, and then the others in the
    order of `indexes`.
    """
    failures: dict[Index, str] = {}
    large_labels = {label for label, count in nodes.items() if count >= LARGE_LABEL_NODES}
    with open_session() as session:
        states = index_states(session)
        waiting: dict[str, list[Index]] = defaultdict(list)
        for index in sorted(indexes, key=lambda index: index.label in large_labels):
            if not state_of(index, states):
                waiting[index.label].append(index)
                drop_abandoned(session, index, states)
        started: list[Future[None]] = []
        while unfinished := _find_unfinished(session, indexes, states, failures):
            while waiting:
                running = [index for index in unfinished if index.label not in waiting]
                if not _can_start_another_label(running, large_labels, len(waiting) == 1):
                    break
                label = next(iter(waiting))
                started.append(_start_label(open_session, waiting.pop(label), failures))
            _wait_before_polling(started)
            states = index_states(session)
            for index in unfinished:
                if index.label in large_labels and index.label not in waiting:
                    progress.part_done(str(index), _fraction_done(index, states))
        for future in started:
            future.result()
    return failures


def _find_unfinished(
    session: Session,
    indexes: Sequence[Index],
    states: Mapping[Index, IndexState],
    failures: dict[Index, str],
) -> list[Index]:
    """Return the indexes that are not online yet. Drop failed ones, and add them to `failures`."""
    unfinished = []
    for index in indexes:
        state = state_of(index, states)
        if index in failures or (state and state.state == "ONLINE"):
            continue
        if state and state.state == "FAILED":
            failure = await_index(session, state.name)
            drop_index(session, state.name)
            failures[index] = explain_permanent_failure(str(index), str(failure))
        else:
            unfinished.append(index)
    return unfinished


def _can_start_another_label(
    running: Sequence[Index], large_labels: set[str], is_last: bool
) -> bool:
    scans = {(index.label, index.unique) for index in running}
    large_scans = sum(label in large_labels for label, _ in scans)
    return len(scans) < SCANS and large_scans < min(count_cores() + is_last, LARGE_SCANS)


def _start_label(
    open_session: OpenSession, indexes: Sequence[Index], failures: dict[Index, str]
) -> Future[None]:
    """Create one label's indexes in a thread: a daemon, so that Ctrl-C need not wait for it."""
    future: Future[None] = Future()

    def work() -> None:
        try:
            with open_session() as session:
                submit_indexes(session, [index for index in indexes if not index.unique])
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
        submit_indexes(session, [index])
    except Neo4jError as error:
        if not str(error.code).endswith("CreationFailed"):
            raise
        drop_abandoned(session, index, index_states(session))
        return explain_permanent_failure(str(index), str(error.message))
    return None


def _wait_before_polling(started: list[Future[None]]) -> None:
    """Wait until it is worth asking for the index states again, and raise any thread's error."""
    if all(future.done() for future in started):
        time.sleep(0.05)
    for future in wait(started, _POLL_SECONDS, FIRST_EXCEPTION).done:
        future.result()


def _fraction_done(index: Index, states: Mapping[Index, IndexState]) -> float:
    """Return an index's progress. A constraint's is listed as a plain index until it is done."""
    if index in states and states[index].state == "ONLINE":
        return 1
    populating = states.get(index._replace(unique=False))
    return min(populating.fraction_done, 0.99) if populating else 0
