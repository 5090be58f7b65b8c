"""Draw a run's timings: per stage, and per file."""

from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.outputs import check_output_file, output_file
from cormel_import.progress import Progress

NEO4J_STAGES = ("import", "start", "check", "indexes", "stop the old server", "restart")
_OURS, _NEO4J = "#0072B2", "#E69F00"


def check_plot(path: Path) -> None:
    """Refuse before a load what would fail after it."""
    require_extra("draw", "--plot", "matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CormelError(f"--plot {path} must end in .png, .svg or .pdf.")
    check_output_file(path, "--plot")


def plot_timings(progress: Progress, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(9, 7), layout="constrained")
    stages, files = figure.subplots(2, height_ratios=(3, 2))
    colours = [_NEO4J if name in NEO4J_STAGES else _OURS for name in progress.seconds]
    bars = stages.barh(list(progress.seconds), list(progress.seconds.values()), color=colours)
    stages.bar_label(bars, fmt="%.1f", padding=3)
    stages.invert_yaxis()
    stages.set(title=f"Stages: {sum(progress.seconds.values()):,.1f} s in all", xlabel="seconds")
    stages.legend(
        handles=[Patch(color=_OURS, label="cormel-import"), Patch(color=_NEO4J, label="Neo4j")]
    )
    per_file = list(progress.files.values())
    below = [0.0] * len(per_file)
    names = dict.fromkeys(stage for spent in per_file for stage in spent)
    for stage, colour in zip(names, ("#999999", "#56B4E9", _OURS, "#009E73"), strict=False):
        heights = [spent.get(stage, 0) for spent in per_file]
        files.bar(range(1, len(per_file) + 1), heights, bottom=below, label=stage, color=colour)
        below = [a + b for a, b in zip(below, heights, strict=True)]
    files.set(title="Work per file", xlabel="file, in input order", ylabel="seconds in a worker")
    files.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    files.legend(loc="upper left", bbox_to_anchor=(1, 1))
    for axes in (stages, files):
        axes.spines[["top", "right"]].set_visible(False)
    with output_file(path, "--plot") as draft:
        figure.savefig(draft, dpi=120)
