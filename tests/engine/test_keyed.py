"""The keyed engine gives the graph that plain Python does, in steps of a bounded size."""

from itertools import pairwise

import pytest
from graphs import assert_same, csv_graph, folder_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from keyed import SCHEMA, part_of, plain_graph, random_rows, random_source, source_of

from cormel_import import Progress
from cormel_import.destinations.csv_folder import write_csv_folder
from cormel_import.engine.keyed import key_table, node_step, ranges, relationship_step
from cormel_import.engine.source import SourceOpener
from cormel_import.engine.workers import Workers
from cormel_import.options.groups import CsvFolderOptions

NOTHING = (None, None, None)


@settings(max_examples=30)
@given(
    st.integers(),
    st.integers(1, 60),
    st.lists(st.integers(0, 60), max_size=4),
    st.sampled_from([700, 1 << 20]),
)
def test_any_rows_in_any_parts_give_the_plain_graph(tmp_path_factory, seed, count, cuts, step):
    rows, out = random_rows(seed, count, keys=3), tmp_path_factory.mktemp("keyed")
    parts = [part_of(rows[a:b]) for a, b in pairwise([0, *sorted(cuts), 60])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranges, "BYTES_PER_STEP", step)
        write_csv_folder(
            SourceOpener.of(source_of([parts[:2], parts[2:]])), CsvFolderOptions(out=out, workers=1)
        )
    assert_same(csv_graph(out), plain_graph(rows))


def test_any_number_of_workers_writes_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(ranges, "BYTES_PER_STEP", 20_000)
    monkeypatch.setattr("cormel_import.neo4j.bulk.csv.SMALL_FILE_BYTES", 0)
    source = random_source(random_rows(1, 2_000))
    for workers in (1, 2):
        write_csv_folder(
            SourceOpener.of(source), CsvFolderOptions(out=tmp_path / str(workers), workers=workers)
        )
    assert folder_bytes(tmp_path / "1") == folder_bytes(tmp_path / "2")
    assert len(list(tmp_path.glob("1/TO-*"))) > 4


@pytest.mark.parametrize("count", [4_000, 16_000])
def test_no_step_grows_with_the_input_or_with_a_hub(tmp_path, monkeypatch, count):
    monkeypatch.setattr(ranges, "BYTES_PER_STEP", 80_000)
    held, read_range, number = [], ranges.read_range, key_table.number_distinct

    def watched_rows(job):
        held.extend(map(len, frames := list(read_range(job))))
        return frames

    monkeypatch.setattr(node_step, "read_range", watched_rows)
    monkeypatch.setattr(relationship_step, "read_range", watched_rows)
    monkeypatch.setattr(
        key_table, "number_distinct", lambda keys: held.append(len(keys)) or number(keys)
    )
    rows = [(SCHEMA.patterns[0], ("hub", str(n)), NOTHING) for n in range(count)]
    source = source_of([[part_of(rows[n : n + 1_000])] for n in range(0, count, 1_000)])
    built = source.build(Workers(Progress()), tmp_path, lambda _, part: part)
    assert sum(len(part.relationships.get("TO", ())) for part in built.parts) == count
    assert 0 < max(held) < 1_400


def test_a_node_without_a_key_is_a_fault_of_its_source(tmp_path):
    source = source_of([[part_of([("Left", (None,), NOTHING)])]])
    with pytest.raises(ValueError, match="A key has no key"):
        source.build(Workers(Progress()), tmp_path, print)
