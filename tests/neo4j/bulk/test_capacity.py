"""The estimate that a run starts from is close to what it then needs."""

import pytest

from cormel_import import CormelError, build_csv, generate
from cormel_import.graph.schema import GraphSize
from cormel_import.neo4j.bulk.capacity import DiskEstimate, check_build_capacity, plan_load
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.sources.cormel.inputs import read_inputs
from cormel_import.sources.cormel.model import segment_labels
from cormel_import.sources.cormel.resolver.size_estimate import estimate_size


def test_counts_and_csv_bytes_are_estimated_from_a_sample(tmp_path):
    generate(tmp_path, files=2, trees=6000)
    size = estimate_size(read_inputs(tmp_path).trees, segment_labels(skip_ae=False))
    built = build_csv(tmp_path, out=tmp_path / "out")
    assert size.nodes == pytest.approx(sum(built.nodes.values()), rel=0.1)
    assert size.relationships == pytest.approx(sum(built.relationships.values()), rel=0.1)
    written = sum(path.stat().st_size for path in (tmp_path / "out").glob("*.csv"))
    assert DiskEstimate.of(size).csv == pytest.approx(written, rel=0.2)


def test_the_store_is_about_as_large_as_estimated(incident, loaded):
    needs = DiskEstimate.of(
        estimate_size(read_inputs(incident).trees, segment_labels(skip_ae=False))
    )
    files = (DatabaseFolder(loaded).current().data / "databases" / "neo4j").glob("neostore*")
    assert needs.store == pytest.approx(sum(file.stat().st_size for file in files), rel=0.2)


def test_a_graph_too_large_is_refused_with_the_figures(tmp_path):
    with pytest.raises(CormelError, match=r"needs about [\d,.]+ GB of memory, and .* is free"):
        plan_load(GraphSize(10**12, 10**12), tmp_path, tmp_path, may_delete=True, built=False)
    with pytest.raises(CormelError, match=r"of disk \(CSVs 1,000,000.0 GB.*--gzip"):
        check_build_capacity(GraphSize(text_bytes=10**15), tmp_path, gzip=False, workers=1)
