"""The CSVs hold exactly the graph of docs/graph.md."""

import gzip
import hashlib
import json

import polars as pl
import pytest
import strategies
from graphs import assert_same, csv_graph
from hypothesis import given, settings
from reference import reference_graph
from trees import chain, event, h, t, u, write_summary, write_trees

from cormel_import import build_csv
from cormel_import.formats.avro import container, decoder
from cormel_import.graph.tables import END, START
from cormel_import.sources.cormel.resolver import pipeline, resolve
from cormel_import.sources.cormel.resolver.sharing import shared_relationships


def graph_of(tmp_path, *files, **options):
    paths = [write_trees(tmp_path / f"f{n}.gz.avro", trees) for n, trees in enumerate(files)]
    result = build_csv(paths, out=tmp_path / "out", **options)
    graph = csv_graph(tmp_path / "out")
    assert_same(graph, reference_graph(paths, **options))
    return *graph, result


@settings(max_examples=60)
@given(strategies.tree_files, strategies.event_files)
def test_any_trees_and_events_give_the_reference_graph(tmp_path_factory, files, events):
    folder = tmp_path_factory.mktemp("any")
    paths = [write_trees(folder / f"{n}.avro", trees) for n, trees in enumerate(files)]
    summaries = [write_summary(folder / f"e{'-' * n}.avro", some) for n, some in enumerate(events)]
    build_csv(folder, out=folder / "out")
    assert_same(csv_graph(folder / "out"), reference_graph(paths, summaries))


@pytest.mark.parametrize("skip_ae", [False, True])
def test_a_generated_incident_gives_the_reference_graph(incident, tmp_path, skip_ae):
    result = build_csv(incident, out=tmp_path, skip_ae=skip_ae, gzip=skip_ae)
    expected = reference_graph(incident.glob("par_*"), [incident / "fum.avro"], skip_ae)
    assert_same(csv_graph(tmp_path), expected)
    assert sum(result.nodes.values()) == len(expected[0])
    assert sum(result.relationships.values()) == len(expected[1])


def test_the_graph_is_the_same_however_finely_the_work_is_cut(tmp_path, incident, monkeypatch):
    monkeypatch.setattr(container, "SPLIT_BYTES", 60_000)
    monkeypatch.setattr(decoder, "BATCH_BYTES", 70_000)
    monkeypatch.setattr(resolve, "ENTRIES_PER_STEP", 1_000)
    monkeypatch.setattr(pipeline, "LINKS_PER_STEP", 60)
    monkeypatch.setattr("cormel_import.neo4j.bulk.csv.SMALL_FILE_BYTES", 0)
    files = sorted(incident.glob("par_*"))
    (tmp_path / "z.avro").write_bytes(files[0].read_bytes())
    build_csv([*files, tmp_path / "z.avro"], out=tmp_path / "out", workers=1)
    assert len(list((tmp_path / "out").glob("Usegment-0*"))) > 12
    assert_same(csv_graph(tmp_path / "out"), reference_graph(files))


def test_every_byte_of_output_is_the_same_for_any_number_of_workers(incident, tmp_path):
    for workers in (1, 2, 3):
        build_csv(incident, out=tmp_path / str(workers), workers=workers, gzip=True)

    def digest(path):
        # ISA-L does not always compress the same bytes in the same way.
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return hashlib.sha256(content).hexdigest()

    outputs = [{p.name: digest(p) for p in (tmp_path / n).glob("[!.]*")} for n in "123"]
    assert outputs[0] == outputs[1] == outputs[2]


def test_a_later_segment_with_a_taken_key_gets_the_next_free_suffix(tmp_path):
    calls = [t("1~2"), t("1", Flags="b"), t("1~3"), t("1", Flags="c"), t("1", Flags="b")]
    nodes, _, result = graph_of(tmp_path, [u("s", 1, t("1", *calls))])
    assert {
        key: node.get("Flags") for (label, key), node in nodes.items() if label == "Tsegment"
    } == {
        "s_1": None,
        "s_1~2": None,
        "s_1~3": "b",
        "s_1~3~2": None,
        "s_1~4": "c",
    }
    assert (result.key_clashes["Tsegment"], result.duplicates_merged["Tsegment"]) == (3, 1)


def test_files_are_taken_in_order_of_name_not_of_mention(tmp_path):
    later = write_trees(tmp_path / "a" / "2.avro", [u("x"), u("y")])
    first = write_trees(tmp_path / "b" / "1.gz.avro", [u("y")])
    build_csv([later, first, later], out=tmp_path / "out")
    nodes, _ = csv_graph(tmp_path / "out")
    assert {(n["DcxId"], n["TreeKey"], n["CormelFile"]) for n in nodes.values()} == {
        ("y", 1, "1"),
        ("x", 2, "2"),
    }


@pytest.mark.parametrize(("trees", "with_list"), [(256, 256), (257, 1)])
def test_past_256_trees_only_the_first_relationship_lists_them(tmp_path, trees, with_list):
    shared = t("0", hops=[h()])
    _, relationships, _ = graph_of(tmp_path, [u("s", n, shared) for n in range(trees)])
    hops = [values for key, values in relationships.items() if key[0] == "HAS_H"]
    assert {values["card"] for values in hops} == {trees}
    assert sum("Rel_TreeList" in values for values in hops) == with_list


def test_an_edge_that_many_trees_share_takes_memory_linear_in_their_number():
    trees = pl.int_range(5_000, eager=True)
    links = pl.DataFrame({"Rel_TreeId": trees, "Rel_TreeKey": trees + 1}).with_columns(
        pl.lit(0).alias(START), pl.lit(1).alias(END), Rel_DcxId=pl.lit("s")
    )
    assert shared_relationships(links).estimated_size() < 100 * len(trees)


def test_a_hop_passed_twice_is_one_relationship_with_both_positions(tmp_path):
    _, relationships, _ = graph_of(tmp_path, [u("s", 1, t("1", hops=[h("a"), h("b"), h("a")]))])
    positions = [
        values["Rel_Positions"] for key, values in relationships.items() if key[0] == "HAS_H"
    ]
    assert sorted(positions) == [[0, 2], [1]]


def test_a_t_equal_to_its_parent_makes_a_loop(tmp_path):
    _, relationships, _ = graph_of(tmp_path, [u("s", 1, t("0", t("0", t("0"))))])
    assert ("HAS_T", ("Tsegment", "s_0"), ("Tsegment", "s_0"), "s", 1) in relationships


def test_a_silhouette_ignores_values_and_the_order_of_siblings(tmp_path):
    one, two = t("a", hops=[h()]), t("b", t("c"))
    trees = [u("s", 1, t("1", one, two)), u("z", 2, t("9", two, one)), u("s", 3, t("1", one, one))]
    nodes, _, _ = graph_of(tmp_path, trees)
    shapes = [nodes["Usegment", key]["Silhouette"] for key in ("s_1", "z_2", "s_3")]
    assert shapes[0] == shapes[1] != shapes[2]


def test_stored_digests_never_change(tmp_path):
    hop = h("lgcap602", HopTimeSec=0.0012, InboundQuerySizeB=512)
    nodes, _, _ = graph_of(tmp_path, [u("s", 1, t("1", hops=[hop]))])
    assert nodes["Hsegment", "35b8ce7db22984f4a4590634b5d8e59c"]["HopTimeSec"] == 0.0012
    assert nodes["Usegment", "s_1"]["Silhouette"] == "95e9ab19c72be057"


def test_a_tree_a_thousand_deep_is_built(tmp_path):
    result = build_csv(
        write_trees(tmp_path / "deep.avro", [chain("s", 1000)]), out=tmp_path / "out"
    )
    assert (result.nodes["Tsegment"], result.relationships["HAS_T"]) == (1000, 1000)


def test_the_manifest_describes_inputs_and_counts(tmp_path):
    trees = write_trees(tmp_path / "t.avro", [u("s", 1, t("1")), u("s", 1, t("1"))])
    build_csv([trees, write_summary(tmp_path / "e.avro", [event("s", "1")])], out=tmp_path / "out")
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    (described,) = manifest["inputs"]
    assert (described["name"], described["size"], described["trees"]) == (
        "t.avro",
        trees.stat().st_size,
        2,
    )
    assert described["checksum"].startswith("sha256:")
    assert (manifest["format_version"], manifest["distinct_trees"]) == (1, 1)
    assert (manifest["nodes"]["Tsegment"], manifest["relationships"]["HAS_T"]) == (1, 1)
    assert manifest["statuses"] == {"transactions": {"KO": 1}, "trees": {"KO": 1}}
