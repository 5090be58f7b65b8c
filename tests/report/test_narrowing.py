"""A report can keep to a period or a service, and can take the user's own rule for failure."""

import html
import re
import shlex

import pytest
from incidents import call, shop
from spans import span, write
from trees import event, u, write_summary, write_trees

from cormel_import import CormelError, append, draw, incident_report, query

START = 1_700_000_000


@pytest.fixture
def report(tmp_path):
    return lambda *paths, **options: incident_report(*paths, out=tmp_path / "r.html", **options)


def bookings(folder):
    """A tree a second. PAY times out in every fourth, and STORE is sold out in the one after."""
    trees = []
    events = []
    for n in range(120):
        service = ("PAY", "STORE", "ADS", "MAPS")[n % 4]
        root = call("1", "EXT", "WEB", 0.2, call("1-1", "WEB", service, 0.1))
        trees.append(u(f"s{n}", 1, root, TimeStamp=START + n, OfficeID=f"{n % 4}00"))
        errors = (["1 - Time limit 'exceeded'"], ["2 - Sold out"], [], [])[n % 4]
        events.append(event(f"s{n}", "1", "KO" if errors else "OK", errors))
    write_trees(folder / "t.avro", trees)
    write_summary(folder / "e.avro", events)
    return folder


def test_the_counts_the_header_and_the_commands_are_about_the_narrowed_traces(tmp_path, cli):
    write(tmp_path / "shop", list(shop()))
    narrowing = ("--since", "22:14:20", "--until", "22:15:50", "--service", "store")
    printed = cli("report", "shop", "--failed", "errors", *narrowing).stdout
    assert "Traces: 16 failed, 74 healthy" in printed
    assert "16 of 90 traces" in printed
    page = html.unescape((tmp_path / "report.html").read_text())
    assert "start before 2023-11-14 22:15:50 UTC and reach store" in page
    command = re.search("<pre>cormel-import (draw .*?)</pre>", page)[1]
    arguments = shlex.split(command.replace("--sample 5", "--json"))
    assert '"trees": 16' in cli(*arguments).stdout


def test_narrowed_trees_are_shown_with_their_own_events_only(tmp_path, report):
    result = report(bookings(tmp_path / "in"), services=["PAY"], until="22:14:20")
    assert (result.failed, result.healthy, result.trees_read) == (15, 0, 120)
    page = (tmp_path / "r.html").read_text()
    assert "Time limit" in page
    assert "Sold out" not in page


def test_trees_are_chosen_alike_in_files_and_in_a_database(tmp_path, report, scratch):
    folder = bookings(tmp_path / "in")
    append(folder, db=scratch)
    for source in ({"inputs": folder}, {"db": scratch}):
        result = report(**source, failed="event:LIMIT 'exceeded", since="22:14:20")
        assert (result.failed, result.healthy, result.without_status) == (15, 30, 15)
        assert result.findings[0].trees_in_input == 15
        assert len(query(result.findings[0].cypher, db=scratch).rows) == 15
        assert draw(**source, event_message="sold out", out=tmp_path / "a.svg").trees == 30

        result = report(**source, failed="where:officeid < 50")
        assert (result.failed_by, result.failed, result.healthy) == ("where", 30, 90)
        assert result.findings[0].trees_in_input == 30
        assert "OfficeID" not in repr(result.findings)


VALUES = [200, 500, "503", "60", 499.5, "n/a", True, 'It\'s \\u0041 "b"', [1, 700]]
COMPARISONS = {
    "code >= 500": 3,
    "code<60": 1,
    "CODE == 503.0": 1,
    "code = '503.0'": 0,
    "code != 200": 8,
    "code = TRUE": 1,
    'code > "m"': 1,
    "code contains 50": 2,
    "code contains it's \\u0041 \"B": 1,
}


def test_spans_are_compared_alike_in_files_and_in_a_database(tmp_path, report, scratch):
    spans = [
        span(1, trace=n + 1, ms=(1000 * n, 1000 * n + 5), attributes={"code": value})
        for n, value in enumerate(VALUES)
    ]
    path = write(tmp_path / "in", [*spans, span(1, trace=99)])
    append(path, db=scratch)
    for source in ({"inputs": path}, {"db": scratch}):
        failed = {text: report(**source, failed=f"where:{text}").failed for text in COMPARISONS}
        assert failed == COMPARISONS
        assert report(**source, failed="where:code >= 500", since="22:13:22").failed == 2
        with pytest.raises(CormelError, match="No trace has a field 'coed'"):
            report(**source, failed="where:coed = 1")


def test_a_findings_query_keeps_to_the_narrowed_traces(tmp_path, report, scratch):
    append(write(tmp_path / "in", list(shop(130))), db=scratch)
    narrowing = {"services": ["ads"], "since": "22:14:20", "until": "22:15:20"}
    (finding,) = report(db=scratch, failed="where:http.status_code = 500", **narrowing).findings
    assert len(query(finding.cypher, db=scratch).rows) == finding.trees_in_input == 6


def test_the_field_of_the_rule_is_no_finding_and_its_secret_is_masked(tmp_path, report):
    def spans():
        for n in range(80):
            user = {"user": "ada@example.com" if n % 4 == 0 else "guest"}
            pod = {"k8s.pod.name": f"web-{n % 2}"}
            yield span(1, trace=n + 1, attributes=user, resource=pod)

    result = report(write(tmp_path / "in", list(spans())), failed="where:user = ada@example.com")
    assert 'k8s.pod.name "web-0"' in result.findings[0].description
    assert "the user" not in repr(result.findings)
    assert "ada@example.com" not in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"failed": "where:OfficeID"}, "needs a field, an operator and a value"),
        ({"failed": "where:OfficeID => 5"}, "needs a field, an operator and a value"),
        ({"failed": "where:OfficeID = 'a"}, "needs a field, an operator and a value"),
        ({"failed": "where:OfficeID > 2s"}, "needs a number after >"),
        ({"failed": "where:a = 1 and b = 2"}, "takes one comparison"),
        ({"failed": "where:a = 'x' or b = 'y'"}, "takes one comparison"),
        ({"failed": "event:no such text"}, "No tree has an event whose message contains"),
        ({"services": ["MAIL"]}, "--service MAIL takes none"),
        ({"since": "23:00"}, "--since, in an input that runs from 2023-11-14 22:13:20"),
    ],
)
def test_a_mistaken_option_is_explained(options, message, tmp_path, report):
    with pytest.raises(CormelError, match=message):
        report(bookings(tmp_path / "in"), **options)
