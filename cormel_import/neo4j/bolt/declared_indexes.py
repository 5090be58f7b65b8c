"""Read a database's indexes as declarations, and make it have those that a user has declared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.graph.indexes import (
    ANALYZER,
    DIMENSIONS,
    RANGE_KINDS,
    DeclaredIndex,
    conventional_name,
)
from cormel_import.neo4j.bolt.cypher_text import literal, quote_name
from cormel_import.neo4j.bolt.index_definitions import IndexDefinition, create_definitions
from cormel_import.neo4j.bolt.indexes import drop_index
from cormel_import.neo4j.bolt.load_record import is_record_index
from cormel_import.progress import Progress

_DEFAULT_ANALYZER = "standard-no-stop-words"


class IndexPlan(NamedTuple):
    """Holds an index to create, and the existing ones that are in its way."""

    wanted: DeclaredIndex
    replaced: list[DeclaredIndex]


def read_indexes(session: Session) -> list[DeclaredIndex]:
    """Return the indexes and uniqueness constraints, less the built-in ones and the load record."""
    rows = session.run(
        "SHOW INDEXES YIELD name, type, entityType, labelsOrTypes, properties, owningConstraint, "
        "options WHERE type <> 'LOOKUP'"
    ).data()
    return [
        DeclaredIndex(
            kind="unique" if row["owningConstraint"] else row["type"].lower(),
            owners=tuple(row["labelsOrTypes"]),
            properties=tuple(row["properties"]),
            name=row["name"],
            on_relationships=row["entityType"] != "NODE",
            settings=row["options"].get("indexConfig") or {},
        )
        for row in rows
        if not is_record_index(row["name"])
    ]


def plan_indexes(
    session: Session, declared: Sequence[DeclaredIndex], is_new_store: bool
) -> list[IndexPlan]:
    """Return the declared indexes that are missing, or that exist in another form.

    In a new store, a declaration overrides whatever was carried over. In a running database it
    replaces only an earlier form of itself, since applications may use any other index by name.
    """
    existing = read_indexes(session) if declared else []
    plans = []
    for index in declared:
        rivals = [
            other for other in existing if other.name == index.name or other.target == index.target
        ]
        if any(_satisfies(other, index, is_new_store) for other in rivals):
            continue
        for other in rivals:
            if not (is_new_store or _is_earlier_form(other, index)):
                raise CormelError(
                    f"The index {index.name} cannot be created beside the database's {other.kind} "
                    f"index {other.name} on {', '.join(other.owners)}"
                    f"({', '.join(other.properties)}). Nothing was written. Change the `name` in "
                    f"the mapping, or run: {_drop_statement(other)};"
                )
        if not is_new_store:
            _check_analyzer(session, index)
        plans.append(IndexPlan(index, rivals))
    return plans


def apply_plans(session: Session, plans: Sequence[IndexPlan], progress: Progress) -> dict[str, str]:
    """Create the indexes and wait until they are online. Return why any failed, by name."""
    for index, replaced in plans:
        for other in replaced:
            if other.kind == "unique":
                session.run(_drop_statement(other)).consume()
            else:
                drop_index(session, other.name)
            change = "built again" if other.name == index.name else f"replaced by {index.name}"
            progress.notify(f"The index {other.name} is {change}, as the mapping now declares it.")
    definitions = [
        IndexDefinition(index.name, declaration_statement(index), index.kind == "unique", [])
        for index, _ in plans
    ]
    return create_definitions(session, definitions)


def declaration_statement(index: DeclaredIndex) -> str:
    """Return the Cypher that creates the index."""
    owners = "|".join(map(quote_name, index.owners))
    pattern = f"()-[x:{owners}]-()" if index.on_relationships else f"(x:{owners})"
    head = f"{quote_name(index.name)} FOR {pattern}"
    properties = ", ".join(f"x.{quote_name(name)}" for name in index.properties)
    if index.kind == "unique":
        return f"CREATE CONSTRAINT {head} REQUIRE ({properties}) IS UNIQUE"
    indexed = f"EACH [{properties}]" if index.kind == "fulltext" else f"({properties})"
    statement = f"CREATE {index.kind.upper()} INDEX {head} ON {indexed}"
    if not index.settings:
        return statement
    settings = ",".join(
        f"{quote_name(name)}: {literal(value)}" for name, value in index.settings.items()
    )
    return f"{statement} OPTIONS {{indexConfig: {{{settings}}}}}"


def count_unindexed_vectors(session: Session, index: DeclaredIndex) -> int:
    """Count the nodes that a vector index leaves out because their value has another length."""
    if index.kind != "vector" or index.on_relationships or DIMENSIONS not in index.settings:
        return 0
    value = f"x.{quote_name(index.properties[0])}"
    cypher = (
        f"MATCH (x:{quote_name(index.owners[0])}) WHERE {value} IS NOT NULL AND "
        f"CASE WHEN {value} IS :: LIST<ANY> THEN size({value}) <> $size ELSE true END "
        "RETURN count(x)"
    )
    return int(session.run(cypher, size=index.settings[DIMENSIONS]).value()[0])


def index_from_json(fields: dict[str, Any]) -> DeclaredIndex:
    """Return the index that `dataclasses.asdict` has turned into these fields."""
    index = DeclaredIndex(**fields)
    return replace(index, owners=tuple(index.owners), properties=tuple(index.properties))


def _check_analyzer(session: Session, index: DeclaredIndex) -> None:
    """Raise for an unknown analyzer, which would otherwise show only once the old index is gone."""
    if ANALYZER not in index.settings:
        return
    known = session.run("CALL db.index.fulltext.listAvailableAnalyzers() YIELD analyzer").value()
    if index.settings[ANALYZER] not in known:
        raise CormelError(
            f"The index {index.name} asks for the analyzer {index.settings[ANALYZER]}, which Neo4j "
            f"lacks. Nothing was written. It has: {', '.join(sorted(known))}."
        )


def _satisfies(existing: DeclaredIndex, index: DeclaredIndex, needs_name: bool) -> bool:
    if existing.target != index.target:
        return False
    if index.kind in RANGE_KINDS:
        # No query names such an index, and a constraint does the work of a range index too.
        if existing.kind == "unique" and index.kind == "range":
            return True
        return existing.kind == index.kind and (existing.name == index.name or not needs_name)
    wanted = {ANALYZER: _DEFAULT_ANALYZER} if index.kind == "fulltext" else {}
    wanted |= index.settings
    return existing.name == index.name and all(
        str(existing.settings.get(name)).lower() == str(value).lower()
        for name, value in wanted.items()
    )


def _is_earlier_form(existing: DeclaredIndex, index: DeclaredIndex) -> bool:
    """Return True if the existing index differs only as a change of the declaration would."""
    names = (index.name, conventional_name(existing.kind, existing.owners, existing.properties))
    is_same_kind = existing.kind == index.kind and existing.owners == index.owners
    return is_same_kind and existing.name in names and existing.kind != "unique"


def _drop_statement(index: DeclaredIndex) -> str:
    return f"DROP {'CONSTRAINT' if index.kind == 'unique' else 'INDEX'} {quote_name(index.name)}"
