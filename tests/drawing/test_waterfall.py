"""A waterfall has every call once, pairs equal calls, and has a critical path that adds up."""

import polars as pl
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from incidents import MARKUP, call, shop, write_incident
from lxml import etree
from spans import write

from cormel_import import CormelError, draw, export, incident_report
from cormel_import.drawing.layout.waterfall import build_waterfall
from cormel_import.graph.tables import ID
from cormel_import.tracing import calls as c
from cormel_import.tracing.calls import TRACE_KEY, CallTable
from cormel_import.tracing.critical_path import critical_path, timed_traces

COLUMNS = [TRACE_KEY, ID, c.PARENT, c.SERVICE, c.START_OFFSET, c.RESPONSE_TIME, c.HOP_TIME]
# For each call: a choice of its parent, its service, its start, its duration and its hop.
TREES = st.lists(
    st.tuples(st.integers(0, 9), st.sampled_from("abc"), *[st.integers(0, 20)] * 3),
    min_size=1,
    max_size=12,
)


def table(*trees):
    rows = [
        (tree, node, choice % node if node else -1, service, *map(float, times))
        for tree, calls in enumerate(trees)
        for node, (choice, service, *times) in enumerate(calls)
    ]
    others = dict.fromkeys((c.CALLER, c.OPERATION, c.ERROR_TEXT), "") | {
        c.ONLY_WAITS: False,
        c.UNANSWERED: False,
    }
    return pl.DataFrame(rows, COLUMNS, orient="row").with_columns(
        pl.lit(value).alias(name) for name, value in others.items()
    )


def texts(path):
    return [own.text for own in etree.parse(path).iter("{*}text")]


@given(TREES)
def test_the_critical_path_covers_the_first_call_once(tree):
    ((_, top),) = timed_traces(table(tree))
    stretches = sorted((own.start, own.end) for own in critical_path(top))
    ends = [tree[0][2], *(end for _, end in stretches)]
    assert [start for start, _ in stretches] == ends[:-1]
    assert ends[-1] == tree[0][2] + tree[0][3]


def test_of_calls_in_parallel_only_the_one_that_ends_last_is_critical():
    ((_, top),) = timed_traces(table([(0, "a", 0, 10, 0), (0, "b", 1, 8, 0), (0, "c", 2, 3, 0)]))
    assert sorted((own.start, own.end, own.row) for own in critical_path(top)) == [
        (0, 1, 0),
        (1, 9, 1),
        (9, 10, 0),
    ]


@given(TREES, TREES)
def test_two_trees_keep_all_their_calls_and_share_a_row_only_for_equal_ones(one, other):
    calls = table(one, other, one)
    traces = CallTable(calls, calls, calls, calls)
    rows = build_waterfall(traces, [0, 1]).rows
    for side, tree in enumerate((one, other)):
        own = [row for row in rows if row.bars[side]]
        assert sorted(row.bars[side].call[ID] for row in own) == list(range(len(tree)))
        assert all(
            row.bars[side].call[c.PARENT] == row.parent.bars[side].call[ID]
            for row in own
            if row.parent
        )
    assert all(len({bar.call[c.SERVICE] for bar in row.bars if bar}) == 1 for row in rows)
    assert len(build_waterfall(traces, [0, 2]).rows) == len(one)


def test_a_findings_waterfall_is_that_of_the_page(tmp_path):
    path, page = write(tmp_path / "in", list(shop())), tmp_path / "r.html"
    incident_report(path, out=page)
    assert draw(path, finding=1, report=page, layout="waterfall", out=tmp_path / "w.svg").trees == 2
    drawn = texts(tmp_path / "w.svg")
    assert {"web", "ads", "store", "read", "no error", f"locked {MARKUP}"} <= set(drawn)
    names = [own.split()[1] for own in drawn if own.startswith(("failed: ", "healthy: "))]
    assert len(names) == 2 and all(f"<small>{name}</small>" in page.read_text() for name in names)


@pytest.mark.parametrize(
    ("tree_of", "values"),
    [
        (
            lambda failed: [] if failed else [call("1-1", "A", "B", 0.1)],
            {"no such call", "made, in 100 ms"},
        ),
        (
            lambda failed: [call("1-1", "A", "B", 0.1, Flags="xy"[failed])],
            {'Flags "y"', 'Flags "x"'},
        ),
    ],
)
def test_a_missing_call_and_a_value_are_marked_on_both_sides(tmp_path, tree_of, values):
    folder = write_incident(
        tmp_path / "in",
        lambda n, failed: call(
            "1", "EXT", "A", 0.3 - 0.11 * (failed and not tree_of(failed)), *tree_of(failed)
        ),
    )
    incident_report(folder, out=tmp_path / "r.html")
    draw(folder, finding=1, report=tmp_path / "r.html", layout="waterfall", out=tmp_path / "w.svg")
    assert values <= set(texts(tmp_path / "w.svg"))


def test_many_waterfalls_run_over_pages(tmp_path):
    path = write(tmp_path / "in", list(shop()))
    result = draw(path, status="failed", layout="waterfall", out=tmp_path / "w.pdf")
    pages = [
        page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(tmp_path / "w.pdf")
    ]
    assert result.pages == len(pages) > 1
    assert sum(page.count("store") for page in pages) == result.trees == 33
    with pytest.raises(CormelError, match=r"or balloon, not .waterfall."):
        export(path, layout="waterfall", out=tmp_path / "w.graphml")
