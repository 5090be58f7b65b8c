"""Show a run's progress and notices on standard error: as lines for a log, or as live bars."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cormel_import.cli.output import printable
from cormel_import.progress import Progress


class LineProgress(Progress):
    """Prints a line at the start and the end of each stage, and at each quarter of a part."""

    def __init__(self) -> None:
        super().__init__()
        self._quarters_shown: dict[str, int] = {}

    def begin(self, stage: str, steps: int | None) -> None:
        """Print the stage's name."""
        self.print_line(f"{stage} ...")

    def part_done(self, part: str, share: float) -> None:
        """Print the part's share if it has passed another quarter."""
        quarters = int(4 * share)
        if quarters > self._quarters_shown.get(part, 0):
            self._quarters_shown[part] = quarters
            self.print_line(f"  {printable(part)}: {'done' if share == 1 else f'{share:.0%}'}")

    def end(self, stage: str, seconds: float) -> None:
        """Print the stage's duration."""
        self.print_line(f"{stage}: {seconds:.1f} s")

    def notice(self, message: str) -> None:
        """Print the notice."""
        self.print_line(f"Note: {printable(message)}")

    def print_line(self, line: str) -> None:
        """Print a line on standard error at once."""
        print(line, file=sys.stderr, flush=True)


class BarProgress(LineProgress):
    """Shows a live bar for the current stage, and one for each of its parts."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
        )
        self.bars = progress.Progress(*columns, console=Console(stderr=True), transient=True)
        self._part_bars: dict[str, progress.TaskID] = {}

    def begin(self, stage: str, steps: int | None) -> None:
        """Add the stage's bar."""
        self.bars.add_task(stage, total=steps)
        self.bars.start()

    def advance(self) -> None:
        """Move the newest bar by one step."""
        self.bars.advance(self.bars.task_ids[-1])

    def part_done(self, part: str, share: float) -> None:
        """Move the part's bar, and add it first if it is new."""
        if part not in self._part_bars:
            self._part_bars[part] = self.bars.add_task(f"  {printable(part)}", total=1)
        self.bars.update(self._part_bars[part], completed=share)

    def end(self, stage: str, seconds: float) -> None:
        """Replace the stage's bars with a line that gives its duration."""
        while self._part_bars:
            _, bar = self._part_bars.popitem()
            self.bars.remove_task(bar)
        self.bars.remove_task(self.bars.task_ids[-1])
        if not self.bars.tasks:
            self.bars.stop()
        super().end(stage, seconds)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """Yield bars if standard error is a terminal, and otherwise lines."""
    progress = BarProgress() if sys.stderr.isatty() else LineProgress()
    try:
        yield progress
    except KeyboardInterrupt as error:
        progress.print_line(" ".join(["Interrupted.", *getattr(error, "__notes__", ())]))
        raise
    finally:
        if isinstance(progress, BarProgress):
            progress.bars.stop()
