"""What the report is for either source: its result, how many trees it compares, and its page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.api import signatures
from cormel_import.files.input_paths import as_paths
from cormel_import.report.analysis import Analysis
from cormel_import.report.html.page import Setting, render
from cormel_import.report.statistics.centrality import transaction_centrality
from cormel_import.sources.events.tables import write_csv

# Of more, a random sample is compared.
MOST_TREES, MOST_CALLS = 20_000, 300_000


@dataclass(frozen=True)
class Answered:
    """`findings` are `cormel_import.report.findings.Finding`s, the weightiest first.

    `failed` and `healthy` count the whole input, and `compared` the trees that were searched.
    """

    out: str
    findings: list[Any]
    conclusion: str
    failed_by: str
    failed: int
    healthy: int
    compared: dict[str, int]
    unexplained: int
    first_time: str | None
    last_time: str | None
    latency: dict[str, list[dict[str, Any]]]
    centrality: list[dict[str, Any]]
    warnings: list[str]
    damaged: list[dict[str, str]]
    seconds: dict[str, float]

    @property
    def is_sample(self) -> bool:
        return sum(self.compared.values()) < self.failed + self.healthy


def redact_damage(
    damaged: list[dict[str, str]], redact: Callable[[str], str]
) -> list[dict[str, str]]:
    """Mask the names of damaged files and their causes, which may quote the files."""
    # Each pass over the input reports a damaged file again.
    files = dict.fromkeys((file["name"], file["cause"]) for file in damaged)
    return [{"name": redact(name), "cause": redact(cause)} for name, cause in files]


@dataclass(frozen=True)
class Targets:
    """The drafts of the page, and of any `--centrality` file."""

    page: Path
    scores: Path | None

    def write(
        self,
        result: Answered,
        analysis: Analysis,
        options: signatures.IncidentReport,
        **setting: Any,
    ) -> None:
        words = [word for column in options.columns for word in ("--column", column)]
        words += ["--skip-damaged"] * options.skip_damaged
        paths = as_paths(options.inputs), as_paths(options.events)
        with options.progress.stage("write the page"):
            text = render(result, analysis, Setting(*paths, words, Path(options.out), **setting))
            self.page.write_text(text, encoding="utf-8")
            if self.scores:
                write_csv(transaction_centrality(analysis.incident.traces), self.scores)
