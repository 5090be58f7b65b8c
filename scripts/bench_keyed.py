"""Time the keyed engine, from synthetic edges to CSVs, and measure its memory in one process.

    python scripts/bench_keyed.py 5 20      # millions of edges

There are a quarter as many keys as edges, and a fifth of the edges start at one hub.
"""

import multiprocessing
import resource
import sys
import tempfile
from functools import partial

import numpy as np
import polars as pl
from measuring import hardware, timed

from cormel_import.destinations.csv_folder import write_csv_folder
from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.source import KeyedSource, SourceOpener
from cormel_import.graph.schema import GraphSchema, Label, RelationshipType
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.options.groups import CsvFolderOptions

SCHEMA = GraphSchema({"Node": Label()}, {"TO": RelationshipType((("Node", "Node"),))})
EDGES_PER_PART = 500_000


def read(keys, split):
    starts, ends = np.random.default_rng(split).integers(keys, size=(2, EDGES_PER_PART))
    starts[::5] = 0
    edges = pl.DataFrame({START_KEY: starts, END_KEY: ends}).cast(pl.String)
    yield KeyedPart(relationships=[KeyedRelationships(SCHEMA.patterns[0], edges)])


def measure(edges):
    splits = range(edges // EDGES_PER_PART)
    source = KeyedSource(SCHEMA, [], {}, lambda: None, lambda *_: splits, partial(read, edges // 4))
    with tempfile.TemporaryDirectory() as out:
        seconds = timed(
            write_csv_folder, SourceOpener.of(source), CsvFolderOptions(out=out, workers=1)
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{edges:,} edges: {seconds:.1f} s, {peak:,} MiB")


if __name__ == "__main__":
    print(hardware())
    for millions in sys.argv[1:]:
        edges = int(millions) * 10**6
        process = multiprocessing.get_context("spawn").Process(target=measure, args=[edges])
        process.start()
        process.join()
