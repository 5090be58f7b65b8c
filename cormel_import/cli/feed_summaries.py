"""The results of the other feeds' commands, as lines of text."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

from cormel_import.cli.summaries import Lines, damaged, own_import, plural, repeats, seconds, server
from cormel_import.cli.terminal import table

if TYPE_CHECKING:
    from cormel_import.api.gkg import GkgRun, RdfWritten
    from cormel_import.api.mail import DirectoryAdded, MailAdded, MailGraph
    from cormel_import.api.messages import Consumed, MessagesLoaded
    from cormel_import.api.tables import Drafted, TablesRun
    from cormel_import.api.twitter import TwitterRun
    from cormel_import.destinations.files import Written
    from cormel_import.files.rejects import Rejects


_LISTS = {
    "unfinished": "has no last page",
    "protected": "is unknown: the account is protected",
    "unknown": "may not be whole: its pages do not say",
}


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


def shop(rows: dict[str, int]) -> Lines:
    yield from table(("Synthetic file", "Rows"), rows.items())


def drafted(result: Drafted) -> Lines:
    yield from table(
        ("Table", "Guess", "How sure"), ([*own.values()][:3] for own in result.guesses)
    )
    yield f"Wrote {result.out}. Next: cormel-import tables check {shlex.quote(result.out)}"


def tables_graph(result: TablesRun) -> Lines:
    for name, own in result.sources.items():
        others = {"malformed": "malformed and set aside", "childless": "with nothing to explode"}
        notes = "".join(f", {own[what]:,} {words}" for what, words in others.items() if own[what])
        yield f"Read {plural(own['rows'], 'row')} of {name}{notes}."
    columns = {"name": "Entry", "source": "From", "rows": "Rows", "used": "Used"}
    further = {
        "filtered": "Filtered",
        "empty_end": "Empty end",
        "skipped": "Skipped",
        "set_aside": "Set aside",
    }
    columns |= {
        what: words for what, words in further.items() if any(e[what] for e in result.entries)
    }
    yield ""
    yield from table(
        list(columns.values()), ([e[what] for what in columns] for e in result.entries)
    )
    yield ""
    yield from _rejected(result.rejected, "row")
    yield from seconds(result.seconds)
    yield from _written(result.written)


def twitter_graph(result: TwitterRun) -> Lines:
    yield f"Read {plural(result.pages, 'page')}; lists of accounts: {len(result.lists):,}."
    for own in (own for own in result.lists if own["state"] in _LISTS):
        yield f"The {own['kind']} list of {own['account']} {_LISTS[own['state']]}."
    if result.unknown_mentions:
        yield f"Left out {plural(result.unknown_mentions, 'mention')} without an id."
    yield from _rejected(result.rejected, "page")
    yield from seconds(result.seconds)
    yield from _written(result.written)


def _articles(result: GkgRun[Any]) -> Lines:
    yield f"Read {plural(result.articles, 'article')}{repeats(result.repeats)}."
    yield from damaged(result.damaged)
    yield from _rejected(result.rejected)
    yield from seconds(result.seconds)


def _written(written: Written) -> Lines:
    yield from table(
        ("Label or type", "Count"), [*written.nodes.items(), *written.relationships.items()]
    )
    for label, count in written.changed_nodes.items():
        yield f"Changed {plural(count, f'stored {label} node')}."
    if written.already_there:
        yield f"The database already had {plural(written.already_there, 'more relationship')}."
    if written.csv_folder:
        yield from own_import(written.csv_folder, written.mending)
    if written.server:
        yield ""
        yield from server(written.server)


def _rejected(rejects: Rejects, noun: str = "line") -> Lines:
    if rejects.count:
        some = plural(rejects.count, noun)
        yield (
            f"Set aside {some} in {rejects.file}:" if rejects.file else f"A load sets aside {some}:"
        )
        yield from (f"  {line}" for line in rejects.first)
        yield "By reason:"
        by_count = sorted(rejects.reasons.items(), key=lambda counted: -counted[1])
        width = len(f"{rejects.count:,}")
        yield from (f"  {count:>{width},}  {reason}" for reason, count in by_count)
