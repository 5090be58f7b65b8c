"""Provide one period's mail, with the directory of that time, as a keyed source."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.keyed.pipeline import ResolvedGraph
from cormel_import.engine.source import KeyedSource
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY, GraphSize, Label
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.progress import Progress
from cormel_import.results.manifest import SourceDetails
from cormel_import.sources.feeds.load_record import new_record
from cormel_import.sources.feeds.mail.append import RECORD_KEY, MailAppend, MailRecord
from cormel_import.sources.feeds.mail.deliveries import count_emails
from cormel_import.sources.feeds.mail.directory import Directory, person_properties
from cormel_import.sources.feeds.mail.schema import (
    EMAILED,
    PERSON,
    REPORTS_TO,
    MailSelection,
    mail_schema,
)
from cormel_import.sources.feeds.mail.store import (
    count_addresses,
    fingerprint_store,
    open_store,
    read_all_snapshots,
    read_snapshot,
)

if TYPE_CHECKING:
    from neo4j import Session

PAIRS_PER_PART = 500_000
# The size estimate assumes that a person writes to at most this many others, on average.
_MAX_CONTACTS = 200
_END_COLUMNS = {START_KEY: pl.String, END_KEY: pl.String}
_NO_MAIL = "The store has no mail for this period, these domains and this weight."


@dataclass(frozen=True)
class MailSource:
    """Holds the source of a mail graph, and the date of the directory snapshot that it uses."""

    source: KeyedSource
    directory_date: str | None


def open_mail_source(
    store_path: Path, selection: MailSelection, session: "Session | None", progress: Progress
) -> MailSource:
    """Open the graph of the selected mail.

    An append passes its `session`. The source then covers the database's period too, and prepares
    the database before the graph is written to it (see `append`).
    """
    append = None
    with open_store(store_path, writing=False) as store:
        if selection.since > selection.until:
            raise CormelError(_NO_MAIL)
        if session:
            append = MailAppend(session, progress)
            append.check_store(store, store_path)
            selection = append.extend_selection(selection)
        directory_date, directory = read_snapshot(store, selection.until)
        people = count_addresses(store)
        fingerprint = fingerprint_store(store)
    details = list(dict.fromkeys(name for entry in directory.values() for name in entry.details))
    schema = mail_schema(details)
    record = MailRecord(selection=selection.to_json(), store=fingerprint)

    def finish(_workers: Workers, graph: ResolvedGraph[Any]) -> SourceDetails:
        if append:
            with open_store(store_path, writing=False) as store:
                append.prepare_database(graph.parts, record, read_all_snapshots(store))
        return {"load_record": new_record(RECORD_KEY, record)}

    pairs = min(fingerprint["row_counts"]["recipient"], _MAX_CONTACTS * people)
    size = GraphSize(people, pairs, values=8 * people, text_bytes=150 * people)
    source = KeyedSource(
        schema,
        [store_path],
        options={**selection.to_json()},
        estimate=lambda: size,
        plan=lambda *_: [store_path.absolute()],
        read=partial(_read_parts, selection, directory, schema.labels[PERSON]),
        finish=finish,
        finish_needs_keys=True,
    )
    return MailSource(source, directory_date)


def _read_parts(
    selection: MailSelection, directory: Directory, person: Label, store_path: Path
) -> Iterator[KeyedPart]:
    """Yield the directory's people, and then the emails. The engine adds the other people."""
    with open_store(store_path, writing=False) as store:
        emails = count_emails(store, selection.since, selection.until)
    weights: Counter[tuple[str, str]] = Counter()
    for (sender, recipient), count in emails.by_pair.items():
        if selection.includes(sender) and selection.includes(recipient):
            is_reversed = selection.undirected and recipient < sender
            weights[(recipient, sender) if is_reversed else (sender, recipient)] += count
    rows = sorted(
        (*pair, weight) for pair, weight in weights.items() if weight >= selection.min_weight
    )
    if not rows:
        raise CormelError(_NO_MAIL)
    yield _directory_part(selection, directory, person, Counter(unexpanded=emails.unexpanded))
    emailed = pl.DataFrame(rows, _END_COLUMNS | {"weight": pl.Int64}, orient="row")
    for pairs in emailed.iter_slices(PAIRS_PER_PART):
        yield KeyedPart(relationships=[KeyedRelationships(EMAILED, pairs)])


def _directory_part(
    selection: MailSelection, directory: Directory, person: Label, counts: Counter[str]
) -> KeyedPart:
    people = [
        {KEY: address, **properties}
        for address, properties in person_properties(directory).items()
        if selection.includes(address)
    ]
    reporting_lines = [
        (row[KEY], manager)
        for row in people
        if isinstance(manager := row["manager"], str) and selection.includes(manager)
    ]
    reports_to = pl.DataFrame(reporting_lines, _END_COLUMNS, orient="row")
    return KeyedPart(
        {PERSON: pl.DataFrame(people, person.dtypes)},
        [KeyedRelationships(REPORTS_TO, reports_to)],
        counts,
    )
