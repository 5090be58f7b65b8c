"""Delta and Iceberg tables give their current rows, or are refused by name."""

import datetime as dt
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake
from lakes import (
    add_delete_file,
    add_deletion_vector,
    delta_with_deletion_vector,
    iceberg_table,
    people,
    position_deletes,
)
from mappings import build, one_table, refusal, values, write
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import LongType, StringType

from cormel_import import build_csv, tables_check, tables_draft


def read(path="t", options="", entry=""):
    graph = one_table(path, None, options, entry, workers=1)
    shutil.rmtree("out")
    return graph


def test_a_delta_table_gives_its_latest_rows_or_those_of_a_version():
    write_deltalake("t", people(1, 2, 3, day=["a/b c", None, "50%"]), partition_by="day")
    DeltaTable("t").delete("id = 1")
    DeltaTable("t").update(new_values={"x": "new"}, predicate="id = 2")
    DeltaTable("t").create_checkpoint()
    write_deltalake("t", people(4, day=["z"], added=[1.5]), mode="append", schema_mode="merge")
    graph = read()
    assert graph.of("N") == [
        {"id": 2, "x": "new"},
        {"id": 3, "x": "p3", "day": "50%"},
        {"id": 4, "x": "p4", "day": "z", "added": 1.5},
    ]
    assert graph.notices == ["t is read at version 3."]
    assert values(read(options="version: 0"), "day") == ["a/b c", None, "50%"]
    assert "line 1: t has no version 4. Its latest is 3" in refusal(read, options="version: 4")


def test_deletion_vectors_and_renamed_columns_are_applied():
    delta_with_deletion_vector("t")
    assert values(read()) == ["p0", "p2", "p4"]
    assert values(read(options="version: 0"), "old") == ["p0", "p1", "p2", "p3", "p4"]
    next(Path("t").glob("*.bin")).unlink()
    assert refusal(read).startswith("t is a Delta table that cannot be read")


def test_an_unknown_delta_feature_is_refused_by_name():
    delta_with_deletion_vector("t", features=["rowTeleporting"])
    assert "rowTeleporting" in refusal(read)


def test_the_rows_of_a_delta_table_have_the_same_order_every_time():
    for id in range(12):
        write_deltalake("t", people(id), mode="append")
    orders = {tuple(values(read(options="row_number: n"), "n")) for _ in range(3)}
    assert len(orders) == 1


def test_an_iceberg_table_gives_its_latest_rows_or_those_of_a_snapshot():
    first = people(1, 2, 3, day=["a/b c", None, "50%"], small=pa.array([1, 2, 3], pa.int32()))
    table = iceberg_table("t", first.schema)
    with table.update_spec() as spec:
        spec.add_identity("day")
    table.append(first)
    snapshot = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(snapshot, "audit").commit()
    table.delete("id = 1")
    with table.update_schema() as schema:
        schema.rename_column("x", "name")
        schema.update_column("small", LongType())
    # This column has only the name in common with the one that the data files hold.
    table.update_schema().add_column("x", StringType()).commit()
    assert read().of("N") == [
        {"id": 2, "name": "p2", "small": 2},
        {"id": 3, "name": "p3", "day": "50%", "small": 3},
    ]
    for version in (snapshot, "audit"):
        assert values(read(options=f"version: {version}")) == ["p1", "p2", "p3"]
    assert "t has no snapshot, tag or branch 7. " in refusal(read, options="version: 7")
    table.manage_snapshots().rollback_to_snapshot(snapshot).commit()
    assert values(read(), "id") == [1, 2, 3]


@pytest.mark.parametrize("files", [1, 2])
def test_position_deletes_are_applied(files):
    table = iceberg_table("t", people(0).schema)
    for start in range(0, 3 * files, 3):
        table.append(people(start, start + 1, start + 2))
    paths = sorted(task.file.file_path for task in table.scan().plan_files())
    bounds = {
        "lower_bounds": {2147483546: paths[0].encode()},
        "upper_bounds": {2147483546: paths[-1].encode()},
    }
    deletes = position_deletes((path, 1) for path in paths)
    add_delete_file(table, DataFileContent.POSITION_DELETES, deletes, **bounds)
    table.update_schema().rename_column("x", "name").commit()
    table.update_schema().add_column("x", StringType()).commit()
    kept = [0, 2, 3, 5][: 2 * files]
    assert read().of("N") == [{"id": id, "name": f"p{id}"} for id in kept]
    assert values(read(entry="properties: [name]"), "id") == kept


def test_an_iceberg_deletion_vector_applies_to_its_own_file():
    table = iceberg_table("t", people(0).schema)
    table.append(people(0, 1, 2))
    (task,) = table.scan().plan_files()
    table.append(people(3, 4, 5))
    add_deletion_vector(table, task.file.file_path, [0, 2])
    assert values(read(), "id") == [1, 3, 4, 5]


def test_equality_deletes_are_refused_by_name():
    table = iceberg_table("t", people(0).schema)
    table.append(people(1, 2))
    add_delete_file(table, DataFileContent.EQUALITY_DELETES, people(1), equality_ids=[1])
    assert refusal(read).startswith("t is an Iceberg table with equality deletes")


def test_an_iceberg_folder_that_leaves_a_doubt_is_refused():
    old = iceberg_table("t", people(0).schema)
    old.append(people(1))
    shutil.copytree("t", "copy")
    assert "copy is an Iceberg table that was written at file://" in refusal(read, "copy")
    new = iceberg_table("t", people(0).schema)
    assert "t has the metadata of several Iceberg tables" in refusal(read)
    new.append(people(2))
    assert "t has two latest metadata files" in refusal(read)
    assert values(read(f"t/metadata/{Path(new.metadata_location).name}")) == ["p2"]


def write_delta(rows, folder="t"):
    write_deltalake(folder, rows)


def write_iceberg(rows, folder="t"):
    iceberg_table(folder, rows.schema).append(rows)


each_format = pytest.mark.parametrize("write_lake", [write_delta, write_iceberg])


def write_iceberg_with_deletes(rows):
    table = iceberg_table("t", rows.schema)
    table.append(pa.concat_tables([rows, rows]))
    deletes = position_deletes((task.file.file_path, 0) for task in table.scan().plan_files())
    add_delete_file(table, DataFileContent.POSITION_DELETES, deletes)


@pytest.mark.parametrize("write_lake", [write_delta, write_iceberg, write_iceberg_with_deletes])
def test_values_load_as_they_do_from_parquet(write_lake):
    time = dt.datetime(2024, 1, 31, 1, 2, 3, 456789)
    columns = {
        "price": [Decimal("12.50")],
        "day": [time.date()],
        "local": [time],
        "instant": pa.array([time], pa.timestamp("us", "UTC")),
        "tags": [["a", "b"]],
        "Address": [{"city": "Nice", "zip": "06000"}],
        "a.b *": [True],
        "raw": [b"\x00\xff"],
        "counts": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        "digits": ["007"],
    }
    pq.write_table(people(1, **columns), "t.parquet")
    write_lake(people(1, **columns))
    assert read().nodes == read("t.parquet").nodes
    assert read(entry="properties: {city: Address.city}").of("N") == [{"id": 1, "city": "Nice"}]


@each_format
def test_no_file_of_a_table_is_read_without_the_log(write_lake):
    write_lake(people(1))
    file = next(Path("t").rglob("*.parquet"))
    for path in (file, "t/**/*.parquet"):
        assert "whose files also hold rows that were deleted" in refusal(read, path)
    assert "whose files also hold rows" in refusal(tables_draft, file)
    assert "export its current rows" in refusal(build_csv, "t", out="out")
    file.unlink()
    assert "table that cannot be read" in refusal(read)


@each_format
def test_an_empty_table_meets_min_rows(write_lake):
    write_lake(people(1).slice(0, 0))
    assert "`min_rows` is 1" in refusal(read, options="min_rows: 1")


def test_a_draft_takes_tables_in_subfolders():
    write_delta(people(1, 2), "lake/customers")
    write_iceberg(people(7, 8, customer_id=[1, 2]), "lake/shop.db/orders")
    write({"lake/regions.csv": "code\nEU\n"})
    tables_draft("lake", out="map.yaml", workers=1)
    sources = yaml.safe_load(Path("map.yaml").read_text())["sources"]
    assert sources.keys() == {"customers", "orders", "regions"}
    written = tables_check("map.yaml", workers=1).written
    assert (sum(written.nodes.values()), sum(written.relationships.values())) == (5, 2)


def test_mistakes_in_a_mapping_are_named(monkeypatch):
    write_delta(people(1))
    write({"a.csv": "id\n1\n"})
    assert "`version` goes with a Delta or Iceberg" in refusal(read, "a.csv", "version: 1")
    assert "nope" in refusal(read, entry="properties: [nope]")
    mapping = "{sources: {t: {path: [t, a.csv]}}, nodes: [{label: N, from: t, key: id}]}"
    assert "must be its source's only path" in refusal(build, mapping)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "t is a Delta table, which needs the extra `delta`" in refusal(read)
