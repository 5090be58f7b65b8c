"""A period's mail, with the directory of that time, as a keyed source."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.engine.keyed.parts import KeyedPart, KeyedRelationships
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import CormelError
from cormel_import.graph.schema import (
    KEY,
    GraphSchema,
    GraphSize,
    Label,
    Property,
    RelationshipPattern,
    RelationshipType,
)
from cormel_import.graph.tables import END_KEY, START_KEY
from cormel_import.sources.feeds.mail import deliveries, store
from cormel_import.sources.feeds.mail.directory import Entry, ranks

PERSON = "Person"
EMAILED, REPORTS_TO = (
    RelationshipPattern(PERSON, "EMAILED", PERSON),
    RelationshipPattern(PERSON, "REPORTS_TO", PERSON),
)
PAIRS_PER_PART = 500_000

_ENDS = {START_KEY: pl.String, END_KEY: pl.String}
_DOMAIN = pl.col(KEY).str.split("@").list.last()


@dataclass(frozen=True)
class View:
    """Both days are included. With `domains`, only addresses in one of them count."""

    since: date
    until: date
    undirected: bool
    min_weight: int
    domains: list[str]

    def allows(self, address: str) -> bool:
        return not self.domains or address.rpartition("@")[2] in self.domains


def mail_source(path: Path, view: View) -> tuple[KeyedSource, str | None]:
    """The source, and the date of the directory that it uses."""
    with store.open_store(path, writing=False) as database:
        day, entries = store.snapshot(database, view.until)
        people, pairs = store.sizes(database)
    details = dict.fromkeys(name for entry in entries.values() for name in entry.details)
    properties = {"manager": Property(pl.String)}
    properties |= dict.fromkeys(("rank", "span"), Property(pl.Int64))
    properties |= dict.fromkeys(details, Property(pl.String))
    person = Label(properties, ("address",), derived={"address": pl.col(KEY), "domain": _DOMAIN})
    among_people = ((PERSON, PERSON),)
    types = {
        EMAILED.type: RelationshipType(among_people, {"weight": Property(pl.Int64)}),
        REPORTS_TO.type: RelationshipType(among_people),
    }
    size = GraphSize(people, min(pairs, 200 * people), values=8 * people, text_bytes=150 * people)
    source = KeyedSource(
        GraphSchema({PERSON: person}, types),
        [path],
        options=asdict(view) | {"since": str(view.since), "until": str(view.until)},
        estimate=lambda: size,
        plan=lambda *_: [path.absolute()],
        read=partial(_read, view, entries, person),
    )
    return source, day


def _read(view: View, entries: dict[str, Entry], person: Label, path: Path) -> Iterator[KeyedPart]:
    with store.open_store(path, writing=False) as database:
        counted = deliveries.weights(database, view.since, view.until)
    weights: Counter[tuple[str, str]] = Counter()
    for (sender, recipient), weight in counted.emails.items():
        if view.allows(sender) and view.allows(recipient):
            swap = view.undirected and recipient < sender
            weights[(recipient, sender) if swap else (sender, recipient)] += weight
    heavy = sorted((*pair, weight) for pair, weight in weights.items() if weight >= view.min_weight)
    if not heavy:
        raise CormelError("The store has no mail for this period, these domains and this weight.")
    yield _directory(view, entries, person, Counter(unexpanded=counted.unexpanded))
    emailed = pl.DataFrame(heavy, _ENDS | {"weight": pl.Int64}, orient="row")
    for pairs in emailed.iter_slices(PAIRS_PER_PART):
        yield KeyedPart(relationships=[KeyedRelationships(EMAILED, pairs)])


def _directory(
    view: View, entries: dict[str, Entry], person: Label, counts: Counter[str]
) -> KeyedPart:
    span = Counter(entry.manager for entry in entries.values())
    people: list[dict[str, object]] = []
    reports = []
    for address, rank in sorted(ranks(entries).items()):
        entry = entries.get(address, Entry(None, {}))
        if view.allows(address):
            place = {"manager": entry.manager, "rank": rank, "span": span[address]}
            people.append({KEY: address, **place, **entry.details})
            if entry.manager and view.allows(entry.manager):
                reports.append((address, entry.manager))
    nodes = pl.DataFrame(people, person.dtypes)
    return KeyedPart(
        {PERSON: nodes},
        [KeyedRelationships(REPORTS_TO, pl.DataFrame(reports, _ENDS, orient="row"))],
        counts,
    )
