"""Time the commands that need no database against fastavro only reading the same files.

python scripts/bench_files.py scaling   # ten times the input, in many files and in one
python scripts/bench_files.py minute    # build-csv on a full minute, with its memory
python scripts/bench_files.py select    # select --events on 128 files
python scripts/bench_files.py kernels   # our kernel cache beside numba's own
python scripts/bench_files.py help
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import PROCESSES, command, fastavro_reads, hardware, seconds_and_memory, timed


def generated(folder, *options):
    command("generate", folder, *options)
    return sorted(folder.glob("par_*"))


def build(files, work):
    shutil.rmtree(work / "out", ignore_errors=True)
    return seconds_and_memory("build-csv", *files, "--out", work / "out", "--workers", PROCESSES)


def fastavro_seconds(files):
    """For many files, those of every eighth one, scaled by size."""
    some = files[:: 8 if len(files) > 32 else 1]
    scale = sum(file.stat().st_size for file in files) / sum(file.stat().st_size for file in some)
    return timed(fastavro_reads, some) * scale


def compare(name, ours, files, rounds):
    """The two take turns, so that both meet the same noise."""
    ratios = []
    for _ in range(rounds):
        theirs, seconds = fastavro_seconds(files), ours()
        ratios.append(theirs / seconds)
        print(f"{name} {seconds:.1f} s, fastavro {theirs:.1f} s: {ratios[-1]:.1f} times as fast")
    print(f"median: {statistics.median(ratios):.1f} times as fast")


def scaling(work, rounds):
    files = generated(work / "many", "--files", 40, "--trees", 24_499)
    huge = generated(work / "one", "--files", 1, "--trees", 40 * 24_499)
    build(files[:1], work)
    for _ in range(rounds):
        few, many, one = (build(some, work)[0] for some in (files[:4], files, huge))
        print(
            f"4 files {few:.1f} s; 40 files {many:.1f} s ({many / few:.1f} times); "
            f"as one file {one:.1f} s"
        )


def minute(work, rounds):
    files = generated(work / "in", "--preset", "minute")

    def ours():
        seconds, memory = build(files, work)
        print(f"peak memory {memory / 2**30:.2f} GiB")
        return seconds

    compare("build-csv", ours, files, rounds)


def select(work, rounds):
    files = generated(work / "in", "--preset", "minute")
    arguments = ("select", *files, "--events", work / "in" / "fum.json", "--out", work / "out.avro")
    compare("select", lambda: timed(command, *arguments, "--workers", PROCESSES), files, rounds)


def kernels(work, rounds):
    """numba's cache is what runs when ours has no entry point. All is in one process."""
    program = "from cormel_import import cli; from cormel_import.jit import compiler; {}cli.main()"
    files = generated(work / "in", "--files", 4, "--trees", 24_499)

    def seconds(change, some):
        python = [sys.executable, "-c", program.format(change)]
        arguments = ["build-csv", *some, "--out", work / "out", "--workers", "1"]
        return timed(lambda: subprocess.run([*python, *arguments], check=True, capture_output=True))

    for some in (files[:1], files):
        changes = ("", "del compiler._try_load; compiler._try_load = lambda *_: None; ")
        runs = [[seconds(change, some) for change in changes] for _ in range(rounds + 1)]
        ours, numbas = map(statistics.median, zip(*runs[1:], strict=True))
        print(f"{len(some)} files: {ours:.1f} s; with numba's cache {numbas:.1f} s")


def help_text(work, rounds):
    print(f"--help: {statistics.median(timed(command, '--help') for _ in range(5 * rounds)):.2f} s")


if __name__ == "__main__":
    benchmarks = {
        "scaling": scaling,
        "minute": minute,
        "select": select,
        "kernels": kernels,
        "help": help_text,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    for chosen in options.names:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[chosen](Path(folder), options.rounds)
