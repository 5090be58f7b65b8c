"""Trees and traces are chosen by status, service, time, slowness, a value or a finding."""

import re

import networkx
import pytest
from incidents import call, shop
from spans import write
from trees import event, read_avro, u, write_summary, write_trees

from cormel_import import CormelError, append, draw, export, incident_report, select

# The options, and the numbers of the trees that they take.
OF_TREES = [
    ({"status": "KO"}, range(0, 20, 4)),
    ({"status": "healthy"}, range(1, 40, 4)),
    ({"status": "error"}, range(0, 40, 4)),
    ({"services": ["CACHE"]}, range(0, 40, 5)),
    ({"where": ["officeid=LON"]}, range(0, 40, 2)),
    ({"where": ["ReplyErrorCode=503", "OfficeID=LON"], "services": "CACHE"}, [0, 20]),
    ({"where": ["RespTimeSec=0.7"]}, [7]),
    ({"where": ["ActionCode=R"]}, [3]),
    ({"since": "22:13:30", "until": "2023-11-14T22:13:33Z"}, range(10, 13)),
    ({"slower_than": "650 ms"}, [7, 9]),
    ({"slower_than": "usual"}, [7, 9, 11]),
    ({"slower_than": "usual", "dcx_ids": ["s7", "s9", "s10"]}, [7, 9]),
    ({"finding": 1}, range(0, 40, 4)),
    ({"finding": 1, "status": "failed", "since": "22:13:25"}, [8, 12, 16]),
]
FAILED = [n for n in range(100, 200) if n % 6 in (0, 2)]
OF_TRACES = [
    ({"status": "failed"}, FAILED),
    ({"status": "ok", "since": "22:16:35"}, [195, 196, 197, 199]),
    ({"where": ["service.version=1"], "until": "22:13:30"}, [4, 5]),
    ({"where": ["HTTP.status_code=500"], "services": ["ads"]}, FAILED),
    ({"where": ["name=pick", "failed=true"], "slower_than": "29ms"}, FAILED),
    ({"finding": 1, "trace_ids": ["67", "1"]}, [102]),
]


@pytest.fixture
def trees(tmp_path):
    def tree(n):
        below = [call("1-1", "WEB", "STORE", 0.01, ReplyErrorCode=503 * (n % 4 == 0))]
        below += [call("1-2", "WEB", "CACHE", 0.01)] if n % 5 == 0 else []
        action = {"ASegment": {"ActionCode": "R"}} if n == 3 else {}
        root = call("1", "EXT", "WEB", {7: 0.7, 9: 0.9, 11: 0.6}.get(n, 0.1), *below, **action)
        return u(f"s{n}", 1, root, TimeStamp=1_700_000_000 + n, OfficeID=("LON", "NCE")[n % 2])

    write_trees(tmp_path / "in" / "t.avro", map(tree, range(40)))
    events = [event(f"s{n}", "1") for n in range(0, 20, 4)]
    write_summary(
        tmp_path / "in" / "e.avro", events + [event(f"s{n}", "1", "OK") for n in range(1, 40, 4)]
    )
    incident_report(tmp_path / "in", out=tmp_path / "r.html")
    return tmp_path / "in"


def exported(tmp_path, label, key, **options):
    export(out=tmp_path / "a.graphml", report=tmp_path / "r.html", **options)
    nodes = networkx.read_graphml(tmp_path / "a.graphml").nodes.values()
    return sorted(own[key] for own in nodes if own["nodeType"] == label)


def test_files_and_a_database_give_the_trees_that_are_asked_for(trees, tmp_path, scratch):
    append(trees, db=scratch)
    for options, numbers in OF_TREES:
        wanted = sorted(f"s{n}" for n in numbers)
        select(trees, out=tmp_path / "a.avro", report=tmp_path / "r.html", **options)
        assert sorted(own["DcxId"] for own in read_avro(tmp_path / "a.avro")) == wanted, options
        assert exported(tmp_path, "Usegment", "DcxId", db=scratch, **options) == wanted, options


def test_files_and_a_database_give_the_traces_that_are_asked_for(tmp_path, scratch):
    path = write(tmp_path / "in", list(shop()))
    incident_report(path, out=tmp_path / "r.html")
    append(path, db=scratch)
    for options, numbers in OF_TRACES:
        wanted = [f"{n + 1:032x}" for n in numbers]
        select(path, out=tmp_path / "a.json", report=tmp_path / "r.html", **options)
        found = re.findall('"traceId":"(.*?)"', (tmp_path / "a.json").read_text())
        assert sorted(set(found)) == wanted, options
        assert exported(tmp_path, "Trace", "traceId", db=scratch, **options) == wanted, options
    for name, source in (("files", {"inputs": path}), ("db", {"db": scratch})):
        draw(
            **source,
            finding=1,
            report=tmp_path / "r.html",
            layout="waterfall",
            out=tmp_path / f"{name}.svg",
        )
    assert (tmp_path / "files.svg").read_text() == (tmp_path / "db.svg").read_text()


def test_a_trace_id_is_refused_for_a_database_of_trees(loaded, tmp_path):
    with pytest.raises(CormelError, match="--trace-id is for traces"):
        draw(db=loaded, trace_ids="1", out=tmp_path / "a.svg")


def test_one_tree_too_large_for_a_waterfall_is_not_told_to_sample(tmp_path):
    calls = [call(f"1-{n}", "WEB", "STORE", 0.01) for n in range(1_600)]
    path = write_trees(tmp_path / "a.avro", [u("wide", 1, call("1", "EXT", "WEB", 1, *calls))])
    with pytest.raises(CormelError, match=r"A tree with .* too large.* A PDF"):
        draw(path, layout="waterfall", out=tmp_path / "a.svg")


def test_the_failures_are_drawn_by_one_command_with_events_or_without(trees, tmp_path, cli):
    cli("draw", "in", "--status", "failed", "--out", "a.svg")
    assert "5 in all, 5 failed" in (tmp_path / "a.svg").read_text()
    cli("draw", "in/t.avro", "--status", "failed", "--sample", 7, "--out", "a.svg")
    assert "7 in all, 7 failed" in (tmp_path / "a.svg").read_text()


def test_a_choice_that_cannot_be_made_names_its_option(trees, tmp_path):
    for options, cause in (
        ({"status": "bad"}, "failed, healthy or error"),
        ({"where": ["OfficeID"]}, "FIELD=VALUE"),
        ({"where": ["Office=LON"]}, "No tree has a field 'Office'"),
        ({"services": ["CACHE"], "slower_than": "usual"}, "--slower-than takes none of the 8"),
        ({"dcx_ids": ["s0", "s2"], "status": "healthy"}, "--status healthy takes none"),
        ({"until": "9:00"}, "runs from 2023-11-14 22:13:20"),
        ({"finding": 2, "report": tmp_path / "r.html"}, "has no finding 2"),
        ({"finding": 1, "report": trees / "t.avro"}, "is no page"),
        ({"finding": 1, "report": tmp_path / "none.html"}, "needs the report"),
    ):
        with pytest.raises(CormelError, match=cause):
            select(trees, out=tmp_path / "a.avro", **options)
    assert not (tmp_path / "a.avro").exists()
