"""With no option, the report says what changed, or that nothing did."""

from dataclasses import replace

import pytest
from incidents import call
from logs import line
from on_call import ONSET, ONSET_MS, Shop
from spans import MS, T0, span, write
from trees import u, write_trees

from cormel_import import append, incident_report, query, select
from cormel_import.report import incident as incident_module
from cormel_import.report.features import extract_features
from cormel_import.report.features.model import ServiceCalls
from cormel_import.report.features.structure import specific_error_features
from cormel_import.sources.detect import detect_files
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import RETRIED, TRACE_NAME
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import SummaryRequest, predicate_column


@pytest.fixture
def report(tmp_path):
    def run(shop, **options):
        return incident_report(shop.write(tmp_path / "in"), out=tmp_path / "r.html", **options)

    return run


def changes(result):
    return [finding for finding in result.findings if not finding.background]


@pytest.mark.parametrize(
    ("faults", "service", "phrases"),
    [
        (["outage"], "stock", ["on pod stock-2 fail", '"No space left on device: /data/']),
        (["slow", "release"], "orders", ["GET /orders at gateway takes", 'service.version "1.1"']),
        (["n+1"], "orders", ["runs SELECT ... FROM items 40 times a request, up from once"]),
        (["retries"], "stock", ['"busy"', "gateway retries", "a retry succeeds"]),
        (["slow peer"], "api.cards.example", ["call from orders to api.cards.example"]),
        (["refusing peer"], "api.cards.example", ["100% of calls", '"Connection refused"']),
        (["timeout"], "stock", ["stock (GET /stock) spends", '"Read timed out"']),
        (["queue"], "worker", ["worker (process) wait 1.", "s in the queue"]),
        (["queue", "linked"], "worker", ["worker (process) wait 1.", "s in the queue"]),
        (["pool"], "orders", ["before its first call", "busy with GET /report"]),
        (["caught"], "orders", ["catches an exception", "KeyError: 'discount'"]),
        (["logged"], "orders", ["logs a new WARN line", "No discount for order", "[e-mail 1]"]),
        (["skipped"], "orders", ['"Fraud check passed', "is missing from orders (POST /checkout)"]),
    ],
)
def test_a_fault_is_the_one_change_and_its_cause_is_named(report, faults, service, phrases):
    result = report(Shop(*faults))
    (finding,) = changes(result)
    assert (result.findings[0], result.summary, result.changes) == (finding, None, 1)
    assert finding.service == service
    assert [phrase for phrase in phrases if phrase not in finding.description] == []
    assert finding.began.startswith(ONSET) and finding.ended is None
    assert finding.description.startswith(finding.headline) and "Since 22:13:4" in finding.headline


@pytest.mark.parametrize("faults", [(), ("speed-up",), ("mix",), ("release",)], ids=str)
def test_steady_errors_are_background_and_nothing_has_changed(report, faults):
    for seed in range(3):
        result = report(Shop(*faults, seed=seed))
        assert result.summary.startswith("Nothing changed")
        assert [(finding.background, finding.began) for finding in result.findings] == [
            (True, None)
        ]


def test_steady_errors_of_the_same_service_stay_background_beside_its_outage(report):
    outage, steady, *_ = report(Shop("outage")).findings
    assert "404" not in outage.description
    assert steady.background and '"HTTP 404"' in steady.description


def test_a_storm_of_retries_that_reaches_every_pod_names_none(report):
    assert "stock-" not in report(Shop("retries")).findings[0].description


def test_a_storm_that_only_callers_record_is_not_blamed_on_their_pauses(report):
    shop = Shop("retries")
    shop.spans = [
        replace(each, error=None) if each.error == "busy" else each for each in shop.spans
    ]
    (finding,) = changes(report(shop))
    assert finding.service == "stock" and "gateway retries" in finding.description


def test_a_timeout_leaves_the_steady_errors_to_the_background(report):
    result = report(Shop("timeout"))
    change, *background = result.findings
    assert change.newly_covered == change.failed_with < result.failed
    assert "404" not in change.description and "404" in background[0].description


def test_a_service_after_a_failed_call_is_not_said_to_be_down(tmp_path):
    shop = Shop("refusing peer")
    failed = {each.trace for each in shop.spans if each.error == "Connection refused"}
    write(tmp_path / "in" / "a", [each for each in shop.spans if each.service != "worker"])
    worker = [each for each in shop.spans if each.service == "worker" and each.trace not in failed]
    write(tmp_path / "in" / "b", worker)
    assert incident_report(tmp_path / "in", out=tmp_path / "r.html").warnings == []


def test_a_pod_is_not_blamed_because_only_its_logs_are_there(report):
    shop = Shop("logged")
    on_second_pod = {each.trace for each in shop.spans if int(each.trace, 16) % 2}
    shop.spans = [
        replace(each, resource={"k8s.pod.name": "other"}) if each.trace in on_second_pod else each
        for each in shop.spans
    ]
    shop.lines = [each for each in shop.lines if each.trace not in on_second_pod]
    (finding,) = changes(report(shop))
    assert "k8s.pod.name" not in finding.description


def test_a_lag_that_grows_began_when_it_left_its_baseline(tmp_path):
    spans = requests(lambda second: 20 if second < 10 else 200 + 40 * second)
    (finding,) = incident_report(write(tmp_path / "in", spans), out=tmp_path / "r.html").findings
    assert "2023-11-14T22:13:29" < finding.began <= "2023-11-14T22:13:30.000Z"
    assert "up from 22 ms" in finding.headline


def test_what_is_older_than_the_input_is_not_passed_over(report):
    shop = Shop("refusing peer")
    shop.spans = [each for each in shop.spans if each.start >= T0 + (ONSET_MS + 500) * MS]
    result = report(shop)
    assert f"But {result.failed} of" in result.summary and result.findings[0].background
    shop = Shop("caught")
    shop.spans = [each for each in shop.spans if each.start >= T0 + (ONSET_MS + 500) * MS]
    assert "orders (POST /checkout) catches KeyError in 100%" in report(shop).conclusion


def test_two_faults_are_two_changes_and_the_worse_comes_first(report):
    result = report(Shop("caught", "slow", "outage"))
    assert [(finding.service, finding.kind) for finding in changes(result)] == [
        ("orders", "slow"),
        ("stock", "error"),
        ("orders", "span event"),
    ]


def test_the_first_line_printed_is_the_change_or_says_that_there_is_none(tmp_path, cli):
    Shop("slow").write(tmp_path / "slow")
    printed = cli("report", "slow").stdout
    assert printed.startswith("1. Since 22:13:40 UTC, GET /orders at gateway takes")
    assert printed.index("Background") < printed.index("\n2. ")
    Shop().write(tmp_path / "healthy")
    assert cli("report", "healthy").stdout.startswith("Nothing changed")


def test_a_rule_keeps_its_meaning_and_only_the_default_forgives_a_retry(report):
    shop = Shop()
    with_error = {each.trace for each in shop.spans if each.error is not None}
    statuses = ((each.trace, each.attributes.get("http.status_code")) for each in shop.spans)
    lasting = {trace for trace, status in statuses if status in (404, 500)}
    by_errors = report(shop, failed="errors")
    assert (by_errors.failed, by_errors.summary, by_errors.changes) == (len(with_error), None, None)
    assert not any(finding.background for finding in by_errors.findings)
    assert report(shop).failed == len(lasting) < len(with_error)


def test_a_speed_up_is_no_finding_under_a_rule_either(report):
    assert report(Shop("speed-up"), failed="after:22:13:40").findings == []


@pytest.mark.parametrize("lost", [range(20_000, 50_000), range(20_000, 30_000)], ids=str)
def test_lost_logs_are_no_skipped_branch(report, lost):
    shop = Shop()
    shop.lines = [each for each in shop.lines if (each.time - T0) // MS not in lost]
    assert changes(report(shop)) == []


def test_lines_outside_any_trace_show_that_the_logs_go_on(report):
    shop = Shop("skipped")
    shop.lines = [each for each in shop.lines if each.body.startswith("Fraud")]
    assert changes(report(shop)) == []
    shop.lines += [line(None, "alive", None, ms, service="orders") for ms in range(0, 41_000, 900)]
    assert [finding.kind for finding in changes(report(shop))] == ["missing log line"]


def test_a_release_that_shifts_line_numbers_skips_no_branch(report):
    def with_place(each):
        number = ord(each.body[0]) + 100 * (each.time >= T0 + ONSET_MS * MS)
        return replace(each, attributes={"code.file.path": "shop.py", "code.line.number": number})

    for faults, kinds in ((["release"], []), (["release", "skipped"], ["missing log line"])):
        shop = Shop(*faults)
        shop.lines = list(map(with_place, shop.lines))
        assert [finding.kind for finding in changes(report(shop))] == kinds


def test_a_line_that_names_only_its_trace_can_be_a_change(report):
    shop = Shop("logged")
    shop.lines = [replace(each, span="") for each in shop.lines]
    (finding,) = changes(report(shop))
    assert (finding.service, finding.kind) == ("web", "log line")


@pytest.mark.parametrize("service", ["stock", "orders", "gateway"])
def test_a_cut_capture_is_no_change(report, service):
    shop = Shop()
    end = T0 + 35_000 * MS
    shop.spans = [each for each in shop.spans if each.service != service or each.start < end]
    assert changes(report(shop)) == []


def requests(milliseconds_at, count=600):
    """Return a request every 100 ms, whose duration depends on its second."""
    durations = (milliseconds_at(number / 10) + number % 5 for number in range(count))
    return [span(1, ms=(100 * n, 100 * n + ms), trace=n + 1) for n, ms in enumerate(durations)]


@pytest.mark.parametrize(
    "milliseconds_at",
    [
        lambda second: 900 if second < 8 else 20,
        lambda second: 900 if 30 <= second < 32 else 20,
        lambda second: 24 if second >= 30 else 20,
    ],
    ids=["warm-up", "hiccup", "drift"],
)
def test_a_slow_start_a_hiccup_and_a_drift_are_no_change(tmp_path, milliseconds_at):
    path = write(tmp_path / "in", requests(milliseconds_at))
    assert incident_report(path, out=tmp_path / "r.html").findings == []


@pytest.mark.parametrize("most_traces", [600, 200])
def test_an_episode_has_its_end_and_a_sample_has_the_whole_inputs_times(
    tmp_path, monkeypatch, most_traces
):
    monkeypatch.setattr(incident_module, "MAX_TRACES", most_traces)
    path = write(tmp_path / "in", requests(lambda second: 200 if 21.3 <= second < 40 else 20))
    (finding,) = incident_report(path, out=tmp_path / "r.html").findings
    assert finding.headline.startswith("From 22:13:41 to 22:13:59 UTC, work at web takes 200 ms")
    assert (finding.began, finding.ended) == (
        "2023-11-14T22:13:41.300Z",
        "2023-11-14T22:13:59.900Z",
    )
    assert (finding.failed_with, finding.failed, finding.others_with) == (187, 187, 0)


def test_errors_that_are_spread_over_many_services_are_not_said_to_be_unchanged(tmp_path):
    spans = requests(lambda _: 20)
    for number, root in enumerate(list(spans)):
        error = "no" if number >= 300 and number % 4 == 0 else None
        times = (100 * number + 1, 100 * number + 2)
        spans.append(span(2, 1, f"s{number % 41}", times, int(root.trace, 16), error=error))
    result = incident_report(write(tmp_path / "in", spans), out=tmp_path / "r.html")
    assert result.summary.startswith(
        "Since 22:13:50 UTC, 25% of traces fail with errors, up from none"
    )


def test_a_delay_that_is_one_of_many_says_so(tmp_path):
    spans = requests(lambda second: 400 if second >= 30 else 40)
    for number in range(600):
        step = 100 if number >= 300 else 10
        for child in range(4):
            times = (100 * number + child * step, 100 * number + (child + 1) * step)
            spans.append(span(2 + child, 1, f"s{child}", times, number + 1))
    (finding,) = incident_report(write(tmp_path / "in", spans), out=tmp_path / "r.html").findings
    assert "That is only 25% of the added time" in finding.description


def test_a_call_that_trees_begin_to_repeat_is_a_change_that_its_cypher_finds(tmp_path, scratch):
    def tree(number):
        repeats = range(6 if number >= 30 else 1)
        lookups = (call(f"1-{n}", "WEB", "STORE", 0.1) for n in repeats)
        root = call("1", "EXT", "WEB", 0.2 * len(repeats), *lookups)
        return u(f"s{number}", 1, root, TimeStamp=1_700_000_000 + number, Destination="WEB")

    path = write_trees(tmp_path / "t.avro", map(tree, range(70)))
    (finding,) = incident_report(path, out=tmp_path / "r.html").findings
    assert (finding.service, finding.kind, finding.trees_in_input) == ("WEB", "call count", 40)
    append(path, db=scratch)
    rows = query(finding.cypher, db=scratch).rows
    assert len(rows) == 40 and all(row["cause"] for row in rows)


def test_too_few_traces_are_not_said_to_be_unchanged(tmp_path):
    path = write(tmp_path / "in", requests(lambda _: 20, count=12))
    assert "cannot be told" in incident_report(path, out=tmp_path / "r.html").summary


def test_a_peer_that_only_a_url_names_can_be_selected(tmp_path):
    shop = Shop(requests=60)
    charged = sum(each.name == "POST" for each in shop.spans)
    folder = shop.write(tmp_path / "in")
    assert select(folder, services="api.cards.example", out=tmp_path / "s.jsonl").traces == charged


NEW_KINDS = {"route", "error", "call count", "span event", "log line", "missing log line"}


def measure_of(feature):
    return feature.condition.timing and feature.condition.timing.measure


def test_new_signals_select_the_same_traces_in_memory_in_files_and_in_cypher(tmp_path, scratch):
    shop = Shop("n+1", "retries", "pool", "caught", "skipped", "queue", "linked", requests=90)
    shop.lines += [line(None, "No span", trace) for trace in range(1, 9)]
    local = {"server.address": "localhost", "server.port": 81}
    for trace in range(1, 13):
        peer = (local, {"http.url": "http://[::1]:82/x"}, {"url.full": "http://a.b?c"})[trace % 3]
        shop.spans.append(span(90, 1, "gateway", trace=trace, kind="client", attributes=peer))
    folder = shop.write(tmp_path / "in")
    with detect_files(InputSettings(folder)).open_store() as store:
        source = store.read_for_report(store.summaries(SummaryRequest()), FailureRule(ERRORS))
        table = source.calls
        errors = specific_error_features(ServiceCalls.from_table(table))
        features = [*extract_features(table), *errors]
        # One feature stands for all with the same service and the same parts in their conditions.
        conditions = {
            (each.service, each.kind, str(list(each.condition.call)), measure_of(each)): replace(
                each.condition, peers=table.peers
            )
            for each in features
            if each.kind in NEW_KINDS or measure_of(each) in (":wait", ":queue")
        }
        conditions = [*conditions.values(), Condition(call={RETRIED: False})]
        summaries = store.summaries(SummaryRequest(conditions))
    assert {each.kind for each in features} >= NEW_KINDS
    assert {"localhost:81", "[::1]:82", "a.b"} <= {each.service for each in features}
    append(folder, db=scratch)
    for number, condition in enumerate(conditions):
        expected = sorted(table.roots.filter(matching_traces(table, condition))[TRACE_NAME])
        assert sorted(summaries.filter(predicate_column(number))[TRACE_NAME]) == expected, condition
        rows = query(source.cypher(condition), db=scratch).rows
        assert sorted(row["traceId"] for row in rows) == expected, condition
        assert expected and all(row["cause"] for row in rows), condition
