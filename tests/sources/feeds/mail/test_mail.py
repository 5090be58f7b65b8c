"""Mail logs, however they were saved and however often added, give the same weights."""

import json

import networkx as nx
import pytest
from graphs import csv_graph

from cormel_import import CormelError, mail_add, mail_directory, mail_export, mail_load, query

HEAD = "#Software: Microsoft Exchange Server\n#Log-type: Message Tracking Log\n"
FIELDS = (
    "#Fields: date-time,source-context,event-id,message-id,"
    "recipient-address,message-subject,sender-address\n"
)
LOG = (
    HEAD + FIELDS + "2024-01-25T15:16:09.843Z,x,RECEIVE,<1>,B@a.org;c@b.org,"
    '"secret, ""quoted""\nsubject",A@a.org\n'
    + "2024-01-25T15:16:10.000Z,x,RECEIVE,<1>,b@a.org,s,a@a.org\n"
    + "2024-01-25T15:16:11.000Z,x,HARECEIVE,<8>,b@a.org,s,a@a.org\n"
    + "2024-01-25T15:16:12.000Z,Journaling,RECEIVE,<9>,b@a.org,s,a@a.org\n"
    + "2024-01-26T00:00:00.000Z,x,RECEIVE,<7>,b@a.org,s,<>\n"
    + FIELDS.replace("message-id,", "message-id,network-message-id,")
    + "2024-01-31T23:59:59.000Z,,RECEIVE,<2>,n,a@a.org,s,b@a.org\n"
    + "2024-02-01T00:00:00.000Z,,RECEIVE,<3>,n,b@a.org,s,a@a.org\n"
)
WEIGHTS = {("a@a.org", "b@a.org"): 2, ("a@a.org", "c@b.org"): 1, ("b@a.org", "a@a.org"): 1}
DIRECTORY = (
    "address,manager,Department\na@a.org,,Board\nb@a.org,a@a.org,Sales\nd@a.org,B@a.org,Sales\n"
)


def export_of(*times, separator=",", recipients="b@a.org"):
    rows = [("Sender", "Recipients", "Timestamp", "EventId", "MessageId", "SourceContext")]
    rows += [
        ("a@a.org", recipients, time, "RECEIVE", f"<e{n}>", "") for n, time in enumerate(times)
    ]
    return "#TYPE Microsoft.Exchange\n" + "".join(
        separator.join(f'"{c}"' for c in row) + "\r\n" for row in rows
    )


@pytest.fixture
def store(tmp_path):
    return tmp_path / "mail.sqlite"


def add(store, text, encoding="utf-8", **options):
    (log := store.with_name("MSGTRK.LOG")).write_bytes(text.encode(encoding))
    return mail_add(log, store=store, **options)


def directory(store, text, date="2024-01-01"):
    (file := store.with_name("people.csv")).write_text(text)
    return mail_directory(file, date=date, store=store)


def graph(store, name="g.graphml", **view):
    read = nx.read_gexf if name.endswith("gexf") else nx.read_graphml
    return nx.relabel_nodes(
        g := read(mail_export(store=store, out=store.with_name(name), **view).out),
        dict(g.nodes("address")),
    )


def weights(store, **view):
    return {(a, b): weight for a, b, weight in graph(store, **view).edges(data="weight")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_added_twice_or_by_two_servers_counts_each_delivery_once(store, encoding):
    first = add(store, LOG, encoding)
    assert (first.rows, first.received, first.without_address, first.new_deliveries) == (7, 4, 1, 4)
    assert (
        add(store, LOG).new_deliveries
        == add(store, LOG.replace(":09.843", ":08.000")).new_deliveries
        == 0
    )
    assert weights(store) == weights(store, name="g.gexf") == WEIGHTS
    assert b"secret" not in store.read_bytes()


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({"since": "2024-01-26", "until": "2024-01-31"}, {("b@a.org", "a@a.org"): 1}),
        ({"undirected": True, "min_weight": 3}, {("a@a.org", "b@a.org"): 3}),
        ({"domains": ["@A.org"]}, {("a@a.org", "b@a.org"): 2, ("b@a.org", "a@a.org"): 1}),
    ],
)
def test_a_view_chooses_the_period_direction_weight_and_domain(store, view, expected):
    add(store, LOG)
    assert weights(store, **view) == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (export_of("2/1/2024 11:30:00 PM", "1/25/2024 3:16:09 AM"), {}),
        (export_of("01/02/2024 23:30", "25/01/2024 03:16"), {}),
        (export_of("01.02.2024 23:30:00", separator=";"), {}),
        (export_of("13-1-2024 09:00:00", "1-2-2024 23:30:00"), {}),
        (export_of("01/02/2024 23:30:00"), {"date_order": "dmy"}),
        (export_of("2024/02/02 8:30:00"), {"timezone": "Asia/Tokyo"}),
    ],
)
def test_regional_dates_in_an_export(store, text, options):
    add(store, text, **options)
    assert weights(store, since="2024-02-01", until="2024-02-01") == {("a@a.org", "b@a.org"): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            export_of("01/02/2024 10:00"),
            "read both ways, such as 01/02/2024 10:00 at line 3: pass --date-order",
        ),
        (export_of("2024-01-01", recipients="System.String[]"), "lost its recipients.*-join"),
        (export_of("2024-01-01", recipients="System.Object[]"), "lost.*-ResultSize Unlimited"),
        (export_of("2024-01-01", recipients="{b@a.org, c@a.org...}"), "lost its recipients"),
        (export_of("yesterday"), "has the time 'yesterday' at line 3"),
        (
            LOG + "2024-02-02T00:00:00.000Z,,RECEIVE,<4>,n,b@a",
            "line 13 has 6 fields, and its header 8",
        ),
        ("a,b\n1,2\n", "has no header with date-time"),
    ],
    ids=range(7),
)
def test_a_bad_log_is_refused_and_adds_nothing(store, text, message):
    with pytest.raises(CormelError, match=message):
        add(store, text)
    assert add(store, LOG).new_deliveries == 4


def log_of(*rows, related=True):
    """A row is an event, a message, and the first letters of its sender, recipients and list."""
    lines = ["Timestamp,SourceContext,EventId,MessageId,Sender,Recipients"]
    lines[0] += ",RelatedRecipientAddress" if related else ",Other"
    for row in rows:
        event, message, *letters = f"{row} -".split()[:5]
        cells = [";".join(f"{name}@a.org" for name in cell.strip("-")) for cell in letters]
        lines.append(",".join(["2024-01-02 09:00:00", "", event, message, *cells]))
    return "\n".join(lines)


def short_weights(store):
    return {a[0] + b[0]: weight for (a, b), weight in weights(store).items()}


def test_a_redirect_is_an_email_from_the_mailbox_that_redirects(store):
    add(store, log_of("RECEIVE 1 a b", "RECEIVE 1 b p"))
    assert short_weights(store) == {"ab": 1, "bp": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_lists_and_aliases_give_way_to_their_people_whichever_log_comes_first(store, order):
    received = [
        "RECEIVE 1 a lb",
        "RECEIVE 2 a l",
        "RECEIVE 3 a x",
        "RECEIVE 4 x b",
        "RECEIVE 5 a l",
    ]
    behind = ["EXPAND 1 a bcm l", "EXPAND 1 a xl m", "RESOLVE 1 a d x", "EXPAND 2 a c l"]
    for rows in [received, behind][::order]:
        add(store, log_of(*rows))
    assert short_weights(store) == {"ab": 1, "ac": 2, "ad": 2, "db": 1}


def test_an_export_that_does_not_name_its_lists_gives_their_members_and_says_so(store):
    rows = ["RECEIVE 1 a l", "EXPAND 1 a bc", "RECEIVE 1 b p"]
    assert "RelatedRecipientAddress" in add(store, log_of(*rows, related=False)).notices[0]
    assert short_weights(store) == {"ab": 1, "ac": 1, "bp": 1}


def test_health_probes_are_nobody(store):
    probe = "HealthMailbox0f3a9c@a.org"
    text = log_of("RECEIVE 1 a bh", "RECEIVE 2 h b", "RECEIVE 3 i h").replace("h@a.org", probe)
    assert add(store, text.replace("i@a.org", "inboundproxy@contoso.com")).probes == 2
    assert short_weights(store) == {"ab": 1}


@pytest.mark.parametrize(
    "text",
    [
        export_of("2024-01-02", recipients="b@a.org c@a.org"),
        export_of("2024-01-02", recipients="{b@a.org, c@a.org}"),
        export_of("2024-01-02", recipients="B <b@a.org>; c@a.org"),
        "MessageId,Received,SenderAddress,RecipientAddress,Status\n"
        "<1>,01/22/2024 13:05:09,a@a.org,l@a.org,Expanded\n"
        "<1>,01/22/2024 13:05:09,a@a.org,b@a.org,Delivered\n"
        "<1>,01/22/2024 13:05:09,a@a.org,c@a.org,Delivered\n",
        "date_time_utc,source_context,event_id,message_id,recipient_address,sender_address\n"
        "2024-01-02T08:00:01.250Z,,RECEIVE,<1>,b@a.org;c@a.org,a@a.org\n",
    ],
    ids=["spaces", "braces", "names", "message trace", "extended report"],
)
def test_other_exports(store, text):
    add(store, text, "utf-16-le")
    assert short_weights(store) == {"ab": 1, "ac": 1}


def test_an_export_that_stops_at_a_thousand_rows_is_noticed(store):
    assert add(store, export_of(*["2024-01-02"] * 999)).notices == []
    assert "-ResultSize Unlimited" in add(store, export_of(*["2024-01-02"] * 1000)).notices[0]


def test_a_graph_uses_the_latest_directory_of_its_period_and_none_is_overwritten(store):
    add(store, LOG)
    assert directory(store, DIRECTORY).is_new
    assert not directory(
        store, "Staff list\n\n" + DIRECTORY.replace(",", ";").replace("address", "E-Mail")
    ).is_new
    moved = DIRECTORY.replace("B@a.org", "a@a.org")
    with pytest.raises(CormelError, match="never overwritten"):
        directory(store, moved)
    directory(store, moved, "2024-02-01")
    for until, rank, span in (("2024-01-31", 2, 1), ("2024-02-01", 1, 2)):
        people = graph(store, until=until).nodes
        assert (
            people["d@a.org"]["rank"],
            people["a@a.org"]["span"],
            people["d@a.org"]["department"],
        ) == (rank, span, "Sales")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x@a.org,y@a.org\ny@a.org,x@a.org", "in a circle: x@a.org > y@a.org > x@a.org"),
        ("b@a.org,,Sales", "b@a.org again at line 5"),
        ("x@a.org,The Boss", "'The Boss' at line 5, where one address is needed"),
    ],
)
def test_a_bad_directory_is_refused(store, row, message):
    with pytest.raises(CormelError, match=message):
        directory(store, DIRECTORY + row)


def test_other_spellings_of_a_keyword_or_an_accent_change_nothing(store):
    add(store, LOG.replace(",RECEIVE,", ",Receive.,"))
    assert weights(store) == WEIGHTS
    directory(store, DIRECTORY.replace("Sales", "Caf\u00e9"))
    assert not directory(store, DIRECTORY.replace("Sales", "Cafe\u0301")).is_new


def test_a_store_that_is_not_ours_is_left_alone(store):
    store.write_text("mine")
    with pytest.raises(CormelError, match="left alone"):
        add(store, LOG)
    assert store.read_text() == "mine"


def test_the_graph_loads_into_neo4j(store, db):
    add(store, LOG)
    directory(store, DIRECTORY)
    mail_load(store=store, db=db)
    rows = query("MATCH (a)-[r]->(b) RETURN type(r), a.address, b.address, r.weight", db=db).rows
    assert {tuple(row.values()) for row in rows} == {
        *(("EMAILED", *pair, weight) for pair, weight in WEIGHTS.items()),
        ("REPORTS_TO", "b@a.org", "a@a.org", None),
        ("REPORTS_TO", "d@a.org", "b@a.org", None),
    }
    add(store, export_of("2024-02-02T00:00:00Z"))
    mail_load(store=store, db=db, append=True, since="2024-02-02")
    assert query("MATCH ()-[r:EMAILED]->() RETURN max(r.weight) AS n", db=db).rows == [{"n": 3}]


def test_the_csvs_hold_the_graph_and_a_manifest(store, tmp_path, cli):
    add(store, LOG)
    cli("mail", "build-csv", "--store", store, "--gzip")
    _, relationships = csv_graph(tmp_path / "import")
    assert {(a[1], b[1]): r["weight"] for (_, a, b, *_), r in relationships.items()} == WEIGHTS
    manifest = json.loads((tmp_path / "import" / "manifest.json").read_text())
    assert manifest["relationships"] == {"EMAILED": len(WEIGHTS), "REPORTS_TO": 0}
