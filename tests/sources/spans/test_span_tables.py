"""Tables of spans: those whose columns we know, and those whose columns the user names."""

import json

import polars as pl
import pytest
from spans import T0, clickhouse, span
from trace_graphs import built, csv_lines, reference, spans_in

import cormel_import
from cormel_import import CormelError

NAMED = ["traceId=request", "spanId=step", "parent_span_id=caller", "start=at", "duration=took:ms"]


def table(tmp_path, *lines):
    (tmp_path / "in.csv").write_text("\n".join(lines) + "\n")
    return tmp_path / "in.csv"


def test_nezhas_table_gives_a_service_for_each_pod(tmp_path):
    path = table(
        tmp_path,
        "TraceID,SpanID,ParentID,PodName,OperationName,StartTimeUnixNano,EndTimeUnixNano,Duration",
        f"0a,2,1,ts-food-service-f5756978c-k8vqf,get,{T0 + 1},{T0 + 3},0",
        f"0a,1,root,frontend-579b9bff58-t2dbm,/,{T0},{T0 + 9},0",
    )
    found = spans_in(tmp_path, path)
    assert [found[id]["service"] for id in "12"] == ["frontend", "ts-food-service"]
    assert (found["1"]["selfMs"], "parentSpanId" in found["1"]) == (7e-6, False)


@pytest.mark.parametrize(
    "moment",
    [
        "2023-11-14 22:13:20",
        "2023-11-14T23:43:20.000+01:30",
        "14.11.2023 22:13:20",
        "14/11/2023 22:13:20",
        "11/14/2023 10:13:20 PM",
        "14 Nov 2023 22:13:20",
        "November 14, 2023, 22:13:20 UTC",
        "1700000000",
        "1.7e12",
    ],
)
def test_named_columns_as_people_save_them(tmp_path, moment):
    path = table(
        tmp_path,
        "Exported spans",
        "",
        "Request;STEP;Caller;At;Took;Service;Tenant",
        f"order-7;first;;{moment};1,5;web;north",
        ";;;;;;",
        f"order-7;second;first;{moment};0,25;db;",
    )
    first, second = sorted(
        spans_in(tmp_path, path, columns=NAMED).values(), key=lambda own: own["STEP"]
    )
    assert (first["start"], first["selfMs"], first["Tenant"], first["Request"]) == (
        T0,
        1.25,
        "north",
        "order-7",
    )
    assert (second["parentSpanId"], second["service"]) == (first["spanId"], "db")


@pytest.mark.parametrize(
    ("column", "healthy", "failed", "columns"),
    [
        ("Status", "ok", "ERROR", []),
        ("StatusCode", "1", "2", []),
        ("status", "404", "503", []),
        ("failed", "0", "1", []),
        ("has_error", "false", "true", []),
        ("StatusCode", "1.0", "2.0", []),
        ("otel.status_code", "StatusCode.OK", "StatusCode.ERROR", []),
        ("success", "true", "false", ["status=success"]),
    ],
)
def test_a_status_in_any_usual_spelling(tmp_path, column, healthy, failed, columns):
    path = table(
        tmp_path, f"trace,span_id,parent_id,{column}", f"1,1,,{healthy}", f"1,2,1,{failed}"
    )
    found = spans_in(tmp_path, path, columns=["traceId=trace", *columns])
    assert [found[id]["failed"] for id in "12"] == [False, True]


@pytest.mark.parametrize(
    ("lines", "columns", "cause"),
    [
        (["a,b", "1,2"], [], "name its columns with --column"),
        (["a,b", "1,2"], ["trace=a"], "is not FIELD=COLUMN"),
        (["a,b", "1,2"], ["traceId=c"], "has no column c. It has a, b"),
        (["trace_id,span_id,up", "1,2,"], [], "no column that we know for parentSpanId"),
        (["trace_id,span_id,parent_id,duration", "1,2,,3"], [], "--column duration=duration:UNIT"),
        (
            ["trace_id,span_id,parent_id,start", "1,2,,3"],
            [],
            "line 2: its start is 3, in no plain unit",
        ),
        (["trace_id,span_id,parent_id,start", "1,2,,01/02/2024 10:00"], [], "either way round"),
        (["trace_id,span_id,parent_id,start", "1,2,,Monday 10:00"], [], "Write times as"),
        (["trace_id,span_id,parent_id,status", "1,2,,odd"], [], "its status is 'odd'"),
        (["trace_id,span_id,parent_id", "1,2,", "1,,2"], [], "line 3: its span_id is empty"),
        (["trace_id,span_id,parent_id", "1,1.2E+15,"], [], "a spreadsheet has rounded"),
        (["trace_id,span_id,parent_id", "1,2,7.39e+17"], [], "parent_id is 7.39e.17: .* rounded"),
        (["trace_id,span_id,parent_id", "1,2.0,2"], [], "are the same number"),
        (
            ["trace_id;span_id;parent_id;duration_ms", "1;2;;1,500", "1;3;2;20"],
            [],
            "1500 or 1.5000",
        ),
        (["trace_id,span_id,parent_id,duration_ns", "1,2,,153.025"], [], "may mean 153025"),
        (["trace_id\tspan_id\tparent_id\tname", "1\t2\t\ta\\nb"], [], "backslash escape.*Export"),
        (["trace_id,span_id,parent_id", "1,2,1e+16"], [], "rounded the ids"),
        (["trace_id,span_id,parent_id", "1,2,7.392238744209678e17"], [], "rounded the ids"),
        (["trace_id,span_id,parent_id", "1,2,9007199254740992.0"], [], "rounded the ids"),
        (["trace_id,span_id,parent_id,start", "1,2,,1.7067E+18"], [], "rounded the times"),
        (["trace_id,span_id,parent_id,status", "1,2,,true"], [], "failed or succeeded"),
        (["trace_id,span_id,parent_id", "1,2,", "1,3,2,4"], [], "line 3"),
    ],
)
def test_a_table_that_will_not_do_says_why(tmp_path, lines, columns, cause):
    with pytest.raises(CormelError, match=cause):
        cormel_import.build_csv(table(tmp_path, *lines), out=tmp_path / "csv", columns=columns)


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
def test_a_parent_that_became_a_float_finds_its_span(tmp_path, write):
    rows = {"traceId": [1, 1], "spanId": [101, 102], "parentSpanId": [float("nan"), 101.0]}
    getattr(pl.DataFrame(rows | {"kind": [2.0, 3.0]}), write)(tmp_path / "in")
    found = spans_in(tmp_path, tmp_path / "in")
    assert "parentSpanId" not in found["101"]
    assert (found["102"]["parentSpanId"], found["102"]["kind"]) == ("101".zfill(16), "client")


@pytest.mark.parametrize(("first", "second"), [("1,500", "0,250"), ("1.500", "20")])
def test_a_duration_with_three_decimals_is_read_unless_it_is_ambiguous(tmp_path, first, second):
    header = "trace_id;span_id;parent_id;duration_ms"
    path = table(tmp_path, header, f"1;1;;{first}", f"1;2;1;{second}")
    assert spans_in(tmp_path, path)["1"]["durationMs"] == 1.5


def test_a_dumps_null_is_no_value(tmp_path):
    path = table(tmp_path, "trace_id,span_id,parent_id,status,tenant", r"1,1,\N,\N,\N")
    assert not {"parentSpanId", "tenant"} & spans_in(tmp_path, path)["1"].keys()


def test_ids_that_are_paths_keep_their_parents(tmp_path):
    path = table(tmp_path, "trace_id,span_id,parent_id", "a,1.0,NA", "a,1.0.1,1.0", "a,1.10,1.0.1")
    by_id = {own.get("span_id", "1"): own for own in spans_in(tmp_path, path).values()}
    assert by_id["1.0.1"]["parentSpanId"] == by_id["1"]["spanId"] == "1".zfill(16)
    assert by_id["1.10"]["parentSpanId"] == by_id["1.0.1"]["spanId"]
    assert "parentSpanId" not in by_id["1"]


@pytest.mark.parametrize("as_cell", [dict, json.dumps, lambda value: json.dumps(value).encode()])
def test_clickhouses_json_type_gives_dotted_names(tmp_path, as_cell):
    expected = span(1, attributes={"http.route": "/"}, resource={"host.name": "h"})
    (row,) = clickhouse([expected])
    row["SpanAttributes"] = as_cell({"http": {"route": "/"}})
    row["ResourceAttributes"] = as_cell({"service": {"name": "web"}, "host": {"name": "h"}})
    frame = pl.DataFrame([row]).drop("Events.Timestamp", "Events.Name")
    (frame.write_ndjson if as_cell is dict else frame.write_parquet)(tmp_path / "in")
    assert csv_lines(tmp_path, tmp_path / "in") == reference([expected])


def test_a_name_that_is_both_a_value_and_an_object_keeps_both(tmp_path):
    attributes = '{"db": {"system": "a", "system": {"name": "b"}}}'
    ids = '"traceId": "1", "spanId": "1", "parentSpanId": ""'
    (tmp_path / "in").write_text(f'{{{ids}, "attributes": {attributes}}}')
    found = spans_in(tmp_path, tmp_path / "in")["1"]
    assert (found["db.system"], found["db.system.name"]) == ("a", "b")


def test_a_row_may_have_otlps_status_and_attributes(tmp_path):
    row = {"traceId": "1", "spanId": "1", "parentSpanId": "", "status": {"code": 2, "message": "x"}}
    row["attributes"] = [{"key": "n", "value": {"intValue": "3"}}]
    row["resource"] = {"attributes": [{"key": "service.name", "value": {"stringValue": "web"}}]}
    (tmp_path / "in").write_text(json.dumps(row))
    found = spans_in(tmp_path, tmp_path / "in")["1"]
    assert [found[n] for n in ("failed", "statusMessage", "n", "service")] == [True, "x", 3, "web"]


@pytest.mark.parametrize(("moment", "notices"), [("14 22:13:20.0", 1), ("14T22:13:20.0Z", 0)])
def test_clickhouses_times_without_a_zone_get_a_notice(tmp_path, moment, notices):
    (row,) = clickhouse([span(1)], lambda _: f"2023-11-{moment}")
    (tmp_path / "in").write_text(json.dumps(row))
    result = built(tmp_path, tmp_path / "in")[0]
    assert ["date_time_output_format" in notice for notice in result.notices] == [True] * notices
    assert spans_in(tmp_path, tmp_path / "in")["1"]["start"] == T0


@pytest.mark.parametrize(
    ("columns", "failed", "healthy"),
    [
        ("span_status", "ERROR", "UNSET"),
        ("span_status_code", "STATUS_CODE_ERROR", "STATUS_CODE_OK"),
        ("error", "1", "0"),
        ("is_error", "t", "f"),
        ("success", "false", "true"),
        ("status_code,status", "200,ERROR", "200,OK"),
    ],
)
def test_a_failure_is_read_from_any_column_that_states_it(tmp_path, columns, failed, healthy):
    header = f"trace_id,span_id,parent_id,{columns}"
    spans = spans_in(tmp_path, table(tmp_path, header, f"a,1,,{healthy}", f"a,2,1,{failed}"))
    assert [spans[id]["failed"] for id in "12"] == [False, True]


def test_a_column_for_each_attribute_gives_its_plain_name(tmp_path):
    header = (
        "traceId,spanId,parentSpanId,span.attributes.http@route,resource_attributes.service.name"
    )
    (only,) = spans_in(tmp_path, table(tmp_path, header, "a,1,,/basket,web")).values()
    assert (only["http.route"], only["service"]) == ("/basket", "web")


def test_hits_are_spans_even_if_the_first_is_a_root(tmp_path):
    root = {"trace_id": "a", "span_id": "1", "kind": "Server", "duration_ms": 2}
    child = root | {"span_id": "2", "parent_span_id": "1"}
    path = tmp_path / "hits.json"
    path.write_text(json.dumps({"hits": {"hits": [{"_source": root}, {"_source": child}]}}))
    assert spans_in(tmp_path, path)["2"]["parentSpanId"] == f"{1:016x}"


def test_a_table_whose_times_are_not_found_says_so(tmp_path):
    path = table(tmp_path, "trace_id,span_id,parent_id,ts,duration_ms", "a,1,,1700000000,2")
    (warning,) = cormel_import.incident_report(path, out=tmp_path / "r.html").warnings
    assert "no column is read as the spans' start" in warning


def test_a_field_cannot_be_named_twice(tmp_path):
    with pytest.raises(CormelError, match="column of status twice"):
        cormel_import.inspect(table(tmp_path, "a,b"), columns=["status=a", "Status=b"])


def test_honeycombs_columns_need_no_option(tmp_path):
    header = "trace.trace_id,trace.span_id,trace.parent_id,service.name,duration_ms,error"
    spans = spans_in(tmp_path, table(tmp_path, header, "a,1,,web,3,", "a,2,1,db,2,true"))
    assert [(spans[id]["service"], spans[id]["durationMs"]) for id in "12"] == [
        ("web", 3),
        ("db", 2),
    ]
    assert spans["2"]["failed"]
