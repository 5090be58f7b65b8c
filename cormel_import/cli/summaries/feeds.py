"""Describe the results of the commands for tables, graph messages, mail, GDELT and Twitter."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cormel_import.cli.output import table
from cormel_import.cli.summaries.database import server
from cormel_import.cli.summaries.phrases import (
    Lines,
    counts_table,
    damaged_files,
    import_instructions,
    plural,
    repeats_clause,
    timings,
)

if TYPE_CHECKING:
    from cormel_import.results import feeds as results
    from cormel_import.results.diagnostics import Rejects
    from cormel_import.results.tables import DraftResult, TablesResult
    from cormel_import.results.tables_export import TablesExportResult

# The headings of the counts of a mapping's entries. The rare ones are shown only if one is not 0.
_ENTRY_COLUMNS = {"name": "Entry", "source": "From", "rows": "Rows", "used": "Used"}
_RARE_ENTRY_COLUMNS = {
    "filtered": "Filtered",
    "empty_end": "Empty end",
    "skipped": "Skipped",
    "set_aside": "Rejected",
}
_INCOMPLETE_LISTS = {
    "unfinished": "has no last page",
    "protected": "is unknown: the account is protected",
    "unknown": "may not be whole: its pages do not say",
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
    yield from _rejects(result.rejected, "row")
    yield from timings(result)
    yield from _written(result.written)


def messages_load(result: results.MessagesLoadResult) -> Lines:
    """Say how many messages were applied and rejected."""
    yield f"Applied {plural(result.applied, 'message')}."
    yield from _rejects(result.rejected, "line")


def messages_consume(result: results.MessagesConsumeResult) -> Lines:
    """Say how many messages were applied and dead-lettered."""
    applied = plural(result.applied, "message")
    yield f"Applied {applied}; sent {result.dead_lettered:,} to {result.dead_letter_queue}."


def messages_publish(result: results.MessagesPublishResult) -> Lines:
    """Say how many messages were published."""
    yield f"Published {result.published:,} to {result.queue}."


def messages_purge(result: results.MessagesPurgeResult) -> Lines:
    """Say how many nodes were deleted."""
    yield f"Test nodes deleted: {result.deleted:,}."


def mail_add(result: results.MailAddResult) -> Lines:
    """Account for the rows of the logs."""
    yield f"Read {plural(result.rows, 'row')} from {plural(result.files, 'file')}."
    yield (
        f"Messages received: {result.received:,}; "
        f"skipped for lack of an address: {result.without_address:,}; "
        f"health probes: {result.probes:,}."
    )
    yield f"New pairs of message and recipient: {result.new_deliveries:,}."


def mail_directory(result: results.MailDirectoryResult) -> Lines:
    """Say whether the snapshot was new."""
    state = "Added" if result.is_new else "The store already has"
    people = "1 person" if result.people == 1 else f"{result.people:,} people"
    yield f"{state} the directory of {result.date}, with {people}."


def mail_graph(result: results.MailGraphResult) -> Lines:
    """Name the directory that was used, and describe the graph."""
    yield f"Directory: {result.directory_date or 'none for this period'}."
    yield from _written(result.written)
    if result.out and not result.written.csv_folder:
        yield f"Wrote {result.out}."


def gkg_graph(result: results.GkgResult[results.WrittenGraph]) -> Lines:
    """Account for the articles, and describe the graph."""
    yield from _articles(result)
    yield from _written(result.written)


def gkg_rdf(result: results.GkgResult[results.WrittenRdf]) -> Lines:
    """Account for the articles, and say where the statements went."""
    yield from _articles(result)
    yield f"Wrote {plural(result.written.statements, 'statement')} to {result.written.to}."


def twitter(result: results.TwitterResult) -> Lines:
    """Account for the pages and the lists, and describe the graph."""
    yield f"Read {plural(result.pages, 'page')}; lists of accounts: {len(result.lists):,}."
    for listed in result.lists:
        if listed["state"] in _INCOMPLETE_LISTS:
            problem = _INCOMPLETE_LISTS[listed["state"]]
            yield f"The {listed['kind']} list of {listed['account']} {problem}."
    if result.unknown_mentions:
        yield f"Left out {plural(result.unknown_mentions, 'mention')} without an id."
    yield from _rejects(result.rejected, "page")
    yield from timings(result)
    yield from _written(result.written)


def _articles(result: results.GkgResult[Any]) -> Lines:
    yield f"Read {plural(result.articles, 'article')}{repeats_clause(result.repeats)}."
    yield from damaged_files(result)
    yield from _rejects(result.rejected, "line")
    yield from timings(result)


def _written(written: results.WrittenGraph) -> Lines:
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


def _rejects(rejects: Rejects, noun: str) -> Lines:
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
