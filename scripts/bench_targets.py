"""Time every input form beside its yardstick, and print a table of ratios and their targets.

    python scripts/bench_targets.py [GROUP ...] [--rounds 3] [--size 1]

The exit status is 1 if a row misses its target.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from measuring import hardware
from targets.harness import Bench

GROUPS = [
    "tables",
    "spans",
    "trees",
    "appends",
    "syncs",
    "growth",
    "python",
    "postgresql",
    "fetches",
]
RELEASE = "1ba2519"


def format_row(row):
    target = f"{row.max_ratio:.3g}"
    if row.max_memory:
        target += f", in {row.max_memory >> 20:,} MiB"
    cells = [
        row.work,
        f"{row.seconds:.1f} s; {row.memory >> 20:,} MiB",
        f"{row.other_seconds:.1f} s",
        f"{row.ratio:.3g}",
        target,
        "met" if row.meets_target else "**missed**",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each row")
    parser.add_argument("--size", type=float, default=1, help="a factor for the inputs' sizes")
    parser.add_argument("--baseline", default=RELEASE, help="the commit to compare loads with")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    print(hardware(), end="\n\n")
    print("| Work, against its yardstick | Ours | Yardstick | Ratio | At most | |")
    print("| --- | --- | ---: | ---: | --- | --- |")
    missed = False
    for group in options.groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), options.rounds, options.size, options.baseline)
            for row in import_module(f"targets.{group}").measure(bench):
                print(format_row(row), flush=True)
                missed |= not row.meets_target
    sys.exit(missed)


if __name__ == "__main__":
    main()
