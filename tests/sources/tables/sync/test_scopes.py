"""`scope` stamps what an entry makes, and confines a sync to that."""

import pytest
from mappings import build, one_table, refusal, write
from syncing import changes, last_transaction, rows, sync

from cormel_import import CormelError, SyncRefusedError, query, tables_load

STAFF = """
    parameters: {site: ~}
    sources: {t: t.csv}
    nodes: [{label: Staff, from: t, key: id, properties: [name], scope: {site: "${site}"}, duplicates: last}]
    relationships: [{type: UNDER, from: t, start: {Staff: id}, end: {Staff: boss}}]
"""
SCOPED_LINKS = STAFF.replace("{type:", '{scope: {site: "${site}"}, repeats: merge, type:')
PEOPLE = "MATCH (n:Staff) RETURN n.id, n.name, n.site"
UNDER = "MATCH (a)-[:UNDER]->(b) RETURN a.id, b.id"


def sync_site(db, site, lines, mapping=STAFF):
    return sync(db, mapping, {"parameters": {"site": site}}, t=f"id,name,boss\n{lines}\n")


def test_a_scope_is_stamped_as_text_or_as_an_integer():
    graph = one_table("t.csv", "id\n1\n", entry="""scope: {a: "it's \\\\", b: 7, c: 007}""")
    assert graph.of("N") == [{"id": 1, "a": "it's \\", "b": 7, "c": "007"}]


def test_a_row_that_gives_the_property_another_value_is_rejected():
    graph = one_table("t.csv", "id,Site\n1,a\n2,b\n3,\n", entry="scope: {site: a}")
    assert graph.of("N") == [{"id": 1, "site": "a"}]
    assert [line for line, _ in graph.reasons] == [3, 4]
    assert "its site is 'b', and the entry's `scope` has 'a'" in graph.reasons[0][1]


def test_a_scope_can_be_part_of_the_key_and_marks_the_nodes_that_ends_make():
    mapping = """
        sources: {t: t.csv}
        nodes:
          - {label: A, from: t, key: [id, site], properties: [id], scope: {site: x}}
          - {label: B, from: t, key: id, properties: [id], scope: {site: x}}
        relationships:
          - {type: R, from: t, start: {A: [id, "'x'"]}, end: {B: b}, missing: create, scope: {by: me}}
    """
    graph = build(mapping, {"t.csv": "id,b\n1,2\n"})
    assert graph.of("B") == [{"id": 1, "site": "x"}, {"id": 2, "site": "x"}]
    assert graph.links == [("R", 1, 2, {"by": "me"})]


def test_the_entries_of_a_label_need_the_same_scope_properties():
    mapping = "sources: {t: t.csv}\nnodes: [{label: N, from: t, key: id, scope: {a: b}}, {label: N, from: t, key: id}]"
    assert "need the same `scope` properties" in refusal(build, mapping, {"t.csv": "id\n1\n"})


def test_neighbours_share_a_label_and_a_type(scratch):
    sync_site(scratch, "a", "1,Ann,\n2,Bo,1")
    sync_site(scratch, "b", "3,Cy,\n4,Di,3")
    query("CREATE (:Staff {id: 9})", db=scratch)
    assert changes(sync_site(scratch, "a", "1,Ann,")) == {"Staff deleted": 1, "UNDER deleted": 1}
    assert rows(scratch, PEOPLE) == [
        (1, "Ann", "a"),
        (3, "Cy", "b"),
        (4, "Di", "b"),
        (9, None, None),
    ]
    assert rows(scratch, UNDER) == [(4, 3)]
    transaction = last_transaction(scratch)
    sync_site(scratch, "b", "3,Cy,\n4,Di,3")
    sync_site(scratch, "a", "1,Ann,")
    assert last_transaction(scratch) == transaction


def test_a_key_of_another_scope_is_rejected_and_one_of_none_is_taken_over(scratch):
    sync_site(scratch, "a", "1,Ann,")
    query("CREATE (:Staff {id: 2})", db=scratch)
    run = sync_site(scratch, "b", "1,Eve,\n2,Bo,2")
    assert "the key 1 already has the site 'a', not 'b'" in run.rejected.first[0]
    write({"t.csv": "id,name,boss\n1,Eve,\n3,Cy,\n"})
    assert (
        tables_load("map.yaml", db=scratch, append=True, parameters={"site": "b"}).rejected.count
        == 1
    )
    assert rows(scratch, PEOPLE) == [(1, "Ann", "a"), (2, "Bo", "b"), (3, "Cy", "b")]


def test_a_relationship_into_another_scope_needs_a_scope_of_its_own(scratch):
    sync_site(scratch, "a", "1,Ann,", SCOPED_LINKS)
    with pytest.raises(CormelError, match="Give UNDER a `scope` too"):
        sync_site(scratch, "b", "2,Bo,1")
    sync_site(scratch, "b", "2,Bo,1", SCOPED_LINKS)
    assert changes(sync_site(scratch, "a", "1,Ann,", SCOPED_LINKS)) == {}
    assert rows(scratch, UNDER) == [(2, 1)]
    with pytest.raises(CormelError, match=r"the relationships UNDER \(1\)"):
        sync_site(scratch, "a", "5,Ed,", SCOPED_LINKS)


def test_an_append_merges_only_with_a_relationship_of_its_own_scope(scratch):
    sync_site(scratch, "a", "1,Ann,1", SCOPED_LINKS)
    links = {"type": "UNDER", "from": "t", "start": {"Staff": "id"}, "end": {"Staff": "boss"}}
    mapping = {
        "sources": {"t": "t.csv"},
        "relationships": [links | {"repeats": "merge", "scope": {"site": "b"}}],
    }
    for _ in range(2):
        tables_load(mapping, db=scratch, append=True)
    assert rows(scratch, "MATCH ()-[r:UNDER]->() RETURN r.site") == ["a", "b"]


def test_a_scope_can_be_a_date_or_a_boolean_of_the_rows(scratch):
    mapping = """
        sources: {t: t.csv}
        nodes: [{label: Shift, from: t, key: id, scope: {day: 2024-01-31, paid: "true"}}]
    """
    sync(scratch, mapping, t="id,day,paid\n1,31/01/2024,true\n2,31/01/2024,true\n")
    assert changes(sync(scratch, mapping, t="id,day,paid\n1,2024-01-31,true\n")) == {
        "Shift deleted": 1
    }
    assert "a scope must be text" in refusal(
        one_table, "t.csv", "id,x\n1,2.5\n", entry="scope: {x: 2.5}"
    )


def test_a_mapping_with_other_scope_properties_takes_over_only_with_detach(scratch):
    sync_site(scratch, "a", "1,Ann,")
    unscoped = STAFF.replace('scope: {site: "${site}"}, ', "")
    for mapping in (STAFF.replace("scope: {site", "scope: {plant"), unscoped):
        with pytest.raises(SyncRefusedError, match="Staff was loaded with a `scope` on site"):
            sync_site(scratch, "b", "1,Ann,\n2,Bo,", mapping)
    sync(scratch, unscoped, {"parameters": {"site": "b"}, "detach": True})
    assert changes(sync_site(scratch, "b", "1,Ann,", unscoped)) == {"Staff deleted": 1}


def test_a_relationship_without_a_stamp_is_taken_over_only_if_it_is_the_same(scratch):
    mapping = SCOPED_LINKS.replace("repeats: merge", "properties: [name]")
    sync_site(scratch, "a", "1,Ann,\n2,Bo,", mapping)
    query("MATCH (n:Staff) CREATE (n)-[:UNDER {name: 'Ann'}]->(n)", db=scratch)
    run = sync_site(scratch, "a", "1,Ann,1\n2,Bo,2", mapping)
    assert changes(run) == {"UNDER updated": 1, "UNDER created": 1}
    assert rows(scratch, "MATCH (n)-[r:UNDER]->() RETURN n.id, r.name, r.site") == [
        (1, "Ann", "a"),
        (2, "Ann", None),
        (2, "Bo", "a"),
    ]
