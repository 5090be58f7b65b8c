"""Each command, with traces for its input."""

import json
import re
from dataclasses import replace

import networkx
import pytest
from google.protobuf.json_format import Parse
from incidents import outage
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from spans import random_spans, span, write
from trace_graphs import csv_lines, database_lines, reference

import cormel_import
from cormel_import import CormelError
from cormel_import.report.features import extract_features
from cormel_import.sources.detect import detect_files
from cormel_import.sources.spans import synthetic
from cormel_import.sources.spans.calls.table import peer_fields
from cormel_import.sources.spans.database import appender as appending
from cormel_import.sources.spans.database.cypher import finding_query
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.calls import TRACE_NAME
from cormel_import.tracing.store import Detail
from cormel_import.tracing.summaries import SummaryRequest, predicate_column


def test_a_load_gives_the_references_graph_with_its_indexes(tmp_path, db):
    names = [" padded ", ":ID", "x:LABEL", "x[]", "new\nline", 'q"{a:b}', "a,b", "back\\u0060"]
    spans = [*random_spans(3, traces=60), span(1, attributes=dict.fromkeys(names, "x"))]
    cormel_import.load(write(tmp_path / "in", spans, "framed zstd"), db=db)
    assert database_lines(db) == reference(spans)
    cypher = (
        "SHOW RANGE INDEXES YIELD labelsOrTypes, properties RETURN labelsOrTypes + properties AS on"
    )
    indexes = {" ".join(row["on"]) for row in cormel_import.query(cypher, db=db).rows}
    wanted = {
        f"{a} {b}" for a in ("Trace", "Span") for b in ("traceId", "service", "failed", "start")
    }
    assert wanted | {"Span spanId", "Span traceId spanId"} <= indexes
    assert not any("SpanEvent" in own for own in indexes)
    assert cormel_import.append(tmp_path / "in", db=db).nodes["Span"] == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_traces_appended_in_parts_give_the_graph_of_one_load(tmp_path, scratch, seed):
    # Which twin gets the suffix depends on which came first.
    spans = sorted(random_spans(seed, traces=40), key=lambda own: own.service == "twin")
    third, stored = len(spans) // 3, 0
    for part in (spans[:third], spans[third - 5 : 2 * third], spans[2 * third :], spans):
        result = cormel_import.append(write(tmp_path / "in", part), db=scratch, batch_size=7)
        stored += result.nodes["Span"]
    assert database_lines(scratch) == reference(spans)
    assert result.already_there == result.spans == stored


def test_an_append_that_is_cut_short_can_be_repeated(tmp_path, scratch, monkeypatch):
    path, done = write(tmp_path / "in", spans := random_spans(4)), []

    def interrupt_the_third(*arguments, count=appending._update_call_counts):
        count(*arguments)
        done.append(1)
        if len(done) == 3:
            raise CormelError("The server went away.")

    monkeypatch.setattr(appending, "_update_call_counts", interrupt_the_third)
    with pytest.raises(CormelError, match="Run again"):
        cormel_import.append(path, db=scratch, batch_size=2)
    assert cormel_import.append(path, db=scratch).already_there > 0
    assert database_lines(scratch) == reference(spans)


@pytest.mark.parametrize("out", ["a.json", "a.jsonl", "a.binpb", "folder"])
def test_select_writes_otlp_with_the_same_graph(tmp_path, out):
    spans = random_spans(6)
    cormel_import.select(write(tmp_path / "in", spans), out=tmp_path / out)
    assert csv_lines(tmp_path, tmp_path / out) == reference(spans)


def test_select_takes_whole_traces_by_id_or_at_random(tmp_path):
    spans = random_spans(1, plain=True)
    path, out = write(tmp_path / "in", spans, "Jaeger"), tmp_path / "a.json"
    result = cormel_import.select(
        path, out=out, trace_ids=[spans[0].trace.lstrip("0").upper(), "f"]
    )
    assert result.notices == [f"No trace has the id {'f':0>32}."]
    assert csv_lines(tmp_path, out) == reference([s for s in spans if s.trace == spans[0].trace])
    assert Parse(out.read_text(), TracesData()).resource_spans
    samples = []
    for seed in (1, 1, 2):
        assert cormel_import.select(path, out=out, sample=4, seed=seed).traces == 4
        samples.append(set(re.findall('"traceId":"(.*?)"', out.read_text())))
    assert samples[0] == samples[1] != samples[2] and len(samples[2]) == 4


def test_inspect_counts_shows_and_lists_attributes(tmp_path, cli):
    write(tmp_path / "in" / "a", [span(1, attributes={"code": 200})])
    write(tmp_path / "in" / "b", [span(2, 1, "db", error="no", attributes={"code": "x"})], "Zipkin")
    found = json.loads(cli("inspect", "in", "--json").stdout)
    assert [(f["form"], f["spans"]) for f in found["files"]] == [
        ("OTLP protobuf", 1),
        ("Zipkin", 1),
    ]
    assert (found["traces"], found["failed"], found["services"]) == (1, 1, ["db", "web"])
    assert json.loads(cli("inspect", "in", "--schema").stdout)["Span"] == {
        "code": ["long", "string"]
    }
    assert cli("inspect", "in", "--show").stdout.splitlines()[1:] == [
        "  web: work 0000000000000001 10.000 ms code=200",
        '    db: work 0000000000000002 10.000 ms ERROR no code="x"',
    ]


def test_files_and_a_database_give_the_same_export_and_picture(tmp_path, scratch):
    path = write(tmp_path / "in", random_spans(7))
    cormel_import.append(path, db=scratch)
    graphs, options = [], {"sample": 6, "with_messages": True}
    for name, source in (("files", {"inputs": path}), ("db", {"db": scratch})):
        result = cormel_import.export(**source, out=tmp_path / f"{name}.graphml", **options)
        graphs.append(networkx.read_graphml(tmp_path / f"{name}.graphml"))
        cormel_import.draw(**source, out=tmp_path / f"{name}.svg", **options)
    assert repr(graphs[0].nodes(data=True)) == repr(graphs[1].nodes(data=True))
    assert networkx.is_forest(graphs[0]) and len(graphs[0]) - result.edges == result.trees == 6
    assert (tmp_path / "files.svg").read_text() == (tmp_path / "db.svg").read_text()


@pytest.mark.parametrize("cause", synthetic.FAULTS)
def test_the_report_finds_the_planted_cause_in_traces_own_words(tmp_path, cli, cause):
    said = cli("generate", "in", "--format", "otlp", "--trees", 600, "--cause", cause).stdout
    result = cormel_import.incident_report(tmp_path / "in", out=tmp_path / "page.html")
    service, subject, _ = synthetic.FAULTS[cause]
    first = result.findings[0]
    assert first.service == service and subject in first.description
    for command in (["build-csv"], ["inspect"], ["draw", "--sample", 3, "--out", "a.svg"]):
        done = cli(*command, "in")
        said += done.stdout + done.stderr
    said += (tmp_path / "page.html").read_text() + (tmp_path / "a.svg").read_text()
    assert not re.findall(r"(?i)segment|dcxid|\btrees?\b|transaction", said)


def test_a_silent_service_is_named_and_each_feature_has_its_traces_in_cypher_and_in_the_survey(
    tmp_path, scratch
):
    path = write(tmp_path / "in", list(outage()))
    result = cormel_import.incident_report(path, out=tmp_path / "page.html")
    assert [(own.service, own.failed_with) for own in result.findings] == [("cart", 30)]
    assert "wrote no span" in result.findings[0].description
    with detect_files(InputSettings(path)).open_store() as store:
        batch = store.read(Detail(attributes=True))
        features = extract_features(traces := batch.call_table())
        conditions = [replace(own.condition, peers=traces.peers) for own in features]
        outline = store.summaries(SummaryRequest(conditions))
    cormel_import.append(path, db=scratch)
    for number, feature in enumerate(features):
        ids = sorted(traces.subset(feature.trace_keys).traces["traceId"])
        cypher = finding_query(conditions[number], peer_fields(batch.frames), "failed")
        assert (
            sorted(row["traceId"] for row in cormel_import.query(cypher, db=scratch).rows) == ids
        ), feature.description
        assert sorted(outline.filter(predicate_column(number))[TRACE_NAME]) == ids, (
            feature.description
        )
        if feature.kind == "missing call":
            assert all(int(id, 16) % 3 for id in ids)
    kinds = {"slow", "last call", "missing call", "link error", "value"}
    assert kinds <= {feature.kind for feature in features}


def test_inputs_may_be_an_iterator(tmp_path):
    cormel_import.generate(tmp_path / "trees", files=1, trees=20)
    write(tmp_path / "traces" / "par_1", [span(1)])
    for folder, count in ((tmp_path / "trees", 20), (tmp_path / "traces", 1)):
        assert len(list(cormel_import.inspect_records(folder.glob("par_*")))) == count
        assert cormel_import.draw(folder.glob("par_*"), out=tmp_path / "a.svg").trees == count
