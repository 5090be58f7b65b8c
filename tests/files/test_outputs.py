"""No command overwrites or deletes a file that it did not make, and stale parts never load."""

import pytest
from graphs import csv_graph
from trees import t, u, write_trees

from cormel_import import CormelError, build_csv, generate, load, messages_load, select
from cormel_import.files.outputs import output_folder
from cormel_import.files.rejects import collect_rejects


@pytest.fixture
def trees(tmp_path):
    return [write_trees(tmp_path / "in" / f"{name}.avro", [u(name, 1, t("1"))]) for name in "ab"]


def test_a_second_build_replaces_its_own_parts_and_leaves_the_rest(trees, tmp_path):
    out = tmp_path / "out"
    build_csv(trees, out=out)
    (out / "Usegment-00007.csv").write_text("mine")
    build_csv(trees[0], out=out)
    assert not (out / "Usegment-00001.csv").exists()
    assert (out / "Usegment-00007.csv").read_text() == "mine"
    assert len(csv_graph(out)[0]) == 2


def test_a_failed_build_leaves_the_earlier_csvs(trees, tmp_path):
    build_csv(trees, out=tmp_path / "out")
    trees[1].write_bytes(trees[1].read_bytes()[:-5])
    with pytest.raises(CormelError, match="cut short"):
        build_csv(trees, out=tmp_path / "out")
    assert len(csv_graph(tmp_path / "out")[0]) == 4


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("manifest.json", lambda trees, out: build_csv(trees, out=out)),
        ("fum.avro", lambda trees, out: generate(out, trees=1)),
        ("a.avro", lambda trees, out: select(trees, out=out)),
        ("x.jsonl", lambda trees, out: select(trees, out=out / "x.jsonl")),
        ("password", lambda trees, out: load(trees, db=out, replace=True)),
        ("file", lambda trees, out: build_csv(trees, out=out / "file")),
    ],
)
def test_a_strangers_file_stops_the_run(trees, tmp_path, name, run):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("mine")
    with pytest.raises(CormelError, match=r"in the way|left alone|is a file"):
        run(trees, out)
    assert {p.name: p.read_text() for p in out.glob("[!.]*")} == {name: "mine"}


def test_our_own_file_is_replaced_until_the_user_edits_it(trees, tmp_path):
    out = tmp_path / "x.jsonl"
    select(trees, out=out)
    select(trees[0], out=out)
    assert len(out.read_text().splitlines()) == 1
    out.write_text(out.read_text().replace('"a"', '"edited"'))
    with pytest.raises(CormelError, match="has changed since"):
        select(trees, out=out)


@pytest.mark.parametrize("name", ["some.avro", "some"])
def test_an_output_never_replaces_its_own_input(trees, tmp_path, name):
    select(trees, out=tmp_path / name)
    with pytest.raises(CormelError, match="is an input"):
        select(tmp_path / name, sample=1, out=tmp_path / name)


def test_a_second_run_on_a_folder_is_refused(trees, tmp_path, cli):
    with output_folder(tmp_path / "import", "csv"):
        assert "Another run is using import" in cli("build-csv", "in", status=1).stderr


def test_two_runs_at_once_get_a_rejects_file_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with collect_rejects(None, ".jsonl", []) as slow, collect_rejects(None, ".jsonl", []) as quick:
        slow.add(tmp_path, "line 1", b"slow", "bad")
        quick.add(tmp_path, "line 1", b"quick", "bad")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "rejected-1.jsonl": "quick\n",
        "rejected-2.jsonl": "slow\n",
    }


def test_one_command_does_not_replace_anothers_output(trees, tmp_path):
    select(trees, out=(out := tmp_path / "x.jsonl"))
    before = out.read_text()
    (messages := tmp_path / "m.jsonl").write_text("{oops")
    with pytest.raises(CormelError, match="this command did not write it"):
        messages_load(messages, rejects=out, db=tmp_path / "none")
    assert out.read_text() == before


def test_an_output_that_is_written_again_keeps_its_permissions(trees, tmp_path, monkeypatch):
    monkeypatch.setattr("cormel_import.neo4j.bulk.csv.SMALL_FILE_BYTES", 0)
    select(trees[0], out=(file := tmp_path / "x.jsonl"))
    build_csv(trees[0], out=(folder := tmp_path / "csv"))
    for path in (file, *folder.glob("[!.]*")):
        path.chmod(0o640)
    select(trees, out=file)
    build_csv(trees, out=folder)
    assert (folder / "Usegment-00001.csv").exists()
    assert {path.stat().st_mode & 0o777 for path in (file, *folder.glob("[!.]*"))} == {0o640}
