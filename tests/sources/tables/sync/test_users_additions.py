"""A change in the files alone never costs users the labels, values and constraints that they added."""

import pytest
from syncing import changes, last_transaction, rows, sync

from cormel_import import CormelError, SyncRefusedError, query

MAPPING = """
    sources: {t: {path: t.csv, types: {size: integer}}}
    nodes: [{label: Member, from: t, key: id}]
"""
WITH_TIERS = MAPPING.replace("key: id", "key: id, labels: [{from: tier}]")
NAMES = "MATCH (n:Member) RETURN n.id, n.name"


@pytest.fixture
def constrain(scratch):
    """A function that adds a uniqueness constraint, which lasts until the test ends."""
    yield lambda rule: query(f"CREATE CONSTRAINT users_own FOR {rule} IS UNIQUE", db=scratch)
    query("DROP CONSTRAINT users_own IF EXISTS", db=scratch)


def test_a_row_that_gives_a_users_label_does_not_remove_it_from_the_others(scratch):
    sync(scratch, WITH_TIERS, t="id,size,tier\n1,1,\n2,1,\n3,1,\n")
    query("MATCH (n:Member) WHERE n.id < 3 SET n:Flagged", db=scratch)
    with pytest.raises(SyncRefusedError, match="Flagged, so it would be removed from 2 of"):
        sync(scratch, WITH_TIERS, t="id,size,tier\n1,1,\n2,1,\n3,1,Flagged\n")
    with pytest.raises(SyncRefusedError, match=r"to delete have the labels Flagged \(2\)"):
        sync(scratch, WITH_TIERS, t="id,size,tier\n3,1,Flagged\n")
    sync(scratch, WITH_TIERS, {"detach": True}, t="id,size,tier\n1,1,\n2,1,\n3,1,Flagged\n")
    sync(scratch, WITH_TIERS, t="id,size,tier\n1,1,Flagged\n2,1,\n3,1,\n")
    assert rows(scratch, "MATCH (n:Flagged) RETURN n.id") == [1]


def test_a_new_column_takes_a_users_property_only_with_detach_and_gives_it_up_again(scratch):
    notes = "MATCH (n:Member) RETURN n.id, n.note"
    sync(scratch, MAPPING, t="id,size\n1,1\n2,1\n3,1\n")
    query("MATCH (n:Member) WHERE n.id < 3 SET n.note = 'mine'", db=scratch)
    for first, count in (("", 2), ("other", 2), ("mine", 1)):
        with pytest.raises(SyncRefusedError, match=f"column note .* on {count} of the Member"):
            sync(scratch, MAPPING, t=f"id,size,Note\n1,1,{first}\n2,1,\n3,1,new\n")
    sync(scratch, MAPPING, {"detach": True})
    assert rows(scratch, notes) == [(1, "mine"), (2, None), (3, "new")]
    sync(scratch, MAPPING, t="id,size\n1,1\n2,1\n3,1\n")
    assert rows(scratch, notes) == [(1, None), (2, None), (3, None)]


def test_a_new_column_that_replaces_nothing_is_just_added(scratch):
    sync(scratch, MAPPING, t="id,size\n1,1\n2,1\n")
    query("MATCH (n:Member {id: 1}) SET n.note = 'same'", db=scratch)
    run = sync(scratch, MAPPING, t="id,size,note\n1,1,same\n2,1,new\n")
    assert changes(run) == {"Member updated": 1}


def test_a_column_that_is_gone_is_owned_only_while_a_kept_node_has_it(scratch):
    sync(scratch, MAPPING, t="id,size,old\n1,1,a\n2,1,b\n")
    sync(scratch, MAPPING, t="id,size\n1,1\n2,big\n")
    assert changes(sync(scratch, MAPPING, t="id,size\n1,1\n2,1\n3,big\n")) == {"Member updated": 1}
    query("MATCH (n:Member) SET n.old = 'mine'", db=scratch)
    assert changes(sync(scratch, MAPPING)) == {}


@pytest.mark.parametrize(
    ("first", "second"),
    [(("001", "002"), ("1", "2")), (("2024-01-02", "2024-01-03"), ("02/01/2024", "03/01/2024"))],
)
def test_keys_that_a_spreadsheet_has_respelt_do_not_replace_their_nodes(scratch, first, second):
    sync(scratch, MAPPING, t="id,size\n{},1\n{},1\n".format(*first))
    with pytest.raises(SyncRefusedError, match="2 of the 2 stored keys match no row"):
        sync(scratch, MAPPING, t="id,size\n{},1\n{},1\n".format(*second))
    run = sync(scratch, MAPPING, {"max_deleted": 2})
    assert changes(run) == {"Member created": 2, "Member deleted": 2}


@pytest.mark.parametrize(
    "rule",
    [
        "(n:Member) REQUIRE (n.name, n.team)",
        "(n:Vip) REQUIRE n.name",
        "(n:Gold) REQUIRE n.name",
    ],
)
def test_a_constraint_allows_a_swap_and_stops_a_clash_before_any_write(scratch, constrain, rule):
    header = "id,size,tier,name\n"
    sync(scratch, WITH_TIERS, t=f"{header}1,1,Gold,Ann\n2,1,Gold,Bo\n3,1,,Cy\n")
    query("MATCH (n:Member) WHERE n.id < 3 SET n:Vip, n.team = 'x'", db=scratch)
    constrain(rule)
    transaction = last_transaction(scratch)
    for first, second in (("Bo", "Bo"), ("Di", "Di")):
        table = f"{header}1,1,Gold,{first}\n2,1,Gold,{second}\n"
        for dry_run in (True, False):
            with pytest.raises(CormelError, match=f"would have the name '{first}'"):
                sync(scratch, WITH_TIERS, {"dry_run": dry_run}, t=table)
    assert last_transaction(scratch) == transaction
    # The constraint does not bind the third node.
    sync(scratch, WITH_TIERS, t=f"{header}1,1,Gold,Bo\n2,1,Gold,Ann\n3,1,,Ann\n")
    assert rows(scratch, NAMES) == [(1, "Bo"), (2, "Ann"), (3, "Ann")]


def test_a_constrained_label_can_move_but_not_be_shared(scratch, constrain):
    header = "id,size,tier,name\n"
    sync(scratch, WITH_TIERS, t=f"{header}1,1,,Ann\n2,1,Gold,Ann\n")
    constrain("(n:Gold) REQUIRE n.name")
    for lines in ("1,1,Gold,Ann\n2,1,Gold,Ann\n", "2,1,Gold,Ann\n3,1,Gold,Ann\n"):
        with pytest.raises(CormelError, match="Several Gold nodes"):
            sync(scratch, WITH_TIERS, t=header + lines)
    sync(scratch, WITH_TIERS, t=f"{header}1,1,Gold,Ann\n2,1,,Ann\n")
    assert rows(scratch, "MATCH (n:Gold) RETURN n.id") == [1]


def test_a_constraint_on_relationships_allows_a_swap_and_stops_a_clash(shop, constrain):
    sync(shop, likes="who,whom,stars\n1,2,1\n1,3,2\n")
    constrain("()-[r:LIKES]-() REQUIRE r.stars")
    for lines in ("1,2,2\n1,3,2\n", "1,2,1\n1,3,2\n2,3,2\n"):
        with pytest.raises(CormelError, match="Several LIKES relationships would have the stars 2"):
            sync(shop, likes=f"who,whom,stars\n{lines}")
    assert changes(sync(shop, likes="who,whom,stars\n1,2,2\n1,3,1\n")) == {"LIKES updated": 2}
