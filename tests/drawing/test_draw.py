"""No nodes overlap, pages differ only in their highlight, and failures are marked."""

import re

import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from scipy.spatial.distance import pdist
from trees import chain, event, h, t, u, write_summary, write_trees

from cormel_import import CormelError, draw
from cormel_import.api import pictures as draw_command
from cormel_import.drawing.layout.forest import NAMED_NODE_WIDTH, lay_out
from cormel_import.drawing.layout.tree_layouts import LAYOUTS, MIN_DISTANCE
from cormel_import.sources.cormel.inputs import read_inputs
from cormel_import.sources.cormel.model import segment_labels
from cormel_import.sources.cormel.resolver.in_memory import build_graph_in_memory
from cormel_import.sources.cormel.styles import FAILED_T, node_styles, styled_trees
from cormel_import.tracing.styles import PALETTES

STYLES = node_styles(PALETTES["default"])


def assert_apart(points, sizes):
    reach = (np.array(sizes)[:, None] + sizes)[np.triu_indices(len(sizes), 1)] / 2
    assert (pdist(points) >= reach - 1e-6).all()


@st.composite
def shapes(draw_one):
    shape = [(-1, False)]
    for _ in range(draw_one(st.integers(0, 60))):
        large = [n for n, (_, small) in enumerate(shape) if not small]
        shape.append((draw_one(st.sampled_from(large[::-1])), draw_one(st.booleans())))
    return tuple(shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(shape=shapes(), node_width=st.sampled_from([MIN_DISTANCE, NAMED_NODE_WIDTH]))
def test_no_nodes_of_any_tree_overlap_even_if_all_failed(layout, shape, node_width):
    sizes = [STYLES["Esegment" if small else FAILED_T].size for _, small in shape]
    assert_apart(LAYOUTS[layout](shape, node_width), sizes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fans_cycles_and_shared_segments_are_packed_without_overlap(tmp_path, layout):
    loop = t("0", t("9", t("0", t("0"))), hops=[h()], ASegment={"ActionCode": "R"})
    fan = t("1", *(t(f"1-{n}", hops=[h(str(n))]) for n in range(70)))
    trees = [u("fan", 1, fan), u("bare"), chain("chain", 30), *(u("s", n, loop) for n in range(9))]
    graph = build_graph_in_memory(
        read_inputs(write_trees(tmp_path / "t.avro", trees)), segment_labels(skip_ae=False)
    )
    nodes = lay_out(styled_trees(graph), layout).nodes
    assert_apart(nodes.select("x", "y").to_numpy(), [STYLES[role].size for role in nodes["role"]])


def test_each_page_differs_from_the_others_only_in_its_highlight(incident, tmp_path):
    result = draw(
        incident, events=incident / "fum.avro", sample=6, highlight="each", out=tmp_path / "x.pdf"
    )
    with pypdfium2.PdfDocument(tmp_path / "x.pdf") as document:
        pages = [np.array(page.render(2).to_pil().convert("RGB"), int) for page in document]
        texts = [page.get_textpage().get_text_range() for page in document]
    assert (
        len(pages)
        == result.pages
        == len({re.search(r"Tree (\S+)", text)[1] for text in texts})
        == 6
    )
    assert all("transaction" in text for text in texts)
    lightest = np.max(pages, axis=0)
    for page in pages:
        changed = np.abs(page - lightest).max(axis=2) > 60
        assert 0 < changed.mean() < 0.03


def test_an_svg_has_names_as_text_and_marks_the_failure(tmp_path):
    write_trees(
        tmp_path / "t.avro",
        [u("s", 1, t("1", t("1-1", Destination="<b>é\0</b>"), Destination="A"))],
    )
    write_summary(tmp_path / "e.avro", [event("s", "1-1")])
    document = etree.parse(draw(tmp_path, out=tmp_path / "x.svg").out)
    assert {"A", "<b>é␀</b>", "failed transaction"} <= {
        text.text for text in document.iter("{*}text")
    }
    assert document.xpath(f"//*[@fill='{STYLES[FAILED_T].colour}']")


def test_the_command_draws_a_png_of_a_tree_a_thousand_deep(tmp_path, cli):
    write_trees(tmp_path / "t.avro", [chain("s", 1000)])
    assert "Drew 1 tree (2,001 nodes)" in cli("draw", "t.avro", "--out", "x.png").stdout
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


def test_a_drawing_too_large_is_refused_with_a_sample_that_works(
    incident, loaded, tmp_path, monkeypatch
):
    monkeypatch.setattr(draw_command, "MAX_NODES", 3000)
    for source in ({"inputs": incident}, {"db": loaded}):
        with pytest.raises(CormelError, match="too many to read") as refusal:
            draw(out=tmp_path / "x.svg", **source)
        sample = int(re.search(r"--sample (\d+)", str(refusal.value))[1])
        assert draw(out=tmp_path / "x.svg", sample=sample, **source).trees == sample
