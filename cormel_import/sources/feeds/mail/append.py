"""Extend the mail graph of a running database, so that it equals one load of both periods.

Weights cannot simply be added. The periods may overlap, `--min-weight` applies to the total, and
logs that were added since can change old counts, or show that an address was a list. So an append
recounts the stored period and the new one together, and makes the database match the result.

The generic appender adds and overwrites. This module first removes what the new graph lacks. It
learns the stored period and options from the database's load record.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from cormel_import.engine.spill import SpilledPart
from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END_KEY, ID, START_KEY
from cormel_import.progress import Progress
from cormel_import.sources.feeds.load_record import read_entry, write_entry
from cormel_import.sources.feeds.mail.directory import Directory, person_properties
from cormel_import.sources.feeds.mail.schema import (
    EMAILED,
    PERSON,
    REPORTS_TO,
    MailSelection,
    SelectionJson,
)
from cormel_import.sources.feeds.mail.store import StoreFingerprint, has_grown_from

if TYPE_CHECKING:
    from neo4j import Session

RECORD_KEY = "mail"
_ROWS_PER_TRANSACTION = 10_000
_TYPES = (EMAILED.type, REPORTS_TO.type)
_ONE_DAY = timedelta(days=1)
_NOTHING_WRITTEN = "Nothing was appended."
# Other sources have Person nodes too. Ours are those whose key is their address.
_IS_OURS = "{0}.address = {0}.key AND {0}.domain IS NOT NULL"
_MATCH_OUR_PEOPLE = f"MATCH (a:{PERSON}) WHERE {_IS_OURS.format('a')}"
_MATCH_PERSON = f"MATCH (a:{PERSON} {{key: row[0]}})"

# An address, with a null for each property that its person loses.
_Removal = tuple[str, dict[str, None]]


class MailRecord(TypedDict):
    """Holds what a database remembers of its mail graph."""

    selection: SelectionJson
    store: StoreFingerprint


@dataclass
class _MailGraph:
    # The properties of each person, by address.
    people: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The weight of each relationship, or None, by its start, end and type.
    relationships: dict[tuple[str, str, str], int | None] = field(default_factory=dict)


class MailAppend:
    """Checks one append against the database, and prepares the database for it."""

    def __init__(self, session: "Session", progress: Progress) -> None:
        self._session = session
        self._progress = progress
        has_mail = bool(session.run(f"{_MATCH_OUR_PEOPLE} RETURN 1 LIMIT 1").value())
        # A record outlives the deletion of its graph, and then says nothing.
        self._record: MailRecord | None = read_entry(session, RECORD_KEY) if has_mail else None

    def check_store(self, store: sqlite3.Connection, path: Path) -> None:
        """Raise unless the store still has the mail from which the stored graph was counted."""
        if self._record and not has_grown_from(store, self._record["store"]):
            raise CormelError(
                f"{path} is not the store that the database's mail came from, or is an older copy "
                f"of it. {_NOTHING_WRITTEN} Add the new logs to that store and append from it, or "
                "load a new database."
            )

    def extend_selection(self, selection: MailSelection) -> MailSelection:
        """Return the selection of both periods. Raise if no single load could give both."""
        if not self._record:
            return selection
        stored = self._record["selection"]
        stored_options = _describe_options(stored)
        new_options = _describe_options(selection.to_json())
        if new_options != stored_options:
            raise CormelError(
                f"The database's mail was loaded with {stored_options}, and this append has "
                f"{new_options}. {_NOTHING_WRITTEN} Pass the same options, or load a new database."
            )
        stored_since = date.fromisoformat(stored["since"])
        stored_until = date.fromisoformat(stored["until"])
        advice = None
        if selection.since - stored_until > _ONE_DAY:
            advice = f"ends on {stored_until}", f"--since {stored_until + _ONE_DAY}"
        elif stored_since - selection.until > _ONE_DAY:
            advice = f"starts on {stored_since}", f"--until {stored_since - _ONE_DAY}"
        if advice:
            edge, option = advice
            raise CormelError(
                f"The database's mail {edge}, so this period would leave a gap. "
                f"{_NOTHING_WRITTEN} Pass {option}, or load a new database."
            )
        since = min(selection.since, stored_since)
        until = max(selection.until, stored_until)
        return replace(selection, since=since, until=until, domains=stored["domains"])

    def prepare_database(
        self, parts: Iterable[SpilledPart], record: MailRecord, directories: Iterable[Directory]
    ) -> None:
        """Record the new graph's selection, and remove whatever that graph does not have.

        `directories` are all those of the store, which tell our properties from the user's.
        All checks come before the first write. Every later step can be repeated.
        """
        new = _read_new_graph(parts)
        stored = self._read_stored_graph()
        removals = _stale_properties(stored, new, directories)
        if stored.people and not self._record and not _are_same(stored, new, removals):
            raise CormelError(
                "The database has mail, but no record of its period and options, and it is not "
                f"the graph that these options give. {_NOTHING_WRITTEN} First append with the "
                "options that it was loaded with, which records them, or load a new database."
            )
        stale_people = [[address] for address in stored.people if address not in new.people]
        self._check_deletable(stale_people)

        write_entry(self._session, RECORD_KEY, record)
        stale_relationships = [key for key in stored.relationships if key not in new.relationships]
        for type_name in _TYPES:
            pairs = [[start, end] for start, end, name in stale_relationships if name == type_name]
            relationship = f"(a)-[r:{type_name}]->(:{PERSON} {{key: row[1]}})"
            self._write(pairs, f"{_MATCH_PERSON} MATCH {relationship} DELETE r")
        self._write(stale_people, f"{_MATCH_PERSON} DELETE a")
        # Setting a property to null removes it.
        self._write(removals, f"{_MATCH_PERSON} SET a += row[1]")

        new_weights = sum(
            new.relationships.get(key, weight) != weight
            for key, weight in stored.relationships.items()
        )
        changes = {
            "weights changed": new_weights,
            "relationships removed": len(stale_relationships),
            "people removed": len(stale_people),
            "people who lost a directory property": len(removals),
        }
        if any(changes.values()):
            listed = "; ".join(f"{name}: {count:,}" for name, count in changes.items() if count)
            self._progress.notify(f"Counting the stored and the new mail together gave: {listed}.")

    def _read_stored_graph(self) -> _MailGraph:
        graph = _MailGraph()
        people = self._session.run(f"{_MATCH_OUR_PEOPLE} RETURN a.key, properties(a)")
        for address, properties in people:
            graph.people[address] = properties
        relationships = self._session.run(
            f"{_MATCH_OUR_PEOPLE} MATCH (a)-[r:{'|'.join(_TYPES)}]->(b:{PERSON}) "
            f"WHERE {_IS_OURS.format('b')} RETURN a.key, b.key, type(r), r.weight"
        )
        for start, end, type_name, weight in relationships:
            graph.relationships[start, end, type_name] = weight
        return graph

    def _check_deletable(self, people: list[list[str]]) -> None:
        """Raise if one of these people has a relationship that is no part of the mail graph."""
        cypher = (
            f"UNWIND $rows AS row {_MATCH_PERSON} MATCH (a)-[r]-(b) WHERE NOT "
            f"coalesce(type(r) IN $types AND b:{PERSON} AND {_IS_OURS.format('b')}, false) "
            "RETURN a.key, type(r) LIMIT 1"
        )
        if people and (rows := self._session.run(cypher, rows=people, types=_TYPES).values()):
            address, type_name = rows[0]
            raise CormelError(
                f"{address} is no longer in the mail graph, but has a relationship {type_name} "
                f"that mail did not make. {_NOTHING_WRITTEN} Delete that relationship, or load a "
                "new database."
            )

    def _write(self, rows: Sequence[Sequence[object]], cypher: str) -> None:
        """Run `cypher` with each of `rows` as `row`, in batches."""
        for start in range(0, len(rows), _ROWS_PER_TRANSACTION):
            batch = rows[start : start + _ROWS_PER_TRANSACTION]
            self._session.run(f"UNWIND $rows AS row {cypher}", rows=batch).consume()


def _describe_options(selection: SelectionJson) -> str:
    """Return the options besides the period, as a text that is equal for equal options."""
    options = [f"--min-weight {selection['min_weight']}"]
    if selection["undirected"]:
        options.append("--undirected")
    options += [f"--domain {domain}" for domain in sorted(set(selection["domains"]))]
    return " ".join(options)


def _read_new_graph(parts: Iterable[SpilledPart]) -> _MailGraph:
    graph = _MailGraph()
    for spilled in parts:
        part = spilled.read()
        for people in part.nodes.values():
            for person in people.drop(ID).iter_rows(named=True):
                graph.people[person[KEY]] = person
        for type_name, table in part.relationships.items():
            weights = table["weight"] if "weight" in table else [None] * len(table)
            for start, end, weight in zip(table[START_KEY], table[END_KEY], weights, strict=True):
                graph.relationships[start, end, type_name] = weight
    return graph


def _are_same(stored: _MailGraph, new: _MailGraph, removals: list[_Removal]) -> bool:
    """Return True if writing the new graph would change nothing in the stored one."""
    if stored.relationships != new.relationships or stored.people.keys() != new.people.keys():
        return False
    return not removals and all(
        stored.people[address].get(name) == value
        for address, person in new.people.items()
        for name, value in person.items()
        if value is not None
    )


def _stale_properties(
    stored: _MailGraph, new: _MailGraph, directories: Iterable[Directory]
) -> list[_Removal]:
    """Return the values that some directory gave to a person, and that the new graph lacks.

    Any other stored value is the user's, even if a directory has a column of the same name.
    """
    candidates = [
        (address, name, value)
        for address, properties in stored.people.items()
        for name, value in properties.items()
        if address in new.people and new.people[address].get(name) is None
    ]
    removals: dict[str, dict[str, None]] = {}
    for people in map(person_properties, directories if candidates else ()):
        for address, name, value in candidates:
            if people.get(address, {}).get(name) == value:
                removals.setdefault(address, {})[name] = None
    return list(removals.items())
