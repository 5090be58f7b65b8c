"""Plot where a run spent its time, by stage and by file, for the option `--plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.errors import CormelError
from cormel_import.extras import require_extra
from cormel_import.files.outputs import check_output_file, output_file
from cormel_import.progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The stages in which we only wait for Neo4j.
NEO4J_STAGES = ("import", "start", "check", "indexes", "stop the old server", "restart")
_OUR_COLOUR = "#0072B2"
_NEO4J_COLOUR = "#E69F00"
_FILE_STAGE_COLOURS = ("#999999", "#56B4E9", _OUR_COLOUR, "#009E73")


def check_plot(path: Path) -> None:
    """Raise now, before a long load, if the plot could not be written after it."""
    require_extra("draw", "--plot", "matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CormelError(f"--plot {path} must end in .png, .svg or .pdf.")
    check_output_file(path, "--plot")


def plot_timings(progress: Progress, path: Path) -> None:
    """Write a figure with a bar for each stage, and a stacked bar for each file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    stage_axes, file_axes = figure.subplots(2, height_ratios=(3, 2))
    _plot_stages(stage_axes, progress)
    _plot_files(file_axes, progress)
    for axes in (stage_axes, file_axes):
        axes.spines[["top", "right"]].set_visible(False)
    with output_file(path, "--plot") as draft:
        figure.savefig(draft, dpi=120)


def _plot_stages(axes: "Axes", progress: Progress) -> None:
    from matplotlib.patches import Patch

    stages = list(progress.seconds)
    seconds = list(progress.seconds.values())
    colours = [_NEO4J_COLOUR if stage in NEO4J_STAGES else _OUR_COLOUR for stage in stages]
    bars = axes.barh(stages, seconds, color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.invert_yaxis()
    axes.set(title=f"Stages: {sum(seconds):,.1f} s in all", xlabel="seconds")
    legend = [
        Patch(color=_OUR_COLOUR, label="cormel-import"),
        Patch(color=_NEO4J_COLOUR, label="Neo4j"),
    ]
    axes.legend(handles=legend)


def _plot_files(axes: "Axes", progress: Progress) -> None:
    from matplotlib.ticker import MaxNLocator

    file_timings = list(progress.files.values())
    file_numbers = range(1, len(file_timings) + 1)
    stages = dict.fromkeys(stage for timings in file_timings for stage in timings)
    bottoms = [0.0] * len(file_timings)
    for stage, colour in zip(stages, _FILE_STAGE_COLOURS, strict=False):
        heights = [timings.get(stage, 0) for timings in file_timings]
        axes.bar(file_numbers, heights, bottom=bottoms, label=stage, color=colour)
        bottoms = [bottom + height for bottom, height in zip(bottoms, heights, strict=True)]
    axes.set(title="Work per file", xlabel="file, in input order", ylabel="seconds in a worker")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
