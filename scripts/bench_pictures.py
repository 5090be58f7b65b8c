"""Time `draw`, `export` and `report` on one synthetic file of 24,499 trees, start-up included."""

import tempfile
from pathlib import Path

from measuring import command, hardware, seconds_and_memory, timed

from cormel_import.drawing.layout.tree_layouts import LAYOUTS

with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    command("generate", work / "in", "--files", 1, "--trees", 24_499)
    twenty = (
        work / "in",
        "--events",
        work / "in" / "fum.avro",
        "--sample",
        20,
        "--highlight",
        "each",
    )
    command("draw", *twenty, "--out", work / "warm-up.pdf")
    seconds = sum(
        timed(command, "draw", *twenty, "--layout", n, "--out", work / f"{n}.pdf") for n in LAYOUTS
    )
    print(f"{hardware()}\ndraw, 20 trees in 4 layouts, 80 pages: {seconds:.1f} s")
    for tool, name in (("gephi", "g.graphml"), ("gephi", "g.gexf"), ("yed", "y.graphml")):
        arguments = ("export", *(work / "in").glob("par_*"), "--for", tool, "--out", work / name)
        seconds, memory = seconds_and_memory(*arguments)
        print(f"export to {name}: {seconds:.1f} s, {memory / 2**20:.0f} MiB")
        (work / name).unlink()
    print(f"report: {timed(command, 'report', work / 'in', '--out', work / 'r.html'):.1f} s")
