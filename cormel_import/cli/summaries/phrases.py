"""Provide the phrases and lines that the summaries of several commands share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from cormel_import.cli.output import table

if TYPE_CHECKING:
    from cormel_import.results.diagnostics import Diagnostics

Lines = Iterator[str]


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 tree` or `2,000 trees`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def repeats_clause(count: int) -> str:
    """Return the clause that adds the number of repeats to a sentence, if there are any."""
    return f"; {count:,} more were repeats" if count else ""


def counts_table(heading: str, nodes: Mapping[str, int], relationships: Mapping[str, int]) -> Lines:
    """Yield a table with a count for each label and each relationship type."""
    labels = [(label or "(no label)", count) for label, count in nodes.items()]
    yield from table(("Label or type", heading), [*labels, *relationships.items()])


def damaged_files(result: Diagnostics) -> Lines:
    """Yield a line for each file that was skipped."""
    for file in result.damaged:
        yield f"Left out: {file['name']} {file['cause']}."


def timings(result: Diagnostics) -> Lines:
    """Yield the line with the run's total time, and that of each stage."""
    stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in result.seconds.items())
    yield f"Seconds: {sum(result.seconds.values()):.1f} ({stages})"


def import_instructions(folder: str, post_import_file: str | None) -> Lines:
    """Yield the steps by which users import a folder of CSVs themselves."""
    yield f"The CSVs are in {folder}. To import them yourself, run in that folder:"
    yield "  neo4j-admin database import full @import.args"
    if post_import_file:
        yield f"Then run its {post_import_file}, for the values that the importer cannot read."
