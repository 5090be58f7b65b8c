"""Forms other than OTLP are translated in batches, which must show in neither graph nor errors."""

import json
from dataclasses import replace

import polars as pl
import pytest
from spans import FORMS, OTLP_FORMS, T0, jaeger, random_spans, span, write, zipkin
from trace_graphs import built, csv_lines, reference, spans_in

import cormel_import
from cormel_import import BadFileError
from cormel_import.sources.spans.readers import translation
from cormel_import.sources.spans.readers.tables import reader as table_reader

LONE_SPANS = [span(1, trace=number) for number in range(1, 41)]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(translation, "BATCH_BYTES", 2_000)
    monkeypatch.setattr(table_reader, "_BATCH_BYTES", 4_000)


@pytest.mark.parametrize("form", FORMS[len(OTLP_FORMS) :])
def test_small_batches_give_the_same_graph(tmp_path, small_batches, form):
    spans = random_spans(7, traces=25, plain=True)
    assert csv_lines(tmp_path, write(tmp_path / "in", spans, form)) == reference(spans)


@pytest.mark.parametrize("batch_bytes", [2_000, translation.BATCH_BYTES])
def test_an_error_names_the_first_bad_item_of_a_list(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(translation, "BATCH_BYTES", batch_bytes)
    rows = zipkin(LONE_SPANS)
    rows[28]["duration"] = "long"
    rows[30]["id"] = "x"
    (tmp_path / "in").write_text(json.dumps(rows))
    with pytest.raises(BadFileError, match="item 29 of the list at line 1: its duration is 'long'"):
        cormel_import.inspect(tmp_path / "in")


def test_a_limit_that_one_of_jaegers_traces_breaks_is_located_exactly(tmp_path):
    traces = jaeger(LONE_SPANS)
    traces[16]["spans"][0]["tags"].append({"key": "x" * 1_001, "value": 1})
    (tmp_path / "in").write_text(json.dumps({"data": traces}))
    with pytest.raises(BadFileError, match="1,000 bytes, at item 17 of the list at line 1"):
        cormel_import.inspect(tmp_path / "in")


@pytest.mark.parametrize("form", ["Jaeger", "Zipkin"])
def test_a_damaged_small_file_costs_the_others_in_its_batch_nothing(tmp_path, form):
    for number, lone in enumerate(LONE_SPANS[:9]):
        spans = [lone, replace(lone, id="not hex")] if number in (3, 4) else [lone]
        write(tmp_path / "in" / f"{number}.json", spans, form)
    with pytest.raises(BadFileError, match=r"3\.json .* is 'not hex'"):
        cormel_import.inspect(tmp_path / "in")
    kept = LONE_SPANS[:3] + LONE_SPANS[5:9]
    assert csv_lines(tmp_path, tmp_path / "in", skip_damaged=True) == reference(kept)


def test_a_repeated_fragment_repeats_its_span_however_it_is_spelled(tmp_path):
    (whole,) = zipkin([span(1, kind="server")])
    late = {"traceId": "1", "id": "1", "tags": {"late": "yes"}}
    respelled = {"tags": late["tags"], "id": "01", "traceId": "001"}
    (tmp_path / "in").write_text(json.dumps([whole, late, respelled]))
    result = built(tmp_path, tmp_path / "in")[0]
    assert (result.spans, result.repeats) == (1, 1)


def test_a_table_may_have_its_ids_as_bytes(tmp_path):
    ids = {"trace_id": [b"\xff" * 16] * 2, "span_id": [b"\xfe" * 8, b"\xfd" * 8]}
    pl.DataFrame(ids | {"parent_id": [b"", b"\xfe" * 8]}).write_parquet(tmp_path / "in")
    child = spans_in(tmp_path, tmp_path / "in")["fd" * 8]
    assert (child["traceId"], child["parentSpanId"]) == ("ff" * 16, "fe" * 8)


def test_each_time_in_a_column_has_its_own_unit_and_fraction(tmp_path):
    times = {
        "1700000000": T0,
        "1700000000001": T0 + 10**6,
        "1700000000000000002": T0 + 2,
        "1700000000.5": T0 + 5 * 10**8,
        "2023-11-14 22:13:20.25": T0 + 25 * 10**7,
        "14.11.2023 23:13:20.0000000039+01:00": T0 + 3,
    }
    lines = [f"a,{number},,{text}" for number, text in enumerate(times, 1)]
    (tmp_path / "in.csv").write_text("\n".join(["trace_id,span_id,parent_id,start", *lines]))
    spans = spans_in(tmp_path, tmp_path / "in.csv")
    assert [spans[id]["start"] for id in sorted(spans)] == list(times.values())
