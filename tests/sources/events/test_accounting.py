"""Every event has one outcome, and a run in which none matches says why."""

import csv
import shutil
import subprocess

import pytest
from trees import event, hit, t, u, write_json, write_summary, write_trees

from cormel_import import CormelError, build_csv, select, summarise_events

TREES = [u("S", 1, t("1", t("1-1"))), u("b", 1, t("1")), u("B#", 10, t("10"))]
HITS = [hit("A:S:1-1"), hit("A:S:1-7"), hit("S"), hit("A:gone:1"), hit("not a key", event_id="x9")]


@pytest.mark.parametrize("command", [build_csv, select])
def test_each_event_is_counted_once_and_the_unmatched_are_written(tmp_path, command):
    write_trees(tmp_path / "in" / "t.avro", TREES)
    extracts = [write_json(tmp_path / "a.json", HITS), write_json(tmp_path / "b.json", HITS[:2])]
    reports = {"unmatched": tmp_path / "rest.csv", "keys": tmp_path / "keys"}
    account = command(tmp_path / "in", out=tmp_path / "out", events=extracts, **reports).events
    assert (account if command is build_csv else vars(account)) == {
        "total": 5,
        "labelled": 1,
        "tree_only": 1,
        "session_only": 1,
        "unmatched": 2,
        "repeats": 2,
        "without_key": 1,
        "first_without_key": ["event 5 of a.json (_id x9)"],
        "why_none_matched": None,
    }
    with reports["unmatched"].open(newline="") as stream:
        assert [row["Prefix"] for row in csv.DictReader(stream)] == ["A:gone:1", "not a key"]
    compared = subprocess.run(
        "LC_ALL=C comm --check-order event-keys.txt tree-keys.txt",
        **{"shell": True, "check": True, "capture_output": True, "cwd": reports["keys"]},
    )
    assert compared.stdout == b"\tB#_10\n\t\tS_1\n\tb_1\ngone_1\n"


@pytest.mark.parametrize(
    ("prefix", "reason"),
    [
        ("A:other:1", "no DcxId in common"),
        ("A:S:7", "with other TreeIds"),
        ("A:s:1", "in letter case"),
        ("S", "none of them names a transaction"),
    ],
)
def test_when_no_event_matches_the_likely_reason_is_given(tmp_path, prefix, reason):
    files = [
        write_trees(tmp_path / "t.avro", TREES),
        write_json(tmp_path / "e.json", [hit(prefix)]),
    ]
    assert reason in build_csv(files, out=tmp_path / "out").events["why_none_matched"]
    with pytest.raises(CormelError, match=reason):
        build_csv(files, out=tmp_path / "out", filter_first=True)


def test_a_summary_beside_its_own_extract_is_no_repeat_but_another_one_counts(incident, tmp_path):
    assert summarise_events(incident).repeats == 0
    shutil.copy(incident / "fum.json", tmp_path)
    write_summary(tmp_path / "fum.avro", [event("other", "1")])
    assert summarise_events(tmp_path).events == summarise_events(incident).events + 1
