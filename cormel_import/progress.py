"""Record the stages and notices of a run, and let a front end show them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Records a run's timings and notices, and shows nothing.

    To follow a run, pass an instance of a subclass that overrides some of the hooks: `begin`,
    `advance`, `part_done`, `end` and `notice`.
    """

    def __init__(self) -> None:
        # The seconds spent in each stage.
        self.seconds: dict[str, float] = {}
        # For each input file, the seconds that workers spent on it in each stage.
        self.files: dict[str, dict[str, float]] = {}
        # The notices of the latest command.
        self.notices: list[str] = []
        # What to say in place of each text, such as a URL for the path of its temporary copy.
        self.aliases: dict[str, str] = {}

    def apply_aliases(self, text: str) -> str:
        """Return a text as the user should see it."""
        for original, alias in self.aliases.items():
            text = text.replace(original, alias)
        return text

    def spent_on(self, file: str, stage: str, seconds: float) -> None:
        """Add to the time that a stage has spent on one input file."""
        by_stage = self.files.setdefault(file, {})
        by_stage[stage] = round(by_stage.get(stage, 0) + seconds, 3)

    @contextmanager
    def stage(self, name: str, steps: int | None = None) -> Iterator[None]:
        """Time the block as a stage of the run, and call the hooks around it."""
        self.begin(name, steps)
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        self.seconds[name] = round(self.seconds.get(name, 0) + seconds, 3)
        self.end(name, seconds)

    def notify(self, message: str) -> None:
        """Record a notice for the command's result, and pass it to the `notice` hook."""
        message = self.apply_aliases(message)
        self.notices.append(message)
        self.notice(message)

    def begin(self, stage: str, steps: int | None) -> None:
        """Handle the start of a stage. `advance` will be called `steps` times, if that is known."""

    def advance(self) -> None:
        """Handle the end of one step of the current stage."""

    def part_done(self, part: str, share: float) -> None:
        """Handle news of one of a stage's parallel parts. Its `share` runs from 0 to 1."""

    def end(self, stage: str, seconds: float) -> None:
        """Handle the successful end of a stage."""

    def notice(self, message: str) -> None:
        """Handle a message that the user should see, and that does not stop the run."""
