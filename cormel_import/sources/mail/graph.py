"""The graph of a period's mail, with the directory of that time; and how an export draws it."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import cycle

import numpy as np
import polars as pl

from cormel_import.drawing import exchange as x
from cormel_import.drawing.exchange import Drawn
from cormel_import.drawing.palettes import EDGE
from cormel_import.errors import CormelError
from cormel_import.graph.keyed import PartBuilder
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.progress import Progress
from cormel_import.sources.mail import deliveries, store
from cormel_import.sources.mail.directory import Entry, ranks

SCHEMA = GraphSchema(("Person",), ("EMAILED", "REPORTS_TO"), (("Person", "address"),))
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")


@dataclass(frozen=True)
class View:
    """Both days are included. With `domains`, only addresses in one of them count."""

    since: date
    until: date
    undirected: bool
    min_weight: int
    domains: Sequence[str]

    def allows(self, address: str) -> bool:
        return not self.domains or address.rpartition("@")[2] in self.domains


def mail_graph(
    database: sqlite3.Connection, view: View, progress: Progress
) -> tuple[GraphPart, str | None]:
    """The graph, and the date of the directory that it uses."""
    weights: Counter[tuple[str, str]] = Counter()
    counted = deliveries.weights(database, view.since, view.until)
    if counted.unexpanded:
        progress.notice(
            f"{counted.unexpanded:,} emails to lists are left out, because no log says who was on "
            "the list. Add the logs of the server that expands them."
        )
    for (sender, recipient), weight in counted.emails.items():
        if view.allows(sender) and view.allows(recipient):
            swap = view.undirected and recipient < sender
            weights[(recipient, sender) if swap else (sender, recipient)] += weight
    edges = sorted(pair for pair, weight in weights.items() if weight >= view.min_weight)
    if not edges:
        raise CormelError("The store has no mail for this period, these domains and this weight.")
    day, entries = store.snapshot(database, view.until)
    rank, span = ranks(entries), Counter(entry.manager for entry in entries.values())
    builder = PartBuilder()
    for address in sorted({*filter(view.allows, rank), *(end for pair in edges for end in pair)}):
        entry = entries.get(address, Entry(None, {}))
        listed = (
            {"manager": entry.manager, "rank": rank[address], "span": span[address]}
            if address in rank
            else {}
        )
        builder.node(
            "Person",
            address,
            {"address": address, "domain": address.rpartition("@")[2]} | listed | entry.details,
        )
    for pair in edges:
        builder.relate(
            builder.node("Person", pair[0]),
            "EMAILED",
            builder.node("Person", pair[1]),
            weight=weights[pair],
        )
    for address, entry in entries.items():
        if entry.manager and view.allows(address) and view.allows(entry.manager):
            builder.relate(
                builder.node("Person", address), "REPORTS_TO", builder.node("Person", entry.manager)
            )
    return builder.part(), day


def drawn_mail(graph: GraphPart, undirected: bool) -> Drawn:
    """A spiral with the busiest people in the middle, coloured by department or else by domain.

    REPORTS_TO stays a property, `manager`: Gephi would add such an edge to the weight of the mail.
    """
    people, mail = graph.nodes["Person"], graph.relationships["EMAILED"]
    volume = sum(np.bincount(mail[end], mail["weight"], len(people)) for end in (START, END))
    place = np.argsort(np.argsort(-np.asarray(volume), kind="stable"))
    spiral = 30 * np.sqrt(place + 0.5) * np.exp(2.39996j * place)
    groups = people["department" if "department" in people.columns else "domain"].fill_null("")
    colours = dict(zip(groups.unique().sort(), cycle(_COLOURS), strict=False))
    looks = {
        x.NAME: people["address"],
        x.X: spiral.real.round(2),
        x.Y: spiral.imag.round(2),
        x.SIZE: (8 + 28 * np.sqrt(volume / np.max(volume))).round(2),
        x.COLOUR: groups.replace_strict(colours),
        x.SHAPE: ["ellipse"] * len(people),
    }
    constant = {x.NAME: "EMAILED", x.COLOUR: EDGE, x.WIDTH: 1.0}
    edges = mail.rename({"weight": x.WEIGHT}).with_columns(
        pl.lit(v).alias(n) for n, v in constant.items()
    )
    return Drawn([people.sort(ID).hstack(pl.DataFrame(looks))], [edges], directed=not undirected)
