"""Inputs in which something is very long or very varied, and must not be copied for every span."""

import subprocess
import sys

import pytest
from spans import span, write

import cormel_import
from cormel_import.sources.detect import detect_files
from cormel_import.sources.trace_files import InputSettings
from cormel_import.tracing.store import Detail

# It prints the peak memory, in MiB, that a second command adds to that of a first.
MEASURE = """
import resource, sys, cormel_import
peaks = []
for name in ("small", "large"):
    cormel_import.build_csv(name, out=f"{name}-csv")
    cormel_import.incident_report(name, out=f"{name}.html")
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print((peaks[1] - peaks[0]) >> (20 if sys.platform == "darwin" else 10))
"""


def with_long_lists(count):
    spans = [span(1, trace=number) for number in range(1, count)]
    links = tuple((other.trace, other.id, {}) for other in spans)
    items = list(map(str, range(count)))
    attributes = {"items": items, "numbers": list(range(count))}
    batch = span(1, trace=count, links=links, attributes=attributes, resource={"arguments": items})
    return [*spans, batch]


def test_one_long_list_takes_no_room_in_the_other_spans(tmp_path):
    write(tmp_path / "small", with_long_lists(10))
    write(tmp_path / "large", with_long_lists(4_000))
    run = subprocess.run(
        [sys.executable, "-c", MEASURE], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert int(run.stdout) < 150


@pytest.mark.parametrize("owner", ["attributes", "resource"])
def test_a_rare_attribute_is_held_only_for_the_spans_that_have_it(tmp_path, owner):
    spans = [span(1, trace=n, **{owner: {f"flag.{n % 200}": "on"}}) for n in range(1, 601)]
    with detect_files(InputSettings(write(tmp_path / "in", spans))).open_store() as store:
        table = store.read(Detail(attributes=True)).call_table()
    assert len(table.attributes) == 200 and table.calls.width < 30
    assert sum(map(len, table.attributes.values())) <= len(spans)


@pytest.mark.parametrize("owner", ["attributes", "resource"])
def test_the_report_finds_one_attribute_among_many_rare_ones(tmp_path, owner):
    def request(number):
        flag = "guilty" if number % 10 == 0 else f"flag.{number % 97}"
        error = "" if flag == "guilty" else None
        return span(1, trace=number, error=error, **{owner: {flag: "on"}})

    path = write(tmp_path / "in", list(map(request, range(1, 501))))
    (finding,) = cormel_import.incident_report(path, out=tmp_path / "page.html").findings
    assert 'the guilty "on"' in f"{finding.description} {finding.details}"
    assert (finding.failed_with, finding.trees_in_input) == (50, 50)
