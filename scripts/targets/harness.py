"""Run commands in pairs, and judge the ratio of their times against a target."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

PROJECT = Path(__file__).resolve().parents[2]
MEMORY_SAMPLE_SECONDS = 0.1
# Ten times the input may take this many times as long, and this much memory.
MAX_GROWTH = 12
MAX_MEMORY = 1 << 30


@dataclass(frozen=True)
class Run:
    """One run of a program. `memory` is the peak of all its processes together, in bytes."""

    seconds: float
    memory: int = 0


@dataclass(frozen=True)
class Row:
    """One line of the table. The times and the ratio are medians over the rounds."""

    work: str
    seconds: float
    other_seconds: float
    ratio: float
    max_ratio: float
    memory: int
    max_memory: int | None = None

    @property
    def meets_target(self):
        fits = self.max_memory is None or self.memory <= self.max_memory
        return fits and self.ratio <= self.max_ratio


def run_program(*arguments, environment=None, folder=None):
    """Run a program to its end, and stop the benchmark if it fails."""
    words = list(map(str, arguments))
    finished = threading.Event()
    with tempfile.TemporaryFile() as errors, ThreadPoolExecutor(1) as sampler:
        start = time.perf_counter()
        process = subprocess.Popen(
            words,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | (environment or {}),
            cwd=folder,
        )
        memory = sampler.submit(_peak_memory, psutil.Process(process.pid), finished)
        try:
            status = process.wait()
        finally:
            finished.set()
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{errors.read().decode()}")
        return Run(seconds, memory.result())


def _peak_memory(process, finished):
    peak = 0
    while not finished.wait(MEMORY_SAMPLE_SECONDS):
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
    return peak


@dataclass
class Bench:
    """What a group of rows needs: an empty folder, and the options of the benchmark.

    `size` scales the inputs, and is 1 for the published figures. `baseline_commit` is the release
    that some rows compare with.
    """

    folder: Path
    rounds: int
    size: float
    baseline_commit: str

    def scaled(self, count):
        """Return the size of an input that has `count` items in the published figures."""
        return max(1, round(count * self.size))

    @cached_property
    def baseline(self):
        """The folder that holds the package as it was in the baseline commit."""
        command = ["git", "-C", PROJECT, "archive", self.baseline_commit, "cormel_import"]
        archive = subprocess.run(command, check=True, capture_output=True).stdout
        (self.folder / "baseline").mkdir()
        subprocess.run(["tar", "-x", "-C", self.folder / "baseline"], input=archive, check=True)
        return self.folder / "baseline"

    def command(self, *arguments, baseline=False):
        """Run cormel-import, start-up included: this checkout's, or else the baseline's."""
        code = self.baseline if baseline else PROJECT
        program = [sys.executable, "-m", "cormel_import", *arguments]
        return run_program(*program, environment={"PYTHONPATH": str(code)}, folder=self.folder)

    def write(self, *arguments):
        """Run a command that takes `--out`, and then delete what it wrote."""
        out = self.folder / "out"
        out.mkdir()
        try:
            return self.command(*arguments, "--out", out / "result")
        finally:
            shutil.rmtree(out)

    def compare(self, work, ours, other, max_ratio, max_memory=None, rounds=None):
        """Call two functions that return a `Run` by turns, so that both meet the same noise."""
        pairs = [(ours(), other()) for _ in range(rounds or self.rounds)]
        return Row(
            work,
            seconds=statistics.median(run.seconds for run, _ in pairs),
            other_seconds=statistics.median(run.seconds for _, run in pairs),
            ratio=statistics.median(one.seconds / two.seconds for one, two in pairs),
            max_ratio=max_ratio,
            memory=max(run.memory for run, _ in pairs),
            max_memory=max_memory,
        )

    def compare_to_tenth(self, work, large, small):
        """Compare runs on an input and on a tenth of it, by the limits on growth."""
        # This run fills the cache of compiled kernels.
        small()
        return self.compare(f"{work}, against a tenth", large, small, MAX_GROWTH, MAX_MEMORY)
