"""GDELT rows give the same graph in Neo4j, by bulk load or appended, and as RDF."""

import json
import zipfile

import pyoxigraph
import pytest
import requests
from graphs import csv_tables, folder_bytes
from servers import virtuoso

from cormel_import import CormelError, gkg_build_csv, gkg_load, gkg_rdf, query
from cormel_import.sources.feeds.gkg import prescan, reader

NAME = 'Zoë "Z" <O\\Neil>, Jr'
COUNTS = """
PREFIX t: <urn:gkg:term:>
SELECT ?type ?count ?role ?place ?country ?latitude WHERE {
  ?e t:SOURCED_FROM <urn:gkg:Article:20150218230000-1>; t:type ?type; t:AFFECTS ?g.
  ?g t:count ?count; t:role ?role.
  ?e t:LOCATED_AT ?l. ?l t:name ?place; t:country ?country; t:latitude ?latitude }"""
FIRST_COUNT = ["WOUND", "4", "soldiers", "Afghanistan", "AF", 33]


def row(record, **columns):
    """A synthetic row. Keywords such as `c7` give columns by their numbers."""
    cells = {
        1: f"20150218230000-{record}",
        2: "20150218230000",
        5: "http://example.org/a",
        16: "-1.5,1,2.5,3.5,20,0,310",
    }
    cells |= {int(name[1:]): text for name, text in columns.items()}
    return "\t".join(cells.get(n, "") for n in range(1, 28)) + "\n"


ROWS = [
    row(
        0,
        c11="1#Afghan#US#AF##33#65#AF#107;1#Afghans#US#AF##33#65#AF#9;",
        c9="WOUND,1;WOUND,5;",
        c23='1|2||"bare',
    ),
    row(
        1,
        c7="WOUND#4#soldiers#1#Afghanistan#AF#AF#33#65#AF#246;KILL#1##0#######1000;",
        c13=f"{NAME},7",
        c18="x" * 200_000,
    ),
    row("T1", c13=f"{NAME},9;", c15="Unicef,3", c9="WOUND,2"),
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "ARTICLES_PER_PART", 2)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.gkg.csv").write_text("".join(ROWS[:2]))
    with zipfile.ZipFile(tmp_path / "in" / "2.gkg.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("2.gkg.csv", "".join(ROWS[1:]))
    return tmp_path / "in"


def contents(db):
    cypher = (
        "MATCH (a)-[r]->(b) RETURN labels(a), a, r, labels(b), b ORDER BY a.key, type(r), b.key"
    )
    return [tuple(found.values()) for found in query(cypher, db=db).rows]


@pytest.mark.parametrize("ids_in_memory", [2, 1000])
def test_the_first_valid_line_of_an_id_is_kept_however_few_ids_fit_in_memory(
    tmp_path, monkeypatch, ids_in_memory
):
    monkeypatch.setattr(prescan, "IDS_IN_MEMORY", ids_in_memory)
    first = [row(0, c2="no date"), *(row(n, c4="first") for n in range(1, 9)), row(3, c4="again")]
    (tmp_path / "1.gkg.csv").write_text("".join(first))
    (tmp_path / "2.gkg.csv").write_text("".join(row(n, c4="second") for n in range(12)))
    result = gkg_build_csv(tmp_path, out=tmp_path / "out", rejects=tmp_path / "bad.txt")
    assert (result.articles, result.repeats, result.rejected.count) == (12, 9, 1)
    nodes, _ = csv_tables(tmp_path / "out")
    sources = {int(values["key"].split("-")[1]): values["source"] for _, _, values in nodes}
    assert sources == {n: "first" if 1 <= n <= 8 else "second" for n in range(12)}


def test_a_bulk_load_and_an_append_give_the_same_graph(files, db, scratch):
    result = gkg_load(files, db=db)
    assert (result.articles, result.repeats) == (3, 1)
    assert result.written.nodes == dict(
        zip(reader.SCHEMA.labels, (3, 1, 1, 1, 1, 2, 2), strict=True)
    )
    (found,) = query(
        "MATCH (a:Article {line: 1})-[m:MENTIONS]->(l:Location)<-[:LOCATED_AT]-(e)-[:AFFECTS]->(g) "
        "RETURN a.time.hour, a.tone, m.count, l.name, l.country, e.key, e.offset, g.count, g.role",
        db=db,
    ).rows
    assert list(found.values()) == [
        23,
        -1.5,
        2,
        "Afghanistan",
        "AF",
        "20150218230000-1-1",
        246,
        4,
        "soldiers",
    ]
    assert gkg_load(files, db=scratch, append=True).written.nodes == result.written.nodes
    assert not any(gkg_load(files, db=scratch, append=True).written.relationships.values())
    assert contents(scratch) == contents(db)


@pytest.mark.parametrize("name", ["g.nt", "g.ttl"])
def test_rdf_files_hold_the_graph(files, tmp_path, name):
    result = gkg_rdf(files, out=tmp_path / name)
    store = pyoxigraph.Store()
    store.load(path=tmp_path / name)
    assert len(store) == result.written.statements
    ((*texts, latitude),) = ([term.value for term in solution] for solution in store.query(COUNTS))
    assert [*texts, float(latitude)] == FIRST_COUNT
    assert list(store.quads_for_pattern(None, None, pyoxigraph.Literal(NAME)))


@pytest.mark.server
@pytest.mark.extended
def test_virtuoso_is_loaded_in_batches_by_either_protocol(files, tmp_path, monkeypatch):
    monkeypatch.setattr("cormel_import.drawing.export.rdf.TRIPLES_PER_UPDATE", 40)
    with virtuoso(tmp_path) as url:

        def ask(sparql, graph):
            asked = {"query": sparql, "default-graph-uri": graph, "format": "json"}
            found = requests.get(f"{url}/sparql", asked).json()
            return [
                [row[name]["value"] for name in found["head"]["vars"]]
                for row in found["results"]["bindings"]
            ]

        with pytest.raises(CormelError, match="failed after 0 statements: HTTP 401"):
            gkg_rdf(files, endpoint=f"{url}/sparql-auth")
        monkeypatch.setenv("SPARQL_USERNAME", "dba")
        monkeypatch.setenv("SPARQL_PASSWORD", "dba")
        for path, graph_store in (("sparql-auth", False), ("sparql-graph-crud-auth", True)):
            sent = gkg_rdf(
                files, endpoint=f"{url}/{path}", graph=f"urn:{path}", graph_store=graph_store
            )
            assert ask("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }", f"urn:{path}") == [
                [str(sent.written.statements)]
            ]
            ((*texts, latitude),) = ask(COUNTS, f"urn:{path}")
            assert [*texts, float(latitude)] == FIRST_COUNT
            assert ask(
                "SELECT ?n { ?p a <urn:gkg:term:Person>; <urn:gkg:term:name> ?n }", f"urn:{path}"
            ) == [[NAME]]


def test_a_malformed_row_is_set_aside_and_the_status_says_so(tmp_path, cli):
    bad = [row(5, c7="WOUND#many;"), "too\tshort\n"]
    (tmp_path / "a.csv").write_text("".join([ROWS[0], *bad]))
    result = json.loads(cli("gkg", "build-csv", "a.csv", "--json", status=4).stdout)
    assert (result["articles"], result["rejected"]["count"]) == (1, 2)
    assert (
        result["rejected"]["first"][0]
        == "a.csv, line 2: column 7 has the malformed item 'WOUND#many'"
    )
    assert (tmp_path / "rejected-1.gkg.csv").read_text() == "".join(bad)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "DATE" + "\tX" * 10, "is GKG 1.0"),
        ("a.csv", "", "it is empty"),
        ("a.csv", ROWS[0].replace("\t", ","), "at line 1, it has 1 columns"),
        ("a.zip", "PK", "is not a whole zip file"),
    ],
    ids=range(4),
)
def test_a_file_of_another_kind_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(CormelError, match=message):
        gkg_build_csv(tmp_path / name, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_stray_byte_matters_only_in_a_column_that_we_read(tmp_path):
    text = row(0, c27="<PAGE_TITLE>Café</PAGE_TITLE>") + row(1, c13="Zoë,5")
    (path := tmp_path / "a.gkg.csv").write_bytes(text.encode("latin-1"))
    result = gkg_build_csv(path, out=tmp_path / "out", rejects=tmp_path / "rejects.gkg.csv")
    assert result.articles == 1
    assert result.rejected.first == [f"{path}, line 2: column 13 is not UTF-8 text"]


def test_workers_give_the_same_bytes_and_a_damaged_file_can_be_left_out(files, tmp_path, cli):
    cli("gkg", "build-csv", files, "--out", "alone", "--workers", 1)
    (files / "3.gkg.csv.zip").write_text("PK")
    done = cli("gkg", "build-csv", files, "--workers", 2, "--skip-damaged", status=3)
    assert "Left out: 3.gkg.csv.zip is not a whole zip file" in done.stdout
    first, second = (folder_bytes(tmp_path / name) for name in ("alone", "import"))
    assert [name for name in first if first[name] != second[name]] == ["manifest.json"]
