"""Record captures from the command line."""

import argparse
import multiprocessing.connection
from pathlib import Path

from .capture import processes, record
from .scenarios import ANSWERS


def main() -> None:
    """Record each kind of capture with each seed, a few at a time."""
    parser = argparse.ArgumentParser(prog="python -m scripts.shop", description=main.__doc__)
    parser.add_argument("out", type=Path, help="the folder for the captures")
    parser.add_argument("--kinds", nargs="+", choices=list(ANSWERS), default=list(ANSWERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--seconds", type=float, default=30, help="the length of each capture")
    parser.add_argument("--jobs", type=int, default=2, help="how many to record at once")
    options = parser.parse_args()

    running = []
    for seed in options.seeds:
        for kind in options.kinds:
            while len(running) >= options.jobs:
                multiprocessing.connection.wait([process.sentinel for process in running])
                running = [process for process in running if process.is_alive()]
            print(f"Recording {kind}-{seed}", flush=True)
            arguments = (kind, seed, options.seconds, options.out)
            running.append(processes.Process(target=record, args=arguments))
            running[-1].start()
    for process in running:
        process.join()


if __name__ == "__main__":
    main()
