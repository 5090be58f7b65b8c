"""Composite, full-text and vector indexes are built as declared, and hold every loaded row."""

import polars as pl
import pytest
from mappings import one_table, refusal, values

from cormel_import import CormelError, Progress, query, tables_load

VECTOR = "indexes: [{vector: x}]"
LONG_TEXT = "walrus " * 2_000


def test_a_vector_that_the_index_would_leave_out_rejects_its_row():
    cells = ["[1, 2, 3]", "[0.1, 0.2]", "{3,4}", "", "[1, null]", "[NaN, 1]", "[0, 0]", "[1e39, 1]"]
    rows = "".join(f'{number},"{cell}"\n' if cell else "3,\n" for number, cell in enumerate(cells))
    graph = one_table("t.csv", f"id,x\n{rows}", entry=VECTOR)
    assert values(graph) == [[0.1, 0.2], [3.0, 4.0], None]
    assert graph.reasons == [
        (2, "x has a length of 3, not the 2 numbers of its index"),
        (6, "x is no list of numbers, or has an item that is null: '[1, null]'"),
        (7, "x has NaN, or a number too large for a vector index"),
        (8, "x is all zeros, which has no cosine similarity"),
        (9, "x has NaN, or a number too large for a vector index"),
    ]


@pytest.mark.parametrize(
    "dtype", [pl.Array(pl.Float32, 2), pl.List(pl.Float64), pl.List(pl.Int8), pl.List(pl.Float16)]
)
def test_lists_and_arrays_of_any_numbers_are_embeddings(dtype):
    pl.DataFrame({"id": [1, 2], "x": pl.Series([[1, 2], None]).cast(dtype)}).write_parquet("t.pq")
    assert repr(values(one_table("t.pq", None, entry=VECTOR))) == "[[1.0, 2.0], None]"


def test_zeros_from_json_have_a_euclidean_distance():
    entry = "indexes: [{vector: x, similarity: euclidean}]"
    graph = one_table("t.jsonl", '{"id": 1, "x": [0, 0]}\n{"id": 2, "x": [0.5, 1]}\n', entry=entry)
    assert values(graph) == [[0.0, 0.0], [0.5, 1.0]]


def test_a_composite_index_limits_its_values_together():
    rows = f"id,x,y\n1,a,b\n2,{'a' * 5000},{'b' * 5000}\n"
    ((line, reason),) = one_table("t.csv", rows, entry="indexes: [[x, y]]").reasons
    assert (line, reason[:22]) == (3, "x with y has more than")


@pytest.mark.parametrize(
    ("indexes", "message"),
    [
        ("{fulltext: n}", "n is a long, which a fulltext index would leave out"),
        ("{fulltext: x, similarity: cosine}", "`similarity` goes with `vector`"),
        ("{fulltext: x, vector: x}", "an index has one kind"),
        ("{fulltext: x, name: a}, {range: n, name: a}", "two indexes would be called a"),
        ("{fultext: x}", "fultext means nothing here"),
    ],
)
def test_an_index_that_cannot_work_is_refused(indexes, message):
    assert message in refusal(one_table, "t.csv", "id,x,n\n1,a,2\n", entry=f"indexes: [{indexes}]")


def load(db, indexes, first_id=1, length=1536, **options):
    products = pl.DataFrame(
        {
            "id": [first_id, first_id + 1],
            "maker": ["a", "b"],
            "title": [LONG_TEXT, "running shoes"],
            "embedding": [[1.0] * length, [-1.0] + [0.5] * (length - 1)],
        }
    )
    mapping = {"nodes": [{"label": "Product", "from": "p", "key": "id", "indexes": indexes}]}
    return tables_load(mapping, sources={"p": products}, db=db, **options)


def search(db, kind, *arguments):
    placeholders = ", ".join(f"${number}" for number in range(len(arguments)))
    cypher = f"CALL db.index.{kind}.queryNodes({placeholders}) YIELD node RETURN node.id AS id"
    parameters = {str(number): value for number, value in enumerate(arguments)}
    return [row["id"] for row in query(cypher, parameters=parameters, db=db).rows]


def index_names(db):
    cypher = "SHOW INDEXES YIELD name, type, state WHERE type IN ['FULLTEXT', 'VECTOR']"
    return {row["name"]: row["state"] for row in query(cypher, db=db).rows}


class StopAtIndexes(Progress):
    def begin(self, stage, steps):
        if stage == "indexes":
            raise KeyboardInterrupt


@pytest.mark.parametrize("version", [None, pytest.param("5.26.30", marks=pytest.mark.extended)])
def test_queries_use_the_indexes_as_last_declared(db, version):
    declared = [["maker", "id"], {"fulltext": ["title", "maker"]}, {"vector": "embedding"}]
    with pytest.raises(KeyboardInterrupt):
        load(db, declared, progress=StopAtIndexes(), neo4j_version=version)
    load(db, declared, neo4j_version=version)
    assert search(db, "fulltext", "Product_title_maker_fulltext", "walrus") == [1]
    assert search(db, "vector", "Product_embedding_vector", 1, [1.0] * 1536) == [1]
    hinted = "MATCH (p:Product {maker: 'b', id: 2}) USING INDEX SEEK p:Product(maker, id) RETURN 1"
    assert len(query(hinted, db=db).rows) == 1

    english = {"fulltext": ["title", "maker"], "name": "search", "analyzer": "english"}
    with pytest.raises(CormelError, match="not the 1,536 numbers"):
        load(db, declared, first_id=3, length=2, append=True)
    load(db, [english, {"vector": "embedding"}], first_id=3, append=True)
    assert sorted(search(db, "fulltext", "search", "run")) == [2, 4]
    assert sorted(search(db, "vector", "Product_embedding_vector", 2, [1.0] * 1536)) == [1, 3]
    with pytest.raises(CormelError, match="DROP INDEX `search`"):
        load(db, [english | {"name": "other"}], append=True)

    with pytest.raises(CormelError, match="the analyzer englsh, which Neo4j lacks"):
        load(db, [english | {"analyzer": "englsh"}], append=True)
    assert sorted(search(db, "fulltext", "search", "run")) == [2, 4]

    changed = [{"fulltext": "maker", "name": "search"}, {"vector": "embedding", "name": "near"}]
    load(db, changed, length=2, replace=True)
    assert index_names(db) == {"search": "ONLINE", "near": "ONLINE"}
    assert search(db, "fulltext", "search", "walrus b") == [2]
    assert search(db, "vector", "near", 1, [-1.0, 0.5]) == [2]


def append_passage(db, number, value, **entry):
    mapping = {"nodes": [{"label": "Passage", "from": "t", "key": "id", **entry}]}
    rows = pl.DataFrame({"id": [number], "x": [value]})
    return tables_load(mapping, sources={"t": rows}, db=db, append=True)


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("[1, 2]", {"indexes": [{"vector": "x"}]}),
        ("{1,2}", {"indexes": [{"vector": "x"}]}),
        ("P1M", {"properties": {"x": {"type": "duration", "value": "x"}}}),
    ],
)
def test_an_append_does_not_give_stored_text_another_type(scratch, text, entry):
    append_passage(scratch, 1, text)
    with pytest.raises(
        CormelError, match=r"Passage.x is stored as text.*To change the stored type"
    ):
        append_passage(scratch, 2, text, **entry)
    assert len(query("MATCH (n) RETURN n", db=scratch).rows) == 1


def test_a_named_index_on_the_key_is_served_by_its_constraint(scratch):
    run = append_passage(scratch, 1, "a", label="Keyed", indexes=[{"range": "id", "name": "by_id"}])
    assert run.written.nodes == {"Keyed": 1}


def test_an_empty_vector_in_text_is_rejected_for_its_length():
    graph = one_table("t.csv", 'id,x\n1,"[1, 2]"\n2,[]\n', entry=VECTOR)
    assert graph.reasons == [(3, "x has a length of 0, not the 2 numbers of its index")]
