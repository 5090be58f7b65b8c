"""A sync writes the difference, and leaves alone what the mapping does not name."""

import json

import pytest
from mappings import write
from syncing import FIRST_DAY, SHOP, changes, last_transaction, rows, sync, typed_graph

from cormel_import import CormelError, query, tables_load

BUYERS = "MATCH (n:Buyer) RETURN n.id, n.name, n.age"
BOUGHT = "MATCH (a)-[:BOUGHT]->(b) RETURN a.id, b.id"
LIKES = "MATCH (a)-[r:LIKES]->(b) RETURN a.id, b.id, r.stars"


def one_entry(entry, source=""):
    return f"sources: {{t: {{path: t.csv, {source}}}}}\nnodes: [{{from: t, {entry}}}]"


def test_rows_are_created_updated_and_deleted_and_a_foreign_key_moves(shop):
    run = sync(
        shop,
        customers="id,name,age\n1,Ann,\n2,Bob,40\n4,Di,20\n",
        orders="id,buyer,total\n10,1,9.5\n11,4,8.5\n",
        likes="who,whom,stars\n1,2,3\n",
    )
    assert rows(shop, BUYERS) == [(1, "Ann", None), (2, "Bob", 40), (4, "Di", 20)]
    assert rows(shop, BOUGHT) == [(1, 10), (4, 11)]
    assert rows(shop, LIKES) == [(1, 2, 3)]
    assert run.nodes == {
        "Buyer": {"created": 1, "updated": 2, "deleted": 1, "unchanged": 0, "kept": 0},
        "Sale": {"created": 0, "updated": 0, "deleted": 1, "unchanged": 2, "kept": 0},
    }
    assert run.relationships == {
        "BOUGHT": {"created": 1, "updated": 0, "deleted": 2, "unchanged": 1, "kept": 0},
        "LIKES": {"created": 0, "updated": 1, "deleted": 2, "unchanged": 0, "kept": 0},
    }


def test_what_users_added_stays_and_what_they_edited_is_put_right(shop):
    before = typed_graph(shop)
    edits = """
        MATCH (n:Buyer {id: 1}) SET n.age = 30.0, n.id = '1';
        MATCH (n:Buyer {id: 2}) REMOVE n.name SET n:Sale;
        MATCH (n:Sale {id: 12}) DETACH DELETE n;
        MATCH ({id: 2})-[r:LIKES]->() SET r.stars = [4];
        MATCH (a:Buyer {id: 3}), (b:Sale {id: 10}) CREATE (a)-[:BOUGHT]->(b), (:Buyer), (:Buyer {id: '3'})
    """
    query(edits, db=shop)
    sync(shop)
    assert typed_graph(shop) == before

    additions = """
        MATCH (n:Buyer {id: 1})-[r:LIKES]->(m {id: 2}) SET n.note = 'x', n:Vip, r.note = 'y'
        CREATE (n)-[:MET]->(m), (:Page {id: 1})-[:LIKES]->(m)
    """
    query(additions, db=shop)
    likes = FIRST_DAY["likes"].replace("1,2,5", "1,2,1")
    run = sync(shop, customers=FIRST_DAY["customers"].replace("Ann", "Anna"), likes=likes)
    assert changes(run) == {"Buyer updated": 1, "LIKES updated": 1}
    kept = "MATCH (n:Vip)-[r:LIKES]->(m)<-[:LIKES]-(:Page), (n)-[:MET]->(m) RETURN n.name, n.note, r.note"
    assert rows(shop, kept) == [("Anna", "x", "y")]


def test_a_node_with_two_of_the_labels_stands_for_only_one_row(shop):
    before = typed_graph(shop)
    query("MATCH (n:Buyer {id: 2}) SET n:Sale", db=shop)
    sync(shop, orders=FIRST_DAY["orders"] + "2,1,5.5\n")
    assert changes(sync(shop)) == {}
    sync(shop, **FIRST_DAY)
    assert typed_graph(shop) == before


def test_parallel_relationships_are_a_multiset(shop):
    sync(shop, likes="who,whom,stars\n1,2,5\n1,2,5\n1,2,4\n1,2,\n2,3,1\n2,3,2\n")
    query("MATCH ()-[r:LIKES]->() SET r.was = r.stars", db=shop)
    run = sync(shop, likes="who,whom,stars\n1,2,4\n1,2,5\n1,2,7\n2,3,2\n2,3,3\n")
    assert changes(run) == {"LIKES created": 1, "LIKES updated": 1, "LIKES deleted": 2}
    stars = rows(shop, "MATCH ()-[r:LIKES]->() RETURN r.stars, r.was")
    assert stars == [(2, 2), (3, 1), (4, 4), (5, 5), (7, None)]


def test_a_dry_run_shows_examples_and_writes_nothing(shop, cli, tmp_path):
    transaction = last_transaction(shop)
    customers = "id,name,age\n1,Anna,\n2,Bo,40\n4,Di,20\n5,Ed,old\n"
    write({"customers.csv": customers, "orders.csv": "id,buyer,total\n10,1,9.5\n11,4,8.5\n"})
    text = cli("tables", "sync", "map.yaml", "--db", shop, "--dry-run", status=4).stdout
    for line in (
        "Buyer                1        1        1          1",
        "created  (:Buyer {id: 4})-[:BOUGHT]->(:Sale {id: 11})",
        "updated  (:Buyer {id: 1}) name: 'Ann' -> 'Anna', age: 30 -> null",
        "deleted  (:Sale {id: 12})",
        "deleted  (:Buyer {id: 2})-[:BOUGHT]->(:Sale {id: 11})",
        "Nothing was written.",
    ):
        assert line in text
    assert last_transaction(shop) == transaction
    assert not list(tmp_path.glob("rejected*"))
    planned = json.loads(
        cli("tables", "sync", "map.yaml", "--db", shop, "--dry-run", "--json", status=4).stdout
    )
    done = json.loads(cli("tables", "sync", "map.yaml", "--db", shop, "--json", status=4).stdout)
    assert (done["nodes"], done["relationships"]) == (planned["nodes"], planned["relationships"])


def test_labels_and_types_that_a_column_no_longer_gives_are_removed(scratch):
    mapping = """
        sources: {t: t.csv}
        nodes: [{label: {from: kind}, labels: [{from: mood}], from: t, key: id, properties: []}]
        relationships: [{type: {from: link}, from: t, start: id, end: other}]
    """
    header = "id,kind,mood,link,other\n"
    write({"map.yaml": mapping, "t.csv": f"{header}1,Cat,Sad,FEARS,2\n2,Dog,Glad,CHASES,1\n"})
    tables_load("map.yaml", db=scratch, append=True)
    query("MATCH (n:Cat) SET n:Mine CREATE (:Fish {id: 1})", db=scratch)
    sync(scratch, mapping, t=f"{header}1,Cat,Calm,LICKS,1\n")
    assert [sorted(labels) for labels in rows(scratch, "MATCH (n) RETURN labels(n)")] == [
        ["Calm", "Cat", "Mine"],
        ["Fish"],
    ]
    assert rows(scratch, "MATCH ()-[r]->() RETURN type(r)") == ["LICKS"]
    query("CREATE (:Dog {id: 5})", db=scratch)
    assert changes(sync(scratch, mapping)) == {}


def test_a_column_that_goes_or_changes_its_type_does_so_in_the_graph(scratch):
    mapping = one_entry("label: Thing, key: id")
    sync(scratch, mapping, t="id,Name,size,colour,age\n1,a,5,red,\n")
    query("MATCH (n:Thing) SET n.note = 'mine'", db=scratch)
    run = sync(scratch, mapping, t="ID;NAME;size;age\n1;a;5;\nA4;b;big;\n")
    assert rows(scratch, "MATCH (n:Thing {id: '1'}) RETURN properties(n)") == [
        {"id": "1", "Name": "a", "size": "5", "note": "mine"}
    ]
    notices = "\n".join(run.notices)
    assert "Thing.colour is removed" in notices
    assert "Thing.size is stored as integer" in notices
    query("MATCH (n:Thing) SET n.colour = 'mine'", db=scratch)
    assert changes(sync(scratch, mapping)) == {}


def test_row_numbers_start_again(scratch):
    mapping = one_entry("label: Line, key: n", "row_number: n")
    sync(scratch, mapping, t="x\na\nb\nc\n")
    sync(scratch, mapping, t="x\nb\nc\n")
    assert rows(scratch, "MATCH (n:Line) RETURN n.n, n.x") == [(1, "b"), (2, "c")]


def test_two_nodes_can_swap_a_unique_value(scratch):
    mapping = one_entry("label: Seat, key: id") + "\nindexes: [{label: Seat, unique: holder}]"
    sync(scratch, mapping, t="id,holder\n1,a\n2,b\n3,c\n")
    sync(scratch, mapping, t="id,holder\n1,b\n2,a\n4,c\n")
    assert rows(scratch, "MATCH (n:Seat) RETURN n.id, n.holder") == [(1, "b"), (2, "a"), (4, "c")]


def test_ends_find_the_nodes_of_another_mapping_which_stay(shop):
    mapping = """
        sources: {t: t.csv}
        relationships: [{type: MET, from: t, start: {Buyer: a}, end: {Buyer: {name: b}}}]
    """
    sync(shop, mapping, t="a,b\n1,Bo\n2,Cy\n")
    run = sync(shop, mapping, t="a,b\n1,Bo\n3,Ann\n")
    assert (run.nodes, changes(run)) == ({}, {"MET created": 1, "MET deleted": 1})
    assert rows(shop, "MATCH (a)-[:MET]->(b) RETURN a.id, b.id") == [(1, 2), (3, 1)]
    # Each mapping leaves the other's part of the load record as it is.
    transaction = last_transaction(shop)
    for each in (SHOP, mapping):
        sync(shop, each)
    assert last_transaction(shop) == transaction


def test_a_node_that_only_ends_make_goes_once_nobody_uses_it(shop):
    mapping = """
        sources: {t: t.csv}
        relationships:
          - {type: TAGGED, from: t, start: {Buyer: {id: a}}, end: {Topic: {name: b}}, missing: create}
    """
    query("MATCH (n:Buyer {id: 3}) DETACH DELETE n CREATE (:Buyer {id: 3})", db=shop)
    sync(shop, mapping, t="a,b\n1,kept\n1,gone\n1,noted\n1,linked\n")
    query(
        "MATCH (a {name: 'noted'}), (b {name: 'linked'}) SET a.x = 1 CREATE (b)-[:IS]->(b)", db=shop
    )
    run = sync(shop, mapping, t="a,b\n1,kept\n")
    assert changes(run) == {"Topic deleted": 1, "TAGGED deleted": 3}
    assert rows(shop, "MATCH (n:Topic) RETURN n.name") == ["kept", "linked", "noted"]


def test_an_entry_without_a_stored_key_is_refused(scratch):
    with pytest.raises(CormelError, match="line 2: a sync finds nodes by their `key`"):
        sync(scratch, one_entry("label: Thing, id: id"), t="id\n1\n")
