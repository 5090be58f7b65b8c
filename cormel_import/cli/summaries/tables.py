"""Describe the results of the `tables` commands."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cormel_import.cli.output import table
from cormel_import.cli.summaries.phrases import Lines, plural, timings
from cormel_import.cli.summaries.records import rejected_records, written_graph

if TYPE_CHECKING:
    from cormel_import.results.tables import DraftResult, TablesResult
    from cormel_import.results.tables_export import TablesExportResult
    from cormel_import.results.tables_sync import TablesSyncResult

# The headings of the counts of a mapping's entries. The rare ones are shown only if one is not 0.
_ENTRY_COLUMNS = {"name": "Entry", "source": "From", "rows": "Rows", "used": "Used"}
_RARE_ENTRY_COLUMNS = {
    "filtered": "Filtered",
    "empty_end": "Empty end",
    "skipped": "Skipped",
    "set_aside": "Rejected",
}


def tables_generate(rows_per_file: Mapping[str, int]) -> Lines:
    """List the files that were written."""
    yield from table(("Synthetic file", "Rows"), rows_per_file.items())


def tables_schema(schema: Mapping[str, Any]) -> Lines:
    """Show the JSON Schema."""
    yield from json.dumps(schema, indent=2).splitlines()


def tables_draft(result: DraftResult) -> Lines:
    """List the guesses, and give the next command."""
    rows = [(guess["table"], guess["guess"], guess["certainty"]) for guess in result.guesses]
    yield from table(("Table", "Guess", "How sure"), rows)
    yield f"Wrote {result.out}. Next: cormel-import tables check {shlex.quote(result.out)}"


def tables_export(result: TablesExportResult) -> Lines:
    """List the files and what a load of them would lack, and give the command for that load."""
    files = (*result.nodes, *result.relationships)
    rows = [(file.name or "(no label)", file.file, file.rows) for file in files]
    yield from table(("Label or type", "File", "Rows"), rows)
    yield from result.differences
    yield from timings(result)
    yield f"To load it again: cormel-import tables load {shlex.quote(result.mapping)}"


def tables(result: TablesResult) -> Lines:
    """Account for the rows of each source and entry, and describe the graph."""
    yield from _account_for_rows(result)
    yield from written_graph(result.written)


def tables_sync(result: TablesSyncResult) -> Lines:
    """Account for the rows, and count the changes to each label and type."""
    yield from _account_for_rows(result)
    counts = [*result.nodes.items(), *result.relationships.items()]
    fields = ["created", "updated", "deleted", "unchanged"]
    has_kept = any(changes["kept"] for _, changes in counts)
    if has_kept:
        fields.append("kept")
    rows = [[name, *map(changes.get, fields)] for name, changes in counts]
    yield from table(["Label or type", *map(str.capitalize, fields)], rows)
    if has_kept:
        yield "Kept: these stay as they are stored, because a rejected row may stand for them."
    for name, count in result.detached.items():
        yield f"Deleted with their nodes: {plural(count, f'{name} relationship')}."
    if result.examples:
        yield ""
        yield "For example:"
        yield from (f"  {example['change']}  {example['text']}" for example in result.examples)
    if result.refusals:
        yield ""
        yield "A sync would stop before it writes:"
        yield from (f"  {refusal}" for refusal in result.refusals)
    if result.dry_run:
        yield ""
        yield "This was a dry run. Nothing was written."


def _account_for_rows(result: TablesResult | TablesSyncResult) -> Lines:
    for name, counts in result.sources.items():
        sentence = f"Read {plural(counts['rows'], 'row')} of {name}"
        if counts["malformed"]:
            sentence += f", {counts['malformed']:,} malformed and rejected"
        if counts["childless"]:
            sentence += f", {counts['childless']:,} with nothing to explode"
        yield f"{sentence}."
    columns = dict(_ENTRY_COLUMNS)
    for field, heading in _RARE_ENTRY_COLUMNS.items():
        if any(entry.get(field) for entry in result.entries):
            columns[field] = heading
    rows = [[entry.get(field) for field in columns] for entry in result.entries]
    yield ""
    yield from table(list(columns.values()), rows)
    yield ""
    yield from rejected_records(result.rejected, "row")
    yield from timings(result)
