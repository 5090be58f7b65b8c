"""Describe the results of the commands for graph messages, mail, GDELT and Twitter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cormel_import.cli.summaries.phrases import (
    Lines,
    damaged_files,
    plural,
    repeats_clause,
    timings,
)
from cormel_import.cli.summaries.records import rejected_records, written_graph

if TYPE_CHECKING:
    from cormel_import.results import feeds as results

_INCOMPLETE_LISTS = {
    "unfinished": "has no last page",
    "protected": "is unknown: the account is protected",
    "unknown": "may not be whole: its pages do not say",
}


def messages_load(result: results.MessagesLoadResult) -> Lines:
    """Say how many messages were applied and rejected."""
    yield f"Applied {plural(result.applied, 'message')}."
    yield from rejected_records(result.rejected, "line")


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
    yield from written_graph(result.written)
    if result.out and not result.written.csv_folder:
        yield f"Wrote {result.out}."


def gkg_graph(result: results.GkgResult[results.WrittenGraph]) -> Lines:
    """Account for the articles, and describe the graph."""
    yield from _articles(result)
    yield from written_graph(result.written)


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
    yield from rejected_records(result.rejected, "page")
    yield from timings(result)
    yield from written_graph(result.written)


def _articles(result: results.GkgResult[Any]) -> Lines:
    yield f"Read {plural(result.articles, 'article')}{repeats_clause(result.repeats)}."
    yield from damaged_files(result)
    yield from rejected_records(result.rejected, "line")
    yield from timings(result)
