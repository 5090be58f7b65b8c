"""Measure `build-csv` on a capture of real traces, with the rows of `bench_targets.py spans`.

    python scripts/bench_traces.py CAPTURE [protobuf] [json] [forms] [scaling] [--size 1]

CAPTURE is OTLP's protobuf, each message behind its length. It is repeated under new trace ids.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from bench_targets import RELEASE, format_row
from measuring import hardware
from targets import spans
from targets.harness import Bench
from targets.span_inputs import captured_messages, write_copies


def scaling(bench, messages):
    """Compare ten times the spans with the usual number, from zstd for the sake of the disk."""
    copies = spans.count_copies(messages, bench.scaled(spans.SPANS_BESIDE_THE_LOOP))
    once = bench.folder / "once"
    tenfold = bench.folder / "tenfold"
    spans.warm_up(bench, write_copies(once, messages, copies, "zstd"))
    write_copies(tenfold, messages, 10 * copies, "zstd")
    return bench.compare(
        "`build-csv` from ten times the spans",
        partial(bench.write, "build-csv", tenfold),
        partial(bench.write, "build-csv", once),
        spans.MAX_GROWTH,
        rounds=1,
    )


PARTS = {
    "protobuf": lambda *given: [spans.loop_row(*given, "protobuf", max_ratio=0.8)],
    "json": lambda *given: [spans.loop_row(*given, "OTLP JSON", max_ratio=0.8)],
    "forms": lambda *given: spans.form_rows(
        *given, spans.MAX_RATIO_BY_FORM | {"CSV": 2, "JSON Lines": 2}
    ),
    "scaling": lambda *given: [scaling(*given)],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("capture", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each row")
    parser.add_argument("--size", type=float, default=1, help="a factor for the inputs' sizes")
    options = parser.parse_args()
    messages = captured_messages(options.capture)
    print(hardware())
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), options.rounds, options.size, RELEASE)
            for row in PARTS[part](bench, messages):
                print(format_row(row), flush=True)
