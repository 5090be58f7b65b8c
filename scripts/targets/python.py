"""Time commands as Python calls, against the command line, on small and on large inputs."""

import re
import shutil
import sys
from functools import partial

from targets.harness import PROJECT, run_program
from targets.span_inputs import synthetic_messages, write_copies
from targets.tpch import tpch_parquet

# A call runs the same code as its command, so anything above this is not noise.
MAX_RATIO = 1.25
_SCRIPT = """
import sys
import cormel_import

if __name__ == "__main__":
    getattr(cormel_import, sys.argv[1])(sys.argv[2], out=sys.argv[3])
"""


def measure(bench):
    script = bench.folder / "call.py"
    script.write_text(_SCRIPT)

    def call(command, source):
        function = "incident_report" if command == "report" else re.sub("[ -]", "_", command)
        out = bench.folder / "out"
        out.mkdir()
        try:
            arguments = (sys.executable, script, function, source, out / "result")
            return run_program(*arguments, environment={"PYTHONPATH": str(PROJECT)})
        finally:
            shutil.rmtree(out)

    for size, factor in (("small", 1), ("large", bench.scaled(100))):
        trees = bench.folder / f"trees-{size}"
        bench.command("generate", trees, "--files", 2, "--trees", 500 * factor)
        spans = bench.folder / f"spans-{size}"
        write_copies(spans, synthetic_messages(bench.folder, 100), 3 * factor, "protobuf")
        for command, noun, source in (
            ("build-csv", "trees", trees),
            ("report", "trees", trees),
            ("build-csv", "spans", spans),
            ("report", "spans", spans),
            ("tables build-csv", "tables", tpch_parquet(bench.folder, 0.003 * factor)),
        ):
            yardstick = partial(bench.write, *command.split(), source)
            # This run fills the cache of compiled kernels.
            yardstick()
            work = f"`{command}` on a {size} input of {noun} from Python, against the command line"
            yield bench.compare(work, partial(call, command, source), yardstick, MAX_RATIO)
