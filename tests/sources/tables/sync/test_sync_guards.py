"""A bad row is not a deletion, and a bad export stops a sync before it writes."""

import gzip
import json

import pytest
from mappings import write
from syncing import FIRST_DAY, SHOP, changes, last_transaction, rows, sync, typed_graph

from cormel_import import CormelError, SyncRefusedError, query, tables_load

BUYERS = "MATCH (n:Buyer) RETURN n.id"
# The shop without the buyer 3, who is really gone.
WITHOUT_3 = {
    "customers": "id,name,age\n1,Ann,30\n2,Bo,40\n",
    "orders": "id,buyer,total\n10,1,9.5\n11,2,8.5\n",
    "likes": "who,whom,stars\n1,2,5\n",
}
BAD_ROWS = {
    "a value of a node": ("customers", "2,Bo,40", "2,Bob,forty"),
    "a field too many": ("customers", "2,Bo,40", "2,Bo,Jr,40"),
    "a field too few": ("customers", "2,Bo,40", "2Bo,40"),
    "an empty key": ("customers", "2,Bo,40", ",Bo,40"),
    "a foreign key": ("orders", "11,2,", "11,99,"),
    "a broken row with a foreign key": ("orders", "11,2,8.5", "11,1,8,5"),
    "a value of a relationship": ("likes", "1,2,5", "1,2,five\n2,1,1"),
    "an end of a relationship": ("likes", "1,2,5", "1,99,5\n2,1,1"),
    "a broken relationship": ("likes", "1,2,5", "1,2,5,5\n2,1,1"),
}


@pytest.mark.parametrize("case", BAD_ROWS)
def test_a_rejected_row_keeps_what_it_stored_while_other_rows_go(shop, case):
    table, good, bad = BAD_ROWS[case]
    tables = WITHOUT_3 | {"likes": WITHOUT_3["likes"] + "1,1,1\n"}
    run = sync(shop, **tables | {table: tables[table].replace(good, bad)})
    assert run.rejected
    assert any("kept" in change for change in changes(run))
    kept = typed_graph(shop)
    if table == "likes":
        tables["likes"] += "2,1,1\n"
    assert changes(sync(shop, **tables)) == {}
    assert typed_graph(shop) == kept
    assert rows(shop, BUYERS) == [1, 2]


@pytest.mark.parametrize("missing", ["create", "skip"])
def test_a_rejected_node_stays_whole_whatever_ends_do_without_it(shop, missing):
    before = typed_graph(shop)
    mapping = SHOP.replace("{type:", f"{{missing: {missing}, type:")
    run = sync(shop, mapping, customers=FIRST_DAY["customers"].replace("40", "forty"))
    assert run.nodes["Buyer"] == {
        "created": 0,
        "updated": 0,
        "deleted": 0,
        "unchanged": 2,
        "kept": 1,
    }
    assert typed_graph(shop) == before


def test_a_bad_row_of_a_join_table_keeps_only_its_own_relationship(shop):
    run = sync(shop, likes="who,whom,stars\n1,2,five\n1,2,1\n2,3,4\n")
    assert changes(run) == {"LIKES created": 1, "LIKES deleted": 1, "LIKES kept": 1}
    assert rows(shop, "MATCH ({id: 1})-[r:LIKES]->(b) RETURN b.id, r.stars") == [(2, 1), (2, 5)]


def test_a_row_that_is_gone_goes_although_others_still_point_to_it(shop):
    run = sync(shop, customers=WITHOUT_3["customers"])
    assert changes(run) == {"Buyer deleted": 1, "BOUGHT deleted": 1, "LIKES deleted": 2}


def test_a_key_that_cannot_be_read_keeps_the_node_that_it_mentions(shop):
    mapping = SHOP.replace("{age: integer}", "{id: integer}")
    customers = "id,name,age\n1,Ann,30\n2x,Bob,41\n"
    run = sync(shop, mapping, customers=customers, likes="who,whom,stars\n1,1,5\n")
    assert (run.nodes["Buyer"]["kept"], rows(shop, BUYERS)) == (1, [1, 2])


def test_a_new_row_without_a_key_or_a_total_keeps_nothing(shop):
    run = sync(shop, **WITHOUT_3 | {"customers": WITHOUT_3["customers"] + ",Zed,50\nTotal,,3\n"})
    assert (run.rejected.count, rows(shop, BUYERS)) == (2, [1, 2])


def test_a_malformed_row_keeps_every_node_if_its_text_cannot_show_the_key(scratch):
    mapping = (
        "sources: {t: t.csv}\nnodes: [{label: Code, from: t, key: k, properties: {k: UPPER(k)}}]"
    )
    sync(scratch, mapping, t="k,x\na,1\nb,1\nc,1\n")
    assert changes(sync(scratch, mapping, t="k,x\na,1\nb,1,1\n")) == {"Code kept": 2}


def test_a_node_with_foreign_labels_or_relationships_goes_only_with_detach(shop, cli):
    query(
        "MATCH (n:Buyer {id: 3}) SET n:Vip CREATE (n)<-[:ABOUT]-(:Memo), (n)-[:LIKES]->(:Memo)",
        db=shop,
    )
    write({f"{name}.csv": text for name, text in WITHOUT_3.items()})
    transaction = last_transaction(shop)
    message = cli("tables", "sync", "map.yaml", "--db", shop, status=5).stderr
    assert "the labels Vip (1) and the relationships ABOUT (1), LIKES (1)" in message
    assert "(:Buyer {id: 3}). To delete those too, pass --detach." in message
    assert (
        "would stop"
        in cli("tables", "sync", "map.yaml", "--db", shop, "--dry-run", status=5).stdout
    )
    assert last_transaction(shop) == transaction
    assert sync(shop, options={"detach": True}).detached == {"ABOUT": 1, "LIKES": 1}
    assert (rows(shop, BUYERS), rows(shop, "MATCH (n:Memo) RETURN count(n)")) == ([1, 2], [2])


def test_over_a_fifth_and_over_a_hundred_go_only_if_that_is_allowed(scratch, cli):
    mapping = "sources: {t: t.csv}\nnodes: [{label: Item, from: t, key: id}]"

    def keep(count, **options):
        return sync(scratch, mapping, options, t="id\n" + "".join(f"{i}\n" for i in range(count)))

    keep(1000)
    transaction = last_transaction(scratch)
    for limit in (None, 200, "20%"):
        with pytest.raises(
            SyncRefusedError, match=r"201 of the 1,000 Item nodes .* --max-deleted 201"
        ):
            keep(799, max_deleted=limit)
    failure = json.loads(
        cli("tables", "sync", "map.yaml", "--db", scratch, "--json", status=5).stdout
    )
    assert failure["error"]["kind"] == "refused"
    assert last_transaction(scratch) == transaction
    keep(800)
    assert last_transaction(scratch) != transaction
    keep(400, max_deleted="50%")
    keep(200, max_deleted=0.5)
    keep(99, max_deleted=101)
    assert changes(keep(1)) == {"Item deleted": 98}
    for limit in ("many", "150%", 1.5, -1):
        with pytest.raises(CormelError, match="--max-deleted must be"):
            keep(1, max_deleted=limit)


BAD_EXPORTS = {
    "only a header": ("who,whom,stars\n", "", "likes has no rows that can be read"),
    "no byte": (b"", "", "likes.csv"),
    "cut within a row": ("who,whom,stars\n1,2,5\n1,3", "", "likes.csv seems cut short"),
    "cut within JSON": (
        '{"who": 1, "whom": 2, "stars": 5}\n{"who": 1, "wh',
        "format: jsonl,",
        "seems cut short",
    ),
    "a damaged archive": (gzip.compress(FIRST_DAY["likes"].encode())[:-12], "", "likes.csv"),
    "too few rows": ("who,whom,stars\n1,2,5\n", "min_rows: 2,", "`min_rows` is 2"),
}


@pytest.mark.parametrize("case", BAD_EXPORTS)
def test_a_bad_export_stops_the_run_before_any_write(shop, case):
    content, option, message = BAD_EXPORTS[case]
    transaction = last_transaction(shop)
    mapping = SHOP.replace("likes.csv,", f"likes.csv, {option}")
    with pytest.raises(CormelError, match=message):
        sync(shop, mapping, likes=content, customers=FIRST_DAY["customers"] + "4,Di,1\n")
    assert last_transaction(shop) == transaction


def test_a_source_may_be_empty_if_the_mapping_says_so_or_it_never_had_rows(shop):
    mapping = SHOP.replace("likes.csv,", "likes.csv, min_rows: 0,")
    assert changes(sync(shop, mapping, likes="who,whom,stars\n")) == {"LIKES deleted": 3}
    assert changes(sync(shop)) == {}


def test_an_empty_file_beside_others_stops_the_run_unless_there_is_a_least_number_of_rows(shop):
    mapping = SHOP.replace("likes.csv,", "likes*.csv,")
    with pytest.raises(CormelError, match=r"likes2\.csv is empty"):
        sync(shop, mapping, likes2=b"")
    assert changes(sync(shop, mapping.replace("*.csv,", "*.csv, min_rows: 3,"))) == {}


def test_a_rejected_row_keeps_the_foreign_key_that_it_leaves_empty(shop):
    mapping = SHOP.replace("orders.csv", "{path: orders.csv, types: {total: float}}")
    run = sync(shop, mapping, orders=FIRST_DAY["orders"].replace("11,2,8.5", "11,,much"))
    assert changes(run) == {"Sale kept": 1, "BOUGHT kept": 1}


def test_a_rejected_row_does_not_double_a_merged_relationship(shop):
    mapping = SHOP.replace("{type: LIKES", "{repeats: merge, type: LIKES")
    sync(shop, mapping, likes="who,whom,stars\n1,2,5\n1,2,5\n")
    run = sync(shop, mapping, likes="who,whom,stars\n1,2,5\n1,2,five\n")
    assert (changes(run), run.relationships["LIKES"]["unchanged"]) == ({"LIKES kept": 1}, 0)
    assert rows(shop, "MATCH ()-[r:LIKES]->() RETURN r.card") == [2]


def test_a_broken_line_of_json_keeps_its_node_and_a_field_that_is_gone_is_missed(scratch):
    mapping = """
        sources: {t: {path: t.csv, format: jsonl}}
        nodes: [{label: Person, from: t, key: name, properties: [age]}]
    """
    lines = [json.dumps({"name": name, "age": 1}) + "\n" for name in ("Müller", "Ann", "Bo")]
    sync(scratch, mapping, t="".join(lines))
    run = sync(scratch, mapping, t=lines[1] + lines[0].replace("}", ""))
    assert changes(run) == {"Person kept": 1, "Person deleted": 1}
    with pytest.raises(CormelError, match="no column age"):
        sync(scratch, mapping, t='{"name": "Ann"}\n')


def test_one_bad_cell_does_not_turn_every_key_into_another(scratch):
    mapping = "sources: {t: {path: t.csv}}\nnodes: [{label: Day, from: t, key: day}]"
    sync(scratch, mapping, t="day\n30/01/2024\n31/01/2024\n")
    with pytest.raises(CormelError, match=r"`types: \{day: date\}`"):
        sync(scratch, mapping, t="day\n30/01/2024\n31/01/2024\nsoon\n")
    run = sync(scratch, mapping.replace("t.csv", "t.csv, types: {day: date}"))
    assert (changes(run), run.rejected.count) == ({}, 1)


def test_over_a_hundred_nodes_lose_a_whole_column_only_if_that_is_allowed(scratch):
    mapping = "sources: {t: t.csv}\nnodes: [{label: Item, from: t, key: id}]"
    sync(scratch, mapping, t="id,size\n" + "".join(f"{i},1\n" for i in range(101)))
    with pytest.raises(SyncRefusedError, match="101 Item nodes would lose the property size"):
        sync(scratch, mapping, t="id\n" + "".join(f"{i}\n" for i in range(101)))
    assert changes(sync(scratch, mapping, {"max_deleted": 101})) == {"Item updated": 101}


def test_a_value_that_a_constraint_forbids_stops_the_run_before_any_write(scratch):
    mapping = """
        sources: {t: {path: t.csv, types: {row: integer}}}
        nodes: [{label: Berth, from: t, key: id}]
        indexes: [{label: Berth, unique: holder}]
    """
    sync(scratch, mapping, t="id,holder,row\n1,a,1\n2,b,1\n")
    transaction = last_transaction(scratch)
    # The value is that of another new row, of an unchanged one, and of one that is kept.
    for lines in ("1,c,1\n2,c,1", "1,b,1\n2,b,1", "1,b,1\n2,a,x"):
        with pytest.raises(CormelError, match="Several Berth nodes would have the holder"):
            sync(scratch, mapping, t=f"id,holder,row\n{lines}\n")
    assert last_transaction(scratch) == transaction


def test_a_mapping_with_like_entries_deletes_nothing_of_its_neighbours(scratch):
    mapping = "sources: {pets: t.csv}\nnodes: [{label: {from: kind}, from: pets, key: id}]"
    neighbour = mapping.replace("pets", "cars")
    sync(scratch, mapping, t="id,kind\n1,Cat\n2,Dog\n")
    write({"map.yaml": neighbour, "t.csv": "id,kind\n1,Bus\n"})
    tables_load("map.yaml", db=scratch, append=True)
    assert changes(sync(scratch, neighbour)) == {}
    assert changes(sync(scratch, mapping.replace("pets", "toys"), t="id,kind\n1,Top\n")) == {
        "Top created": 1
    }
    assert changes(sync(scratch, mapping, t="id,kind\n1,Cat\n")) == {"Dog deleted": 1}

    query("CREATE (:Memo)", db=scratch)
    with pytest.raises(SyncRefusedError, match="gives the label Memo"):
        sync(scratch, mapping, t="id,kind\n1,Cat\n2,Memo\n")
