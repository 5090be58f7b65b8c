"""Exports open whole in readers that we did not write: networkx, and Gephi's own importer."""

import base64
import shutil
import subprocess
from pathlib import Path

import networkx as nx
import pytest
from lxml import etree
from trees import event, h, schema_copy, t, u, write_summary, write_trees

from cormel_import import CormelError, Progress, export
from cormel_import.jit.cache import cache_folder
from cormel_import.neo4j.runtime.download import fetch_jars
from cormel_import.tracing.styles import PALETTES

GEPHI = (
    "3e4f5fd6c7d1d75c1e0bfbeae42cc58a1d22ae7c5d793a498e6c5842f22bf027 "
    "org.gephi:gephi-toolkit:0.10.1:all"
)
SESSION, TEXT = "S#1$", 'a<b & "é☃"'
Y = {"y": "http://www.yworks.com/xml/graphml"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three trees share a T and its hop. A field is named as one of Gephi's own."""
    schema, records = schema_copy()
    records["T"]["fields"].append({"name": "size", "type": ["null", "long"]})
    shared = t("0", hops=[h(HopTimeSec=0.0012)], Destination="<html>b", Flags="a\0b")
    trees = [u(SESSION, n, t(str(n), shared, Destination=TEXT, size=2**40)) for n in (1, 2, 3)]
    folder = tmp_path_factory.mktemp("export")
    write_trees(folder / "t.avro", trees, schema)
    write_summary(
        folder / "e.avro", [event(SESSION, "1", "OK"), event(SESSION, "2"), event(SESSION, "3", "")]
    )
    return folder


@pytest.mark.parametrize(
    ("name", "read"), [("x.graphml", nx.read_graphml), ("x.gexf", nx.read_gexf)]
)
def test_networkx_gets_every_node_edge_and_typed_property(folder, tmp_path, name, read):
    result = export(folder, out=tmp_path / name)
    graph = read(tmp_path / name)
    assert (len(graph), graph.number_of_edges()) == (result.nodes, result.edges) == (8, 9)
    nodes = {(n["nodeType"], n["key"]): n for n in graph.nodes.values()}
    failed = nodes["Tsegment", f"{SESSION}_2"]
    assert (failed["label"], failed["TransactionStatus"], failed["data_size"]) == (
        TEXT,
        "KO",
        2**40,
    )
    assert nodes["Tsegment", f"{SESSION}_0"]["Flags"] == "a␀b"
    assert [n["HopTimeSec"] for n in nodes.values() if "HopTimeSec" in n] == [0.0012]
    shared = [edge for *_, edge in graph.edges(data=True) if edge["card"] == 3]
    assert {(e["DcxId"], e["TreeKey"], e["edgeTreeList"]) for e in shared} == {
        (SESSION, n, "1,2,3") for n in (1, 2, 3)
    }


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK, to run Gephi's importer")
@pytest.mark.extended
@pytest.mark.server
def test_gephi_gets_positions_colours_text_and_a_shared_edge_of_weight_one(folder, tmp_path):
    if not (home := cache_folder() / "gephi-0.10.1").exists():
        fetch_jars([GEPHI], home, Progress())
    files = [
        export(folder, out=tmp_path / n, highlight=f"{SESSION}_2").out
        for n in ("x.graphml", "x.gexf")
    ]
    java = Path(shutil.which("javac")).resolve().with_name("java")
    program = Path(__file__).parents[1] / "support" / "GephiRead.java"
    command = [
        java,
        "-Djava.awt.headless=true",
        f"-Duser.home={tmp_path}",
        "-cp",
        home / "lib" / "*",
        program,
        *files,
    ]
    _, *outputs = subprocess.check_output(command, text=True).split("file\n")
    written = nx.read_graphml(files[0]).nodes
    assert len(outputs) == 2
    for output in outputs:
        found = {"node": [], "edge": []}
        for kind, *pairs in map(str.split, output.splitlines()):
            found[kind].append(
                dict(base64.b64decode(pair).decode().split("=", 1) for pair in pairs)
            )
        assert (len(found["node"]), len(found["edge"])) == (8, 7)
        for node in found["node"]:
            assert [float(node[f":{a}"]) for a in "xy"] == pytest.approx(
                [written[node["Id"]][a] for a in "xy"]
            )
        (failed,) = (node for node in found["node"] if node.get("TransactionStatus") == "KO")
        assert (failed["Label"], failed["DcxId"]) == (TEXT, SESSION)
        assert (failed[":colour"], failed["data_size"]) == (
            PALETTES["default"].failed,
            str(2**40),
        )
        assert [float(edge["Weight"]) for edge in found["edge"]] == pytest.approx([1] * 7, abs=1e-6)
        lit = [edge["card"] for edge in found["edge"] if edge[":colour"] == "#000000"]
        assert sorted(lit) == ["1", "1", "3"]


def test_yed_gets_graphics_in_its_order_and_one_visible_copy_of_a_highlighted_edge(
    folder, tmp_path
):
    export(folder, out=tmp_path / "y.graphml", tool="yed", highlight="2", palette="classic")
    document = etree.parse(tmp_path / "y.graphml")
    assert {data.get("key") for data in document.iter("{*}data")} <= {
        key.get("id") for key in document.iter("{*}key")
    }
    for node in document.iterfind(".//y:ShapeNode", Y):
        assert [etree.QName(part).localname for part in node] == [
            "Geometry",
            "Fill",
            "BorderStyle",
            "NodeLabel",
            "Shape",
        ]
    assert "#9acd32" in document.xpath("//y:Fill/@color", namespaces=Y)
    assert "\u200b<html>b" in document.xpath("//y:NodeLabel/text()", namespaces=Y)
    widths = document.xpath("//y:LineStyle[@color='#000000']/@width", namespaces=Y)
    assert sorted(widths) == ["0.0", "0.0", "2.0", "2.0", "2.0"]
    assert len(nx.read_graphml(tmp_path / "y.graphml")) == 8


@pytest.mark.parametrize(
    "choice", [{"sample": 30, "seed": 3}, {"with_messages": True, "with_ae": True}]
)
def test_a_database_gives_the_same_trees_as_its_files(incident, loaded, tmp_path, choice):
    def contents(path):
        graph = nx.read_graphml(path, force_multigraph=True)
        name = {
            n: (values["nodeType"], values["key"].split("~")[0])
            for n, values in graph.nodes.items()
        }
        return sorted(
            (name[a], name[b], e["DcxId"], e["TreeId"]) for a, b, e in graph.edges(data=True)
        )

    events = () if "sample" in choice else incident / "fum.avro"
    export(incident, events=events, out=tmp_path / "files.graphml", **choice)
    export(db=loaded, events=events, out=tmp_path / "db.graphml", **choice)
    assert contents(tmp_path / "db.graphml") == contents(tmp_path / "files.graphml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "x.gexf", "tool": "yed"}, r"must end in \.graphml"),
        ({"highlight": SESSION}, "is several trees"),
        ({"highlight": "other"}, "is not among the selected trees"),
        ({"layout": "spiral"}, "must be hierarchical"),
        ({"db": "db"}, "either files of traces or trees, or a database"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(folder, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CormelError, match=message):
        export(folder, **{"out": "x.graphml"} | options)
    assert not list(tmp_path.iterdir())
