"""The report claims only what it searched, names the right peer, and its commands run."""

import html
import re
import subprocess
from dataclasses import replace

import pytest
from incidents import call
from servers import COMMAND
from spans import span, write
from trees import u, write_trees

from cormel_import import append, draw, export, incident_report, query, select
from cormel_import.report import incident as incident_module


@pytest.fixture
def report(tmp_path):
    def run(spans, **options):
        path = write(tmp_path / "in", spans) if isinstance(spans, list) else spans
        return incident_report(path, out=tmp_path / "r.html", **options)

    return run


def faults(services, failed=10, healthy=30):
    """Return traces in which web calls one service. The first few calls to each service fail."""
    spans = []
    for service in range(services):
        for number in range(failed + healthy):
            trace, error = 1 + 1000 * service + number, "no" if number < failed else None
            spans += [span(1, trace=trace), span(2, 1, f"s{service}", trace=trace, error=error)]
    return spans


def test_five_faults_are_all_named(report):
    result = report(faults(5))
    assert sorted(finding.service for finding in result.findings) == [f"s{n}" for n in range(5)]
    assert result.conclusion == "That covers all 50 failed traces."


@pytest.mark.parametrize(
    ("spans", "conclusion"),
    [
        (faults(12), "The search stopped at 10 findings, and did not look at the other 20 of"),
        (faults(1, failed=2), "A finding needs 3 traces, so the 2 failed traces could not be"),
        (
            faults(1, healthy=0),
            "All 10 failed traces have their deepest error on the call from web to s0.",
        ),
        (
            faults(2, healthy=0),
            "10 of the 20 failed traces have their deepest error on the call from web to s1.",
        ),
    ],
    ids=["limit", "too few", "all failed", "all failed in two places"],
)
def test_nothing_stands_out_only_where_it_was_searched(report, spans, conclusion):
    result = report(spans)
    assert conclusion in result.conclusion and "Nothing stands out" not in result.conclusion


def minute(is_recorded, orders_ms=lambda second: 20):
    """Return the spans of web and orders, and those of stock, at ten traces a second."""
    callers, stock = [], []
    for number in range(600):
        at, trace, second = 100 * number, number + 1, number / 10
        end = at + orders_ms(second) + number % 7
        callers += [
            span(1, ms=(at, end + 5), trace=trace),
            span(2, 1, "orders", (at + 2, end), trace),
        ]
        if is_recorded(second):
            stock.append(span(3, 2, "stock", (at + 4, end - 2), trace))
    return callers, stock


@pytest.mark.parametrize(
    ("is_recorded", "is_one_file", "period"),
    [
        (lambda second: second < 55, False, "after 2023-11-14 22:14:15 UTC"),
        (lambda second: second < 55, True, "after 2023-11-14 22:14:15 UTC"),
        (lambda second: second < 32, False, "after 2023-11-14 22:13:52 UTC"),
        (lambda second: second >= 20, False, "before 2023-11-14 22:13:40 UTC"),
        (lambda second: not 40 <= second < 50, False, "from 2023-11-14 22:14:00 to 22:14:10 UTC"),
    ],
    ids=["ends early", "in one file", "ends very early", "starts late", "lacks a part"],
)
@pytest.mark.parametrize("most_trees", [600, 300])
def test_a_record_that_is_cut_is_a_note_and_no_finding(
    tmp_path, report, monkeypatch, is_recorded, is_one_file, period, most_trees
):
    monkeypatch.setattr(incident_module, "MAX_TRACES", most_trees)
    callers, stock = minute(is_recorded)
    for number, spans in enumerate([callers + stock] if is_one_file else [callers, stock]):
        write(tmp_path / "files" / str(number), spans)
    result = report(tmp_path / "files", failed="after:22:13:50")
    assert (result.findings, result.failed) == ([], 300)
    assert [f"stock has no span {period}" in warning for warning in result.warnings] == [True]
    assert f"stock has no span {period}" in (tmp_path / "r.html").read_text()


def test_a_service_that_hangs_is_no_cut_record(tmp_path, report):
    callers, stock = minute(lambda s: s < 55, orders_ms=lambda s: 20 if s < 55 else 2000)
    paths = (write(tmp_path / "a", callers), write(tmp_path / "b", stock))
    result = report(paths, failed="after:22:13:50")
    assert [(finding.service, finding.failed_with) for finding in result.findings] == [
        ("orders", 50)
    ]
    assert result.warnings == [
        "stock has no span after 2023-11-14 22:14:15 UTC, though other services do."
    ]


def test_a_fault_is_still_found_beside_a_cut_record(tmp_path, report):
    callers, stock = minute(lambda s: s < 55, orders_ms=lambda s: 20 if s < 30 else 80)
    paths = (write(tmp_path / "a", callers), write(tmp_path / "b", stock))
    (finding,) = report(paths, failed="after:22:13:50").findings
    assert (finding.service, finding.kind, finding.failed_with) == ("stock", "slow", 250)


@pytest.mark.parametrize("service", ["web", "orders"])
@pytest.mark.parametrize("recorded", [range(200, 600), range(550)], ids=["late", "early"])
def test_a_cut_record_of_the_root_or_of_a_middle_service_is_no_finding(
    tmp_path, report, service, recorded
):
    callers, stock = minute(lambda _: True)
    cut = [s for s in callers if s.service == service and int(s.trace, 16) - 1 in recorded]
    others = [s for s in callers + stock if s.service != service]
    paths = (write(tmp_path / "a", cut), write(tmp_path / "b", others))
    result = report(paths, failed="after:22:13:50")
    assert result.findings == []
    assert [warning.split()[0] for warning in result.warnings] == [service]


@pytest.mark.parametrize(("fails_from", "blamed"), [(30, "stock"), (55, "orders")])
def test_a_caller_is_blamed_for_errors_only_if_they_begin_with_the_cut(
    tmp_path, report, fails_from, blamed
):
    def with_errors(spans):
        numbers = (int(s.trace, 16) - 1 for s in spans)
        failing = (number >= 10 * fails_from and number % 2 for number in numbers)
        return [replace(s, error="no") if f else s for s, f in zip(spans, failing, strict=True)]

    callers, stock = map(with_errors, minute(lambda second: second < 55))
    result = report((write(tmp_path / "a", callers), write(tmp_path / "b", stock)))
    assert [finding.service for finding in result.findings] == [blamed]
    assert "Nothing stands out" not in result.conclusion


def unanswered(peer, outcome):
    spans = []
    for trace in range(1, 81):
        client = span(2, 1, trace=trace, kind="client", attributes=peer)
        failed = replace(client, attributes=peer | outcome, error="")
        spans += [span(1, trace=trace), failed if trace <= 20 else client]
    return spans


@pytest.mark.parametrize(
    ("peer", "service"),
    [
        ({"service.peer.name": "stock", "server.address": "proxy"}, "stock"),
        ({"rpc.method": "shop.Stock/Reserve"}, "shop.Stock"),
        ({"rpc.method": "/shop.Stock/Reserve"}, "shop.Stock"),
        ({"rpc.method": "Reserve", "server.address": "stock"}, "stock"),
    ],
)
def test_an_unanswered_call_names_its_peer_in_files_and_in_cypher(
    tmp_path, report, scratch, peer, service
):
    (finding,) = report(unanswered(peer, {})).findings
    assert (finding.service, finding.failed_with, finding.others_with) == (service, 20, 0)
    append(tmp_path / "in", db=scratch)
    assert [row["failed"] for row in query(finding.cypher, db=scratch).rows] == [True] * 20
    assert select(tmp_path / "in", services=service, out=tmp_path / "s.jsonl").traces == 80
    assert export(db=scratch, services=service, out=tmp_path / "s.graphml").trees == 80


@pytest.mark.parametrize(
    ("outcome", "shown"),
    [
        ({"error.type": "ConnectTimeout"}, "ConnectTimeout"),
        ({"rpc.response.status_code": "UNAVAILABLE"}, "RPC status UNAVAILABLE"),
        ({"error.type": "503", "http.response.status_code": 503}, "HTTP 503"),
        ({"error.type": "_OTHER", "exception.message": "refused"}, "refused"),
    ],
)
def test_an_error_without_a_message_is_shown_by_its_attributes(tmp_path, report, outcome, shown):
    report(unanswered({"peer.service": "stock"}, outcome))
    assert f'<b class="value">{shown}</b>' in (tmp_path / "r.html").read_text()


def run_the_pages_draw(page, folder):
    command = html.unescape(re.search("<pre>cormel-import (draw .*)</pre>", page.read_text())[1])
    script = f'"$@" {command} --json'
    done = subprocess.run(
        ["sh", "-c", script, "sh", *COMMAND], cwd=folder, capture_output=True, text=True
    )
    assert '"trees": 5' in done.stdout, done.stderr
    return command


@pytest.mark.parametrize("files", [4, 20])
def test_the_pages_command_runs_with_many_files_and_full_paths(tmp_path, cli, files):
    spans = faults(1)
    paths = [write(tmp_path / "my spans" / f"a{n}.pb", spans[n::files]) for n in range(files)]
    (tmp_path / "pages").mkdir()
    cli("report", *paths, "--out", page := tmp_path / "pages" / "r.html")
    assert ("*" in run_the_pages_draw(page, tmp_path)) == (files == 20)
    assert str(tmp_path) not in page.read_text()


def test_a_path_outside_the_working_folder_is_cut_and_the_page_says_so(
    tmp_path, report, monkeypatch
):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    report(write(tmp_path / "private" / "in", faults(1)))
    page = (tmp_path / "r.html").read_text()
    assert "draw in --report ../r.html" in page and "cut to their last name" in page
    assert "private" not in page


def test_a_file_that_is_still_being_written_gets_a_report_and_a_picture(tmp_path, cli):
    path = write(tmp_path / "in.jsonl", faults(1), "lines")
    path.write_bytes(path.read_bytes() + b'{"resourceSp')
    printed = cli("report", "in.jsonl", "--skip-damaged", status=3).stdout
    assert "10 failed, 30 healthy" in printed and "in.jsonl is cut short, at line 17" in printed
    assert "in.jsonl is cut short" in (tmp_path / "report.html").read_text()
    run_the_pages_draw(tmp_path / "report.html", tmp_path)


def test_a_report_on_trees_can_skip_a_damaged_file(tmp_path, report):
    for name in "ab":
        trees = [u(f"{name}{n}", 1, call("1", "EXT", "A", 1)) for n in range(10)]
        path = write_trees(tmp_path / "trees" / f"{name}.avro", trees)
    path.write_bytes(path.read_bytes()[:-30])
    result = report(tmp_path / "trees", skip_damaged=True)
    assert (result.healthy, [file["name"] for file in result.damaged]) == (10, ["b.avro"])
    drawing = draw(tmp_path / "trees", out=tmp_path / "p.svg", skip_damaged=True)
    assert (drawing.trees, drawing.damaged) == (10, result.damaged)


def test_simultaneous_traces_show_no_gap_in_a_service_that_few_of_them_call(tmp_path):
    spans = [span(1, trace=number) for number in range(1, 81)]
    spans += [span(2, 1, f"shard-{n % 20}", (1, 5), n) for n in range(1, 81)]
    result = incident_report(write(tmp_path / "in", spans), out=tmp_path / "r.html")
    assert result.warnings == []


def test_no_time_is_given_for_healthy_traces_if_there_are_none(tmp_path):
    spans = [span(1, trace=number, error="x") for number in range(1, 6)]
    incident_report(write(tmp_path / "in", spans), out=tmp_path / "r.html")
    assert "Healthy: -" in (tmp_path / "r.html").read_text()


def test_a_service_whose_callers_fail_without_it_is_not_said_to_have_a_cut_record(tmp_path):
    web, stock = [], []
    for number in range(1, 201):
        start = 100 * number
        is_down = number > 150
        web.append(span(1, None, "web", (start, start + 9), number, error="x" if is_down else None))
        stock += [] if is_down else [span(2, 1, "stock", (start + 1, start + 5), number)]
    write(tmp_path / "in" / "web", web)
    write(tmp_path / "in" / "stock", stock)
    (warning,) = incident_report(tmp_path / "in", out=tmp_path / "r.html").warnings
    assert warning.startswith("stock has no span after")
    assert warning.endswith("so it may have been down.")
