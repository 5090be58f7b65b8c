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

from cormel_import.api.options import ToCsv
from cormel_import.destinations.files import Opener, to_csv
from cormel_import.engine.keyed.parts import KeyedPart, Links
from cormel_import.engine.source import KeyedSource
from cormel_import.graph.schema import GraphSchema, Label, Type
from cormel_import.graph.tables import END_KEY, START_KEY

SCHEMA = GraphSchema({"Node": Label()}, {"TO": Type((("Node", "Node"),))})
EDGES_PER_PART = 500_000


def read(keys, split):
    starts, ends = np.random.default_rng(split).integers(keys, size=(2, EDGES_PER_PART))
    starts[::5] = 0
    edges = pl.DataFrame({START_KEY: starts, END_KEY: ends}).cast(pl.String)
    yield KeyedPart(relationships=[Links(SCHEMA.ends[0], edges)])


def measure(edges):
    splits = range(edges // EDGES_PER_PART)
    source = KeyedSource(SCHEMA, [], {}, lambda: None, lambda *_: splits, partial(read, edges // 4))
    with tempfile.TemporaryDirectory() as out:
        seconds = timed(to_csv, Opener.of(source), ToCsv(out=out, workers=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{edges:,} edges: {seconds:.1f} s, {peak:,} MiB")


if __name__ == "__main__":
    print(hardware())
    for millions in sys.argv[1:]:
        edges = int(millions) * 10**6
        process = multiprocessing.get_context("spawn").Process(target=measure, args=[edges])
        process.start()
        process.join()
