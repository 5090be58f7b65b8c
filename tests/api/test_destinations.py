"""One suite that a bulk load and an append must both pass, with either resolver."""

from collections import Counter, namedtuple

import keyed
import pytest
import strategies
from graphs import assert_same, database_graph
from hypothesis import Phase, given, settings
from reference import reference_graph
from servers import emptied, stopping
from trees import chain, h, schema_copy, t, u, write_summary, write_trees

from cormel_import import Progress, append, db_stop, load, query
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import SourceOpener
from cormel_import.neo4j.bulk.importer import run_admin
from cormel_import.neo4j.runtime.selection import find_runtime
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.options.groups import DatabaseOptions
from cormel_import.sources.cormel import model as cormel

Case = namedtuple("Case", "schema graph bulk append")


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """Many property-based examples in one folder, where they also clash with each other."""
    folder, trees, events = tmp_path_factory.mktemp("awkward"), [[], [], []], []

    @settings(max_examples=60, phases=[Phase.generate])
    @given(strategies.tree_files, strategies.event_files)
    def collect(files, event_files):
        for kept, more in zip(trees, files, strict=False):
            kept += more
        events.extend(event for file in event_files for event in file)

    collect()
    trees[1] += [u("wide", n, t("0", hops=[h(), h()])) for n in range(300)]
    trees[2] += [u(text, 7, t(text, hops=[h(text)]), PnrId=text) for text in strategies.AWKWARD]
    huge = dict.fromkeys(("PnrId", "ATID", "DCD"), '"' * 2**20)
    trees[2] += [u("k" * 7_990, 1, t("1"), **huge), chain("deep", 200)]
    schema, _ = schema_copy()
    schema["fields"] += [{"name": "Flag", "type": "boolean"}, {"name": "Cost", "type": "double"}]
    paths = [write_trees(folder / f"{n}.avro", some) for n, some in enumerate(trees)]
    paths.append(write_trees(folder / "3.avro", [u("new", Flag=True, Cost=1 / 3)], schema))
    return Case(
        cormel.SCHEMA,
        reference_graph(paths, [write_summary(folder / "fum.avro", events)]),
        bulk=lambda db: load(folder, db=db, workers=2),
        append=lambda db: append(folder, db=db),
    )


@pytest.fixture(scope="module")
def rows():
    source = keyed.random_source(rows := keyed.random_rows(2, 2_000))

    def write(**options):
        with open_destination(DatabaseOptions(**options)) as destination:
            return destination.write(SourceOpener.of(source)).written

    return Case(
        keyed.SCHEMA,
        keyed.plain_graph(rows),
        bulk=lambda db: write(db=db),
        append=lambda db: write(db=db, append=True),
    )


@pytest.fixture(scope="module", params=["trees bulk", "trees append", "rows bulk", "rows append"])
def filled(request, tmp_path_factory, _scratch_server):
    """A case, the database that has it, and what the run said that it wrote."""
    name, way = request.param.split()
    case, folder = request.getfixturevalue(name), tmp_path_factory.mktemp("filled")
    if way == "append":
        yield case, _scratch_server, case.append(emptied(_scratch_server))
        return
    with stopping(folder / "db") as db:
        yield case, db, case.bulk(db)
        assert_consistent(db, folder)


def assert_consistent(db, tmp_path):
    db_stop(db)
    store = DatabaseFolder(db).current()
    run_admin(store, find_runtime(store.runtime_choice(), Progress()), ["check", "neo4j"], tmp_path)
    assert "Consistency" in store.log("check").read_text()
    assert not list(tmp_path.glob("inconsistencies*"))


def test_the_graph_is_that_of_plain_python(filled):
    case, db, _ = filled
    assert_same(database_graph(db), case.graph)


def test_the_run_counts_what_it_wrote(filled):
    case, _, result = filled
    counted = result.nodes | result.relationships
    expected = Counter(name for table in case.graph for name, *_ in table)
    assert len(counted) >= 3
    assert counted == {name: expected[name] for name in counted}


def test_every_key_is_unique_and_every_index_is_there(filled):
    case, db, _ = filled
    rows = query("SHOW RANGE INDEXES WHERE state = 'ONLINE'", db=db).rows
    found = {(*r["labelsOrTypes"], *r["properties"], bool(r["owningConstraint"])) for r in rows}
    for label, own in case.schema.labels.items():
        assert found >= {(label, "key", True), *((label, name, False) for name in own.indexes)}


def test_appending_the_same_input_changes_nothing(filled):
    case, db, _ = filled
    again = case.append(db)
    assert set((again.nodes | again.relationships).values()) == {0}
    assert_same(database_graph(db), case.graph)
