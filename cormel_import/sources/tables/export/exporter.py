"""Export a database's graph into a folder, and find what a load of it would not bring back."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.formats.tabular.chunks import MAX_COLUMNS
from cormel_import.graph.indexes import KINDS, DeclaredIndex
from cormel_import.graph.schema import NO_LABEL
from cormel_import.neo4j.bolt.declared_indexes import read_indexes
from cormel_import.neo4j.bolt.stored_schema import count_each
from cormel_import.neo4j.bolt.write_lock import SessionFactory
from cormel_import.progress import Progress
from cormel_import.sources.tables.export.mapping_writer import mapping_text
from cormel_import.sources.tables.export.reading import (
    NODES,
    RELATIONSHIPS,
    Elements,
    list_pages,
    read_pages,
)
from cormel_import.sources.tables.export.tables import (
    END_ID,
    NODE_ID,
    START_ID,
    ExportedTable,
    TableCollector,
    UniqueNames,
)
from cormel_import.sources.tables.mapping.document import MAX_MAPPING_BYTES
from cormel_import.sources.tables.mapping.model import CONTROL_CHARACTER, MAX_NAME_CHARACTERS
from cormel_import.sources.tables.transform.prescan import MAX_NAMES

MAPPING_FILE = "mapping.yaml"
_UNLABELLED = "unlabelled"
# The rows of all tables are spilled once they take this much memory.
BUFFER_BYTES = 8 << 20


class Export(NamedTuple):
    """Holds the files of an export, and a sentence for each thing that its load would lack."""

    nodes: list[ExportedTable]
    relationships: list[ExportedTable]
    indexes: list[DeclaredIndex]
    differences: list[str]


class _Counts(NamedTuple):
    nodes: int
    relationships: int


def export_graph(
    new_session: SessionFactory, folder: Path, scratch: Path, progress: Progress
) -> Export:
    """Write the Parquet files and MAPPING_FILE into `folder`."""
    with new_session() as session:
        counts = _count_all(session)
        if not counts.nodes:
            raise CormelError("The database has no nodes, so there is nothing to export.")
        all_indexes = sorted(read_indexes(session), key=lambda index: index.name)
        indexes = list(filter(_can_be_declared, all_indexes))
        differences = list(_schema_differences(session, all_indexes))
        choose_label = _label_chooser(session, indexes)
        nodes = _collect(new_session, NODES, choose_label, scratch, progress)
        relationships = _collect(new_session, RELATIONSHIPS, _only_type, scratch, progress)
        read_counts = _Counts(_count_rows(nodes), _count_rows(relationships))
        if read_counts != counts or _count_all(session) != counts:
            raise CormelError(
                "The graph changed while it was being read. Nothing was written. Export it again "
                "while nothing writes to it."
            )
    file_names = UniqueNames()

    def write(table: TableCollector) -> ExportedTable:
        stem = file_names.claim(table.owner or _UNLABELLED)
        return table.write(folder / f"{stem}.parquet")

    with progress.stage("write files"):
        node_files = list(map(write, nodes))
        relationship_files = list(map(write, relationships))
    differences += _empty_bytes_differences([*nodes, *relationships])
    differences += _width_differences([*node_files, *relationship_files])
    export = Export(node_files, relationship_files, indexes, differences)
    _write_mapping(export, folder / MAPPING_FILE)
    return export


def _count_all(session: Session) -> _Counts:
    (nodes,) = session.run("MATCH () RETURN count(*)").value()
    (relationships,) = session.run("MATCH ()-[]->() RETURN count(*)").value()
    return _Counts(nodes, relationships)


def _count_rows(tables: list[TableCollector]) -> int:
    return sum(table.rows for table in tables)


def _only_type(types: list[str]) -> str:
    (name,) = types
    return name


def _label_chooser(session: Session, indexes: list[DeclaredIndex]) -> Callable[[list[str]], str]:
    """Return the function that picks, among a node's labels, the one whose file it goes to."""
    counts = count_each(session, session.run("CALL db.labels()").value(), is_label=True)
    keyed = {
        index.owners[0]
        for index in indexes
        if index.kind == "unique" and not index.on_relationships
    }
    further_labels: dict[str, set[str]] = defaultdict(set)

    def rank(label: str) -> tuple[bool, int, str]:
        return label not in keyed, -counts.get(label, 0), label

    def choose(labels: list[str]) -> str:
        chosen = min(labels, key=rank, default=NO_LABEL)
        further_labels[chosen].update(label for label in labels if label != chosen)
        if len(further_labels[chosen]) > MAX_NAMES:
            raise CormelError(
                f"{chosen} nodes have more than {MAX_NAMES:,} further labels, which a mapping "
                "cannot load. Nothing was written."
            )
        return chosen

    return choose


def _collect(
    new_session: SessionFactory,
    elements: Elements,
    choose_owner: Callable[[list[str]], str],
    scratch: Path,
    progress: Progress,
) -> list[TableCollector]:
    """Read all nodes or all relationships. Return their tables, in order of name."""
    id_columns = (NODE_ID,) if elements is NODES else (START_ID, END_ID)
    with new_session() as session:
        pages = list_pages(session, elements)
    tables: dict[str, TableCollector] = {}
    buffered_bytes = 0
    with progress.stage(f"read {elements.noun}", len(pages)):
        for groups in read_pages(new_session, elements, pages):
            by_owner = defaultdict(list)
            for group in groups:
                _check_names(group.owners, [name for name, _ in group.columns])
                by_owner[choose_owner(group.owners)].append(group)
            for owner, owned in by_owner.items():
                if owner not in tables:
                    stem = scratch / f"{elements.noun}-{len(tables)}"
                    tables[owner] = TableCollector(owner, id_columns, stem)
                buffered_bytes += tables[owner].add(owned)
            if buffered_bytes > BUFFER_BYTES:
                buffered_bytes = 0
                for table in tables.values():
                    table.spill()
            progress.advance()
    return [tables[owner] for owner in sorted(tables)]


def _check_names(owners: list[str], properties: list[str]) -> None:
    """Raise for a label, a type or a property name that a mapping cannot give."""
    for name in (*owners, *properties):
        if len(name) > MAX_NAME_CHARACTERS:
            cause = f"is longer than {MAX_NAME_CHARACTERS:,} characters"
        elif name in owners and re.search(CONTROL_CHARACTER, name):
            cause = "has a control character"
        else:
            continue
        raise CormelError(
            f"The name {name[:80]!r} {cause}, so a mapping cannot load it. Nothing was written. "
            "Rename it, and export again."
        )


def _can_be_declared(index: DeclaredIndex) -> bool:
    if index.kind == "vector":
        return len(index.owners) == len(index.properties) == 1
    return index.kind in KINDS


def _schema_differences(session: Session, indexes: list[DeclaredIndex]) -> Iterator[str]:
    """Yield a sentence for each index or constraint that a mapping cannot declare."""
    lacking = {index.name for index in indexes if not _can_be_declared(index)}
    rows = session.run("SHOW INDEXES YIELD name, createStatement").values()
    rows = [row for row in rows if row[0] in lacking]
    rows += session.run(
        "SHOW CONSTRAINTS YIELD name, type, createStatement WHERE NOT type ENDS WITH 'UNIQUENESS' "
        "RETURN name, createStatement"
    ).values()
    for name, statement in rows:
        yield f"A mapping cannot declare {name}, which was made by: {statement}"


def _empty_bytes_differences(tables: list[TableCollector]) -> Iterator[str]:
    """Yield a sentence for each property that has empty byte arrays."""
    for table in tables:
        for name, count in table.empty_bytes.items():
            yield (
                f"{table.owner or _UNLABELLED}.{name} is an empty byte array in {count:,} of its "
                "rows. The file has those, but a load leaves them out."
            )


def _width_differences(tables: list[ExportedTable]) -> Iterator[str]:
    """Yield a sentence for each file that has too many columns to be loaded."""
    for table in tables:
        if len(table.structure) + sum(map(len, table.properties.values())) > MAX_COLUMNS:
            yield f"{table.file.name} has more than the {MAX_COLUMNS:,} columns that a load takes."


def _write_mapping(export: Export, path: Path) -> None:
    """Write the mapping, unless it is too large to be read again."""
    text = mapping_text(export.nodes, export.relationships, export.indexes)
    if len(text) > MAX_MAPPING_BYTES:
        raise CormelError(
            f"The graph has too many labels, types and properties for a mapping of "
            f"{MAX_MAPPING_BYTES >> 20} MiB. Nothing was written."
        )
    path.write_text(text, "utf-8")
