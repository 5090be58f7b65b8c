"""Describe the graph and the rejected records of a command for tables or feeds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cormel_import.cli.summaries.database import server
from cormel_import.cli.summaries.phrases import Lines, counts_table, import_instructions, plural

if TYPE_CHECKING:
    from cormel_import.results.diagnostics import Rejects
    from cormel_import.results.feeds import WrittenGraph


def written_graph(written: WrittenGraph) -> Lines:
    """Count what a destination was given, and say how to reach it."""
    yield from counts_table("Count", written.nodes, written.relationships)
    for label, count in written.changed_nodes.items():
        yield f"Changed {plural(count, f'stored {label} node')}."
    if written.already_there:
        yield f"The database already had {plural(written.already_there, 'more relationship')}."
    if written.csv_folder:
        yield from import_instructions(written.csv_folder, written.mending)
    if written.server:
        yield ""
        yield from server(written.server)


def rejected_records(rejects: Rejects, noun: str) -> Lines:
    """List the first rejected records, and count all by their reasons."""
    if not rejects:
        return
    records = plural(rejects.count, noun)
    if rejects.file:
        yield f"Rejected {records}, now in {rejects.file}:"
    else:
        yield f"A load would reject {records}:"
    yield from (f"  {line}" for line in rejects.first)
    yield "By reason:"
    width = len(f"{rejects.count:,}")
    for reason, count in sorted(rejects.reasons.items(), key=lambda item: -item[1]):
        yield f"  {count:>{width},}  {reason}"
