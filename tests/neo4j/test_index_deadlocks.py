"""Changes to one label's indexes can deadlock in Neo4j, and the one that loses is tried again."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from cormel_import.neo4j.bolt.indexes import (
    Index,
    default_name,
    drop_index,
    index_states,
    submit_indexes,
)
from cormel_import.neo4j.bolt.sessions import connect


def test_indexes_of_one_label_can_be_dropped_at_the_same_time(scratch):
    indexes = [Index("Contended", (f"p{number}",), unique=False) for number in range(4)]
    together = Barrier(len(indexes), timeout=60)

    def drop(index):
        with connect(scratch, None) as session:
            together.wait()
            drop_index(session, default_name(index))

    with connect(scratch, None) as session, ThreadPoolExecutor(len(indexes)) as pool:
        for _ in range(5):
            submit_indexes(session, indexes)
            list(pool.map(drop, indexes))
            assert index_states(session).keys().isdisjoint(indexes)
