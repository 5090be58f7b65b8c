"""A batch has the effect of its messages one at a time, and bad ones stand alone."""

import gzip
import json
import threading
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cormel_import import messages_load, query
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.sources.feeds.messages.applier import MessageApplier
from cormel_import.sources.feeds.messages.parsing import BadMessageError, parse_message


def node(name, kind="Member", **fields):
    return {"NodeType": kind, "ConformedDimensions": {"Id": name}, **fields}


def link(name, rel="KNOWS", forward=True, **fields):
    return node(name, RelType=rel, ForwardRel=forward, **fields)


def apply(db, messages, size=5000):
    bodies = [json.dumps(message).encode() for message in messages]
    with connect(db, None) as session:
        applier = MessageApplier(session)
        return [applier.apply(bodies[n : n + size]) for n in range(0, len(bodies), size)]


def state(db):
    def shown(values):
        return {
            k: v
            for k, v in values.items()
            if k not in ("Uuid", "TheLinkAddedDate") and k[:2] != "__"
        }

    nodes = query("MATCH (n) RETURN n ORDER BY n.Id", db=db).rows
    edges = query(
        "MATCH (a)-[r]->(b) RETURN a.Id AS a, b.Id AS b, r ORDER BY a, b, type(r)", db=db
    ).rows
    return [shown(row["n"]) for row in nodes], [(e["a"], e["b"], shown(e["r"])) for e in edges]


def test_priorities_deletions_and_directions(scratch):
    apply(
        scratch,
        [
            node(
                "a",
                Priority=1,
                Properties={"Title": "x", "Rate": 40, "Desk": "B"},
                Connections=[link("b", RelProps={"Since": 2021}), link("c", "LEADS", False)],
            ),
            node(
                "a",
                Priority=3,
                Properties={"Rate": 55},
                DateProperties={"Paid": "2024-05-31T11:00:00+02:00"},
            ),
            node(
                "a",
                Priority=2,
                Properties={"Rate": 10, "Title": "y"},
                DeleteProperties=["Desk", "Rate"],
                Connections=[link("b", DeleteRelationship=True)],
            ),
        ],
        size=2,
    )
    nodes, edges = state(scratch)
    assert datetime.fromisoformat(nodes[0].pop("Paid")) == datetime(2024, 5, 31, 9, tzinfo=UTC)
    assert nodes == [{"Id": "a", "Priority": 3, "Title": "y", "Rate": 55}, {"Id": "b"}, {"Id": "c"}]
    assert edges == [("c", "a", {"type": "LEADS"})]
    indexed = query(
        "SHOW INDEXES YIELD labelsOrTypes AS l, properties AS p WHERE l = ['Member'] RETURN p",
        db=scratch,
    )
    assert {"p": ["Id"]} in indexed.rows


def test_a_stub_hides_no_node_and_messages_of_one_type_null_nothing(scratch):
    odd = "a`b}) DETACH DELETE n //\\u0060"
    apply(
        scratch,
        [
            node("a", Connections=[link("b")]),
            node("b", Name="B", Properties={odd: [1, 2]}),
            node("a", Properties={"x": 1}),
            node("b", Properties={"y": 2.0}),
        ],
    )
    assert state(scratch)[0] == [
        {"Id": "a", "x": 1},
        {"Id": "b", "Name": "B", odd: [1, 2], "y": 2.0},
    ]


def test_a_node_is_its_type_and_all_its_dimensions(scratch):
    odd = "a`b \\u0060"
    apply(
        scratch,
        [
            node("a"),
            node("a", "Other"),
            node("a", ConformedDimensions={"Id": "a", odd: 1}),
            node("a"),
        ],
    )
    assert query("MATCH (n) RETURN count(DISTINCT n.Uuid) AS n", db=scratch).rows == [{"n": 3}]


names, flags = st.sampled_from("abc"), st.sampled_from([False, False, False, True])
values = st.dictionaries(st.sampled_from("xy"), st.integers(0, 3) | st.none())
links = st.builds(
    link,
    names,
    forward=st.booleans(),
    Properties=values,
    RelProps=values,
    DeleteRelationship=flags,
    DeleteNode=flags,
)
messages = st.builds(
    node,
    names,
    Priority=st.sampled_from([None, 1, 2]),
    Properties=values,
    DeleteNode=flags,
    Connections=st.lists(links, max_size=2),
)


@settings(max_examples=25)
@given(st.lists(messages, min_size=2, max_size=9), st.integers(2, 9))
def test_a_batch_has_the_effect_of_its_messages_one_at_a_time(scratch, some, size):
    outcomes = []
    for batch in (1, size):
        query("MATCH (n) DETACH DELETE n", db=scratch)
        assert not any(apply(scratch, some, batch))
        outcomes.append(state(scratch))
    assert outcomes[0] == outcomes[1]


def test_two_writers_at_once_make_no_duplicates(scratch):
    some = [node(n, "Shared", Connections=[link(n + 1, kind="Shared")]) for n in range(300)]
    writers = [
        threading.Thread(target=apply, args=(scratch, order, 20)) for order in (some, some[::-1])
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, writers))
    assert [len(part) for part in state(scratch)] == [301, 300]


def test_lines_that_are_bad_or_that_the_database_refuses_are_set_aside(scratch, tmp_path, cli):
    lines = [json.dumps(node(n, "Seat", Properties={"Row": n % 5})) for n in range(7)]
    (tmp_path / "m.jsonl").write_text("\ufeff" + "\r\n".join([*lines[:3], "", "{oops", *lines[3:]]))
    query("CREATE CONSTRAINT seats FOR (s:Seat) REQUIRE s.Row IS UNIQUE", db=scratch)
    done = cli("messages", "load", "m.jsonl", "--db", scratch, status=4)
    assert "m.jsonl, line 5: it is not valid JSON" in done.stdout
    assert (tmp_path / "rejected-1.jsonl").read_text().splitlines() == ["{oops", *lines[5:]]
    assert [n["Id"] for n in state(scratch)[0]] == [0, 1, 2, 3, 4]
    (tmp_path / "good.jsonl").write_text(lines[0])
    assert messages_load(tmp_path / "good.jsonl", db=scratch).rejected.file is None


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ([], "is not a JSON object"),
        (node("a", "A`) DELETE"), "NodeType may have only"),
        (node("a", ConformedDimensions={}), "needs at least one key"),
        (node("a", Priority="high"), "Priority is not a number"),
        (node("a", Properties={"p": {"q": 1}}), r"Properties\.p is not text"),
        (node("a", Properties={"p": [1, "x"]}), r"Properties\.p is not text"),
        (node("a", Properties={"p": 2**63}), "64-bit"),
        (node("a", Name="\ud800"), "not valid JSON"),
        (node("a", DateProperties={"d": "2024-05-31T09:00:00"}), "with a zone"),
        (
            node("a", Connections=[node("b", RelType="R")]),
            r"Connections\[0\]\.ForwardRel is missing",
        ),
    ],
)
def test_a_bad_message_gets_its_reason(message, reason):
    with pytest.raises(BadMessageError, match=reason):
        parse_message(json.dumps(message).encode())


@pytest.mark.parametrize(
    "spell",
    [
        lambda some: json.dumps(some).encode(),
        lambda some: json.dumps(some, indent=2).encode("utf-16"),
        lambda some: "\n".join(json.dumps(one, indent=2) for one in some).encode(),
        lambda some: gzip.compress("\n".join(map(json.dumps, some)).encode()),
    ],
    ids=["list", "indented list", "indented objects", "gzip"],
)
def test_messages_are_read_as_they_are_saved(scratch, tmp_path, spell):
    (tmp_path / "m.json").write_bytes(spell([node("a", Name="é"), node("b")]))
    assert messages_load(tmp_path, db=scratch).applied == 2
    assert state(scratch)[0] == [{"Id": "a", "Name": "é"}, {"Id": "b"}]
