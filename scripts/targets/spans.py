"""Time `build-csv` on spans in each form, and its growth and the report's on awkward shapes."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

from cormel_import.formats.otlp.objects import as_attributes
from cormel_import.formats.otlp.schema import ERROR
from cormel_import.sources.spans.readers.otlp_json import resource_spans
from targets.harness import PROJECT, run_program
from targets.span_inputs import spans_of, synthetic_messages, write_copies

TRACES_PER_FILE = 5_000
# The forms are compared on half as many spans, since Jaeger's JSON takes a kilobyte for each.
SPANS_BESIDE_THE_LOOP = 2_000_000
MAX_RATIO_BY_FORM = {"Zipkin": 2, "Jaeger": 2, "Parquet": 1.5}
_FIRST_START = 1_767_261_600 * 10**9


def measure(bench):
    yield from growth_rows(bench)
    messages = synthetic_messages(bench.folder, min(TRACES_PER_FILE, bench.scaled(50_000)))
    yield from form_rows(bench, messages, MAX_RATIO_BY_FORM)
    yield loop_row(bench, messages, "protobuf", max_ratio=0.8)


def form_rows(bench, messages, max_ratio_by_form):
    """Yield a row for each form, against the same spans as protobuf."""
    copies = count_copies(messages, bench.scaled(SPANS_BESIDE_THE_LOOP // 2))
    protobuf = bench.folder / "yardstick"
    warm_up(bench, write_copies(protobuf, messages, copies, "protobuf"))
    for form, max_ratio in max_ratio_by_form.items():
        folder = bench.folder / "spans"
        warm_up(bench, write_copies(folder, messages, copies, form))
        yield bench.compare(
            f"`build-csv` from spans as {form}, against OTLP protobuf",
            partial(bench.write, "build-csv", folder),
            partial(bench.write, "build-csv", protobuf),
            max_ratio,
        )
        shutil.rmtree(folder)
    shutil.rmtree(protobuf)


def loop_row(bench, messages, form, max_ratio):
    """Return the row for a form of OTLP, against a loop that only reads it."""
    folder = bench.folder / "spans"
    copies = count_copies(messages, bench.scaled(SPANS_BESIDE_THE_LOOP))
    warm_up(bench, write_copies(folder, messages, copies, form))
    loop = [sys.executable, Path(__file__).with_name("span_loop.py"), form, folder]
    row = bench.compare(
        f"`build-csv` from spans as {form}, against a loop that only reads",
        partial(bench.write, "build-csv", folder),
        partial(run_program, *loop, environment={"PYTHONPATH": str(PROJECT / "scripts")}),
        max_ratio,
    )
    shutil.rmtree(folder)
    return row


def count_copies(messages, spans):
    return -(-spans // sum(1 for _ in spans_of(messages)))


def warm_up(bench, files):
    """Fill the cache of compiled kernels."""
    bench.write("build-csv", files[0])


def growth_rows(bench):
    shapes = [
        ("build-csv", "one span with many links", linking_span, 5_000),
        ("report", "one span with many links", linking_span, 3_000),
        ("report", "many attribute names", rare_attributes, 15_000),
    ]
    for command, title, make_spans, count in shapes:
        small_count = max(bench.scaled(count) // 10, 10)
        small = write_spans(bench.folder / "small.jsonl", make_spans(small_count))
        large = write_spans(bench.folder / "large.jsonl", make_spans(10 * small_count))
        yield bench.compare_to_tenth(
            f"`{command}` on {title}",
            partial(bench.write, command, large),
            partial(bench.write, command, small),
        )


def lone_span(number):
    """Return a span that is a whole trace. Every tenth has failed."""
    start = _FIRST_START + number * 10**7
    return {
        "traceId": f"{number + 1:032x}",
        "spanId": f"{number + 1:016x}",
        "name": "handle",
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + 10**6,
        "status": {} if number % 10 else {"code": ERROR},
    }


def linking_span(count):
    """Return some requests, and a batch job that links to them all."""
    requests = list(map(lone_span, range(count)))
    links = [{name: request[name] for name in ("traceId", "spanId")} for request in requests]
    return [*requests, lone_span(count) | {"links": links}]


def rare_attributes(count):
    """Return spans with one attribute each, of which only ten have the same name."""
    pairs = ((f"feature.{number % (count // 10)}", f"v{number % 3}") for number in range(count))
    return [
        lone_span(number) | {"attributes": as_attributes([pair])}
        for number, pair in enumerate(pairs)
    ]


def write_spans(path, spans):
    entries = (resource_spans([("service.name", "shop")], [span]) for span in spans)
    path.write_text("".join(json.dumps({"resourceSpans": [entry]}) + "\n" for entry in entries))
    return path
