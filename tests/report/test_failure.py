"""The report needs no events, and its findings are counted in the whole input."""

from dataclasses import replace

import numpy as np
import pytest
from incidents import call, shop
from spans import span, write
from trees import event, t, u, write_summary, write_trees

from cormel_import import CormelError, incident_report
from cormel_import.report import incident as incident_module
from cormel_import.report.statistics.onset import find_onset

START = 1_700_000_000


@pytest.fixture
def report(tmp_path):
    return lambda path, **options: incident_report(path, out=tmp_path / "r.html", **options)


def traffic(count=300):
    """A tree a second. From the 120th on, the store fails for the office LON, which has a third."""
    for n in range(count):
        office = ("LON", "NCE", "MIA")[n % 3]
        code = 503 * (n >= 120 and office == "LON")
        root = call("1", "EXT", "WEB", 0.2, call("1-1", "WEB", "STORE", 0.1, ReplyErrorCode=code))
        yield u(f"s{n}", 1, root, TimeStamp=START + n, OfficeID=office, Destination="WEB")


def test_errors_alone_say_where_it_starts_since_when_and_for_whom(tmp_path, report):
    result = report(write_trees(tmp_path / "t.avro", traffic()))
    (finding,) = result.findings
    assert (result.failed_by, result.failed, result.healthy, result.events) == (
        "errors",
        60,
        240,
        None,
    )
    assert (finding.service, finding.trees_in_input) == ("STORE", 60)
    assert finding.description.endswith('All 60 have the OfficeID "LON".')
    assert finding.began == "2023-11-14T22:15:20.000Z"
    assert [(whom["trees"], whom["of"]) for whom in finding.whom] == [(60, 100), (60, 300)]


def test_with_only_ko_events_the_other_trees_are_healthy(tmp_path, report):
    write_trees(tmp_path / "in" / "t.avro", traffic())
    write_summary(tmp_path / "in" / "e.avro", [event(f"s{n}", "1") for n in range(120, 180, 3)])
    result = report(tmp_path / "in")
    (finding,) = result.findings
    assert (result.failed, result.healthy, result.without_status) == (20, 280, 0)
    assert (finding.failed_with, finding.others_with, finding.trees_in_input) == (20, 40, 60)
    assert report(tmp_path / "in", failed="errors").failed == 60


def test_a_tree_that_comes_twice_counts_once(tmp_path, report):
    for name in ("a.avro", "b.avro"):
        write_trees(tmp_path / "in" / name, traffic())
    result = report(tmp_path / "in")
    assert (result.trees_read, result.trees, result.findings[0].trees_in_input) == (600, 300, 60)


@pytest.mark.parametrize(
    "time", ["22:15:20", "2023-11-14 22:15:20 UTC", "2023-11-14t23:15:20+01:00"]
)
def test_after_a_time_is_compared_with_before(tmp_path, report, time):
    result = report(write_trees(tmp_path / "t.avro", traffic()), failed=f"After:{time}")
    assert (result.failed, result.healthy, result.unexplained) == (180, 120, 120)
    assert result.findings[0].service == "STORE"


def test_slow_is_against_the_same_kind_unless_a_time_is_given(tmp_path, report):
    def spans():
        for n in range(200):
            name, usual = ("export", 3000) if n % 2 else ("ping", 10)
            store = 2 + n % 3 + 500 * (n % 20 == 0)
            yield span(1, ms=(0, usual + store), trace=n + 1, name=name)
            yield span(2, 1, "store", (1, 1 + store), n + 1, kind="server")

    path = write(tmp_path / "in", list(spans()))
    result = report(path, failed="slow")
    assert [(own.service, own.kind, own.failed_with) for own in result.findings] == [
        ("store", "slow", 10)
    ]
    assert result.failed == 10
    assert "10 failed, median 503 ms" in (tmp_path / "r.html").read_text()
    assert report(path, failed="slow:2 S").failed == 100


def test_attributes_are_features_unless_they_restate_the_error_or_are_credentials(tmp_path, report):
    (finding,) = report(write(tmp_path / "in", list(shop()))).findings
    whom = " ".join(own["description"] for own in finding.whom)
    assert 'tenant "north"' in whom and 'service.version "2" at store' in whom
    page = (tmp_path / "r.html").read_text()
    for hidden in (
        "Bearer",
        "only-an-attribute",
        "error.type",
        "app.outcome",
        "status_code",
        "south",
    ):
        assert hidden not in page


@pytest.mark.parametrize("source", ["trees", "traces"])
def test_a_large_input_is_sampled_by_side_and_counted_whole(tmp_path, report, monkeypatch, source):
    monkeypatch.setattr(incident_module, "MAX_TRACES", 80)
    path = (
        write_trees(tmp_path / "t.avro", traffic())
        if source == "trees"
        else write(tmp_path / "in", list(shop(300)))
    )
    result, failed = report(path), {"trees": 60, "traces": 66}[source]
    assert result.compared == {"failed": 20, "healthy": 60}
    assert (result.failed, result.healthy) == (failed, 300 - failed)
    assert (result.findings[0].failed_with, result.unexplained) == (failed, 0)
    assert "a random sample of 20 failed and 60 healthy" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("broken", "is errors, slow"),
        ("slow:2", "with its unit"),
        ("after:noon", "needs a time"),
        ("after:08:00", "runs from 2023-11-14 22:13:20 to 22:18:19 UTC"),
        ("events", "needs events"),
    ],
)
def test_a_rule_that_cannot_be_used_is_refused(tmp_path, report, rule, cause):
    with pytest.raises(CormelError, match=cause):
        report(write_trees(tmp_path / "t.avro", traffic()), failed=rule)
    assert not (tmp_path / "r.html").exists()


def test_bare_trees_and_one_trace_still_get_a_page(tmp_path, report):
    bare = write_trees(tmp_path / "t.avro", [u("a"), u("b", 1, t("1"))])
    assert "none of these trees failed" in report(bare).conclusion
    with pytest.raises(CormelError, match="has a response time"):
        report(bare, failed="slow")
    one = write(tmp_path / "in", [span(1), replace(span(2, 1, "store"), error="no")])
    assert report(one).failed == 1
    assert "web → store" in (tmp_path / "r.html").read_text()


def test_a_steady_share_has_no_onset_and_an_episode_has_its_own():
    times = np.arange(50_000)
    for seed in range(40):
        steady = np.random.default_rng(seed).random(len(times)) < 0.3 / (1 + seed)
        assert find_onset(times, steady, steady) is None
    early, late = (
        (times >= start) & (times < start + size) for start, size in ((9000, 500), (30_000, 4000))
    )
    assert find_onset(times, early | late, early).time == 9000
    assert find_onset(times, early | late, late).time == 30_000
