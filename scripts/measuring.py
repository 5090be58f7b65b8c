"""What the benchmarks share: timing a command, its memory, and fastavro as the yardstick."""

import multiprocessing
import os
import platform
import subprocess
import sys
import time

import fastavro
import psutil
from targets.harness import run_program

PROCESSES = os.cpu_count()
COMMAND = [sys.executable, "-m", "cormel_import"]


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments):
    """Run cormel-import, start-up and all, and return what it prints."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def seconds_and_memory(*arguments):
    """The memory is the peak of all the command's processes together, sampled 10 times a second."""
    run = run_program(*COMMAND, *arguments)
    return run.seconds, run.memory


def _read(path):
    with path.open("rb") as stream:
        for _ in fastavro.reader(stream):
            pass


def fastavro_reads(files):
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        pool.map(_read, files, chunksize=1)


def hardware():
    memory = psutil.virtual_memory().total / 2**30
    return f"{PROCESSES} cores, {memory:.0f} GiB, {platform.system()} {platform.machine()}"
