"""The results of the other feeds' commands, as lines of text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cormel_import.cli.summaries import Lines, damaged, plural, repeats, seconds, server
from cormel_import.cli.terminal import table

if TYPE_CHECKING:
    from cormel_import.commands.destinations.databases import Written
    from cormel_import.commands.gkg import GkgRun, RdfWritten
    from cormel_import.commands.mail import DirectoryAdded, MailAdded, MailGraph
    from cormel_import.commands.messages import Consumed, MessagesLoaded
    from cormel_import.files.rejects import Rejects


def messages_loaded(result: MessagesLoaded) -> Lines:
    yield f"Applied {plural(result.applied, 'message')}."
    yield from _rejected(result.rejected)


def consumed(result: Consumed) -> Lines:
    yield (
        f"Applied {plural(result.applied, 'message')}; "
        f"sent {result.dead_lettered:,} to {result.dead_letter_queue}."
    )


def mail_added(result: MailAdded) -> Lines:
    yield f"Read {plural(result.rows, 'row')} from {plural(result.files, 'file')}."
    yield (
        f"Messages received: {result.received:,}; "
        f"skipped for lack of an address: {result.without_address:,}; "
        f"health probes: {result.probes:,}."
    )
    yield f"New pairs of message and recipient: {result.new_deliveries:,}."


def directory_added(result: DirectoryAdded) -> Lines:
    state = "Added" if result.is_new else "The store already has"
    yield f"{state} the directory of {result.date}, with {result.people:,} people."


def mail_graph(result: MailGraph) -> Lines:
    yield f"Directory: {result.directory_date or 'none for this period'}."
    yield from _written(result.written)
    if result.out:
        yield f"Wrote {result.out}."


def gkg_graph(result: GkgRun[Written]) -> Lines:
    yield from _articles(result)
    yield from _written(result.written)


def gkg_rdf(result: GkgRun[RdfWritten]) -> Lines:
    yield from _articles(result)
    yield f"Wrote {plural(result.written.statements, 'statement')} to {result.written.to}."


def _articles(result: GkgRun[Any]) -> Lines:
    yield f"Read {plural(result.articles, 'article')}{repeats(result.repeats)}."
    yield from damaged(result.damaged)
    yield from _rejected(result.rejected)
    yield from seconds(result.seconds)


def _written(written: Written) -> Lines:
    yield from table(("Label or type", "Count"), (written.nodes | written.relationships).items())
    if written.server:
        yield ""
        yield from server(written.server)


def _rejected(rejects: Rejects) -> Lines:
    if rejects.count:
        yield f"Set aside {plural(rejects.count, 'line')} in {rejects.file}:"
        yield from (f"  {line}" for line in rejects.first)
