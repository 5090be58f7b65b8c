"""No credential or e-mail address leaves the input in a report, and its findings survive."""

import json
from dataclasses import asdict

import pytest
from incidents import call
from spans import span, write
from trees import event, u, write_summary, write_trees

from cormel_import import append, draw, incident_report, query, select
from cormel_import.report import analysis
from cormel_import.report import incident as incident_module

FAILED_IDS = {f"{number:032x}" for number in range(1, 21)}
# Each place gets a user's name, and gives the fields of that user's root span.
PLACES = {
    "query": lambda who: {"attributes": {"url.full": f"https://shop/b?api_key=made-up-{who}"}},
    "userinfo": lambda who: {"attributes": {"db.url": f"postgres://shop:made-up-{who}@db/a"}},
    "header": lambda who: {"attributes": {"http.request.header.x-auth": f"made-up-{who}"}},
    "attribute": lambda who: {"attributes": {"enduser.id": f"{who}@example.com"}},
    "attribute's name": lambda who: {"attributes": {f"user.{who}@example.com.vip": True}},
    "resource": lambda who: {"resource": {"process.command_line": f"shop --password {who}"}},
    "span's name": lambda who: {"name": f"GET /users/{who}@example.com"},
    "service's name": lambda who: {"service": f"worker {who}@example.com"},
}


def traffic(fields):
    """The 20 traces of the user swordfish fail, each in another service. Marlin's 60 do not."""
    for number in range(1, 81):
        who = "swordfish" if number <= 20 else "marlin"
        yield span(1, trace=number, **fields(who))
        error = f"no stock for {who}@example.com" if number <= 20 else None
        yield span(2, 1, f"shard-{number % 20}", (1, 5), number, error=error)


def report(tmp_path, inputs, **options):
    """Return the result, and all that the report wrote."""
    page, scores = tmp_path / "r.html", tmp_path / "c.csv"
    result = incident_report(inputs, out=page, centrality=scores, **options)
    return result, json.dumps(asdict(result)) + page.read_text() + scores.read_text()


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_nowhere_and_its_finding_still_selects_its_traces(tmp_path, place):
    path = write(tmp_path / "in", list(traffic(PLACES[place])))
    result, written = report(tmp_path, path)
    (finding,) = result.findings
    assert (finding.failed_with, finding.failed, finding.others_with) == (20, 20, 0)
    assert "swordfish" not in written and "marlin" not in written
    assert "no stock for [" in written
    options = {"finding": 1, "report": tmp_path / "r.html"}
    assert select(path, out=tmp_path / "out.jsonl", **options).traces == 20
    for layout in ("waterfall", "hierarchical"):
        draw(path, out=tmp_path / "p.svg", layout=layout, **options)
        assert "swordfish" not in (tmp_path / "p.svg").read_text()


def test_the_cypher_of_a_sampled_report_gives_all_the_traces(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(incident_module, "MAX_TRACES", 40)
    path = write(tmp_path / "in", list(traffic(PLACES["query"])))
    (finding,) = report(tmp_path, path)[0].findings
    assert 'url.full "https://shop/b?api_key=[secret ' in finding.description
    append(path, db=scratch)
    assert {row["traceId"] for row in query(finding.cypher, db=scratch).rows} == FAILED_IDS


def test_a_list_of_traces_that_is_cut_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "MAX_LISTED_TRACES", 5)
    (finding,) = report(tmp_path, write(tmp_path / "in", list(traffic(PLACES["query"]))))[
        0
    ].findings
    assert "give only 5 of these traces" in finding.details[-1]


@pytest.mark.parametrize(
    ("fields", "quoted", "shown"),
    [
        ({"attributes": {"header.authorization": ["Bearer swordfish"]}}, "swordfish", "[secret 1]"),
        ({"attributes": {"db.password": "swordfish#1/x"}}, "swordfish#1/x", "[secret 1]"),
        ({"attributes": {"api_key": "swordfish-1"}}, "k_swordfish-1.json", "k_[secret 1].json"),
        ({"resource": {"args": ["shop", "--password", "swordfish"]}}, "swordfish", "[secret 1]"),
    ],
)
def test_a_credential_is_masked_where_a_message_quotes_it(tmp_path, fields, quoted, shown):
    error = f"{quoted} is revoked"
    spans = [span(1, trace=n, error=error if n <= 20 else None, **fields) for n in range(1, 81)]
    path = write(tmp_path / "in", spans)
    written = report(tmp_path, path)[1]
    assert f"{shown} is revoked" in written and "swordfish" not in written
    draw(path, out=tmp_path / "p.svg", layout="waterfall", status="failed", sample=1)
    picture = (tmp_path / "p.svg").read_text()
    assert "is revoked" in picture and "swordfish" not in picture


@pytest.mark.parametrize("name", ["auth.token.issuer", "tokenizer.name", "llm.max_tokens"])
def test_an_attribute_that_only_describes_a_token_is_compared(tmp_path, name):
    places = {"swordfish": "old", "marlin": "new"}
    spans = list(traffic(lambda who: {"attributes": {name: places[who]}}))
    (finding,) = report(tmp_path, write(tmp_path / "in", spans))[0].findings
    assert f'{name} "old"' in finding.description


def test_attributes_that_cannot_be_compared_are_named_if_failures_remain(tmp_path):
    def fields(who):
        return {"attributes": {"tenants": [who], "ratio": len(who) / 4, "constant": [1]}}

    result, _ = report(tmp_path, write(tmp_path / "in", list(traffic(fields))))
    assert result.warnings == [
        "Lists, fractions and long texts were not compared: those of ratio, tenants."
    ]


def test_a_peers_address_is_masked_in_the_saved_finding(tmp_path):
    peer = {"server.address": "redis://:swordfish@cache"}
    spans = [
        span(1, trace=n, kind="client", attributes=peer, error="x" if n <= 20 else None)
        for n in range(1, 81)
    ]
    spans += [span(2, 1, "cache", trace=n) for n in range(21, 81)]
    result, written = report(tmp_path, write(tmp_path / "in", spans))
    assert (result.findings[0].service, result.findings[0].trees_in_input) == ("cache", 20)
    assert "swordfish" not in written


def test_trees_and_their_events_are_masked_too(tmp_path, scratch):
    trees, events = [], []
    for number in range(80):
        who = "swordfish" if number < 20 else "marlin"
        root = call("1", "EXT", "A", 1, QueryType=f"get {who}@example.com", Flags=f"pwd={who}")
        trees.append(u(f"s{number}", 1, root, PnrId="ZQ7XKW"))
        errors = [f"ZQ7XKW: cannot reach ftp://a:{who}{number}@host"] * (number < 20)
        events.append(event(f"s{number}", "1", "KO" if errors else "OK", errors))
    write_trees(tmp_path / "in" / "t.avro", trees)
    write_summary(tmp_path / "in" / "e.avro", events)
    result, written = report(tmp_path, tmp_path / "in")
    (finding,) = result.findings
    assert (finding.failed_with, finding.others_with) == (20, 0)
    assert "[booking]: cannot reach ftp://[secret]@host" in written
    assert "swordfish" not in written and "marlin" not in written
    append(tmp_path / "in", db=scratch)
    assert [row["TreeStatus"] for row in query(finding.cypher, db=scratch).rows] == ["KO"] * 20


def test_a_setting_in_a_cookie_is_not_masked_in_a_finding(tmp_path):
    spans = []
    for number in range(1, 81):
        region = "eu-west-1" if number <= 20 else "us-east-2"
        cookie = f"sid=swordfish; region={region}"
        attributes = {"cloud.region": region, "http.request.header.cookie": cookie}
        spans.append(span(1, trace=number, attributes=attributes))
        error = "swordfish is unknown" if number <= 20 else None
        spans.append(span(2, 1, f"shard-{number % 20}", (1, 5), number, error=error))
    result, written = report(tmp_path, write(tmp_path / "in", spans))
    assert 'cloud.region "eu-west-1"' in result.findings[0].description
    assert "swordfish" not in written


def test_a_credential_that_one_event_gives_away_is_masked_in_another(tmp_path):
    write_trees(tmp_path / "in" / "t.avro", [u(name, 1, call("1", "EXT", "A", 1)) for name in "ab"])
    events = [
        event("a", "1", "KO", ["password=swordfish"]),
        event("b", "1", "KO", ["bad swordfish"]),
    ]
    write_summary(tmp_path / "in" / "e.avro", events)
    written = report(tmp_path, tmp_path / "in")[1]
    assert "bad [secret]" in written and "swordfish" not in written
