"""The synthetic incident is seeded, has the figures on record, and has its planted cause."""

from collections import Counter

import pytest
from trees import read_avro

from cormel_import import build_csv, generate


def calls(tree):
    todo = [tree["TSegment"]]
    while todo:
        yield (call := todo.pop())
        todo += call["TSegments"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_seed_decides_every_byte(tmp_path):
    for name, seed, workers in (("a", 1, 1), ("b", 1, 2), ("c", 2, 1)):
        generate(tmp_path / name, files=2, trees=50, seed=seed, workers=workers)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_a_file_of_the_real_size_has_the_figures_on_record(tmp_path):
    made = generate(tmp_path, files=1, trees=24_499)
    built = build_csv(tmp_path, out=tmp_path / "out")
    assert made.bytes == pytest.approx(13.9e6, rel=0.1)
    assert (built.events["total"], built.events["labelled"], built.events["tree_only"]) == (
        5000,
        770,
        497,
    )
    assert built.statuses["transactions"] == {"KO": 40, "OK": 730}
    assert built.duplicates_merged["Tsegment"] > 0
    assert built.key_clashes["Tsegment"] > 0


def test_the_minute_preset_has_the_weight_per_tree_on_record(tmp_path):
    made = generate(tmp_path, files=1, preset="minute")
    built = build_csv(tmp_path, out=tmp_path / "out")
    assert made.bytes / made.trees == pytest.approx(2.2e9 / 5_694_414, rel=0.05)
    assert sum(built.nodes.values()) / made.trees == pytest.approx(75e6 / 5_694_414, rel=0.05)
    assert sum(built.relationships.values()) / made.trees == pytest.approx(
        105e6 / 5_694_414, rel=0.05
    )


def test_trees_are_well_formed_and_most_failures_use_the_link_that_is_down(tmp_path):
    (cause,) = generate(tmp_path, files=1, trees=4000, seed=3).causes
    link = (cause["subject"], cause["service"])
    trees = {(t["DcxId"], t["TreeId"]): t for t in read_avro(next(tmp_path.glob("par_*")))}
    assert (len(trees), len({session for session, _ in trees})) == (4000, 3235)
    for call in (call for tree in trees.values() for call in calls(tree)):
        for number, child in enumerate(call["TSegments"], 1):
            assert child["TrxNb"] in (f"{call['TrxNb']}-{number}", "0")
    outcomes = Counter(
        (event["Status"], any((c["Initiator"], c["Destination"]) == link for c in calls(tree)))
        for event in read_avro(tmp_path / "fum.avro")
        if (tree := trees.get((event["DcxId"], event["TreeId"])))
    )
    assert (outcomes["KO", True], outcomes["KO", False], outcomes["OK", True]) == (32, 8, 0)
