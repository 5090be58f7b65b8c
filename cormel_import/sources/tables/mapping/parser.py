"""Build a `TableMapping` from plain data that fits the JSON Schema.

Everything that can be checked without reading a table is checked here.
"""

import codecs
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cormel_import.files.decompression import is_encoding
from cormel_import.files.s3.urls import may_hold_password
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.databases.urls import is_database_url
from cormel_import.formats.tabular.chunks import ReadOptions, fold_name
from cormel_import.graph.schema import NO_LABEL
from cormel_import.sources.tables.mapping.errors import Location, MappingError, suggest_name
from cormel_import.sources.tables.mapping.index_parser import parse_graph_index, parse_index
from cormel_import.sources.tables.mapping.model import (
    CONTROL_CHARACTER,
    EndSpec,
    Entry,
    MappingText,
    MixedSpec,
    NameSpec,
    NodeEntry,
    PointSpec,
    PropertySpec,
    RelationshipEntry,
    Source,
    TableMapping,
    TypedTextSpec,
)

# The options of a source that only files have.
_FILE_OPTIONS = (
    "path",
    "format",
    "sheet",
    "header",
    "skip",
    "separator",
    "quote",
    "escape",
    "comment",
    "short_rows",
    "encoding",
    "version",
)


def parse_mapping(data: Any, frame_names: Collection[str]) -> TableMapping:
    """Parse a whole mapping. `frame_names` are the sources that the caller supplies as frames."""
    nodes = [
        _parse_node(entry, ("nodes", index)) for index, entry in enumerate(data.get("nodes", ()))
    ]
    relationships = [
        _parse_relationship(entry, ("relationships", index))
        for index, entry in enumerate(data.get("relationships", ()))
    ]
    entries: list[Entry] = [*nodes, *relationships]
    if not entries:
        raise MappingError((), "the mapping has no `nodes` and no `relationships`")

    declared: dict[str, Any] = {name: {} for name in frame_names} | data.get("sources", {})
    entries_by_source: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.source not in declared:
            hint = suggest_name(entry.source, declared)
            raise MappingError(
                (*entry.location, "from"), f"there is no source {entry.source}. {hint}"
            )
        entries_by_source.setdefault(entry.source, []).append(entry)

    sources = {}
    for name, source_entries in entries_by_source.items():
        source = parse_source(name, declared[name], source_entries, data.get("parameters", {}))
        if name in frame_names:
            source = replace(source, database=None)
        else:
            _check_origin(source, declared[name])
        sources[name] = source
    for name in frame_names:
        if name not in sources:
            hint = suggest_name(name, sources)
            raise MappingError((), f"no entry reads {name}, which was passed. {hint}")
    indexes = [
        parse_graph_index(definition, ("indexes", index))
        for index, definition in enumerate(data.get("indexes", ()))
    ]
    return TableMapping(sources, nodes, relationships, indexes)


def parse_source(
    name: str, definition: Any, entries: Sequence[Entry] = (), parameters: Mapping[str, str] = {}
) -> Source:
    """Parse a source from a path or a dictionary of options. `entries` are those that read it."""
    options: dict[str, Any] = {"path": definition} if isinstance(definition, str) else definition
    encoding = options.get("encoding", "utf-8")
    if not is_encoding(encoding):
        raise MappingError(("sources", name, "encoding"), f"there is no encoding {encoding}")
    separator = options.get("separator", "tab" if options.get("format") == "tsv" else None)
    expected_names = frozenset(
        fold_name(written.text) for entry in entries for written in entry.expressions()
    )
    requirements = tuple(entry.requirements() for entry in entries)
    read_options = ReadOptions(
        format=options.get("format"),
        header=options.get("header", True),
        columns=tuple(options.get("columns", ())),
        skip=options.get("skip"),
        separator="\t" if separator in ("tab", r"\t") else separator,
        quote=_empty_if_none(options.get("quote")),
        # The default reads UTF-8 with or without a byte order mark.
        encoding=None if codecs.lookup(encoding).name == "utf-8" else encoding,
        table=options.get("table", options.get("sheet")),
        # With `columns`, the mapping's names are not those in the file's header.
        expected_names=frozenset() if "columns" in options else expected_names,
        escape=options.get("escape"),
        nulls=tuple(map(str, _as_list(options.get("nulls", [])))),
        short_rows=options.get("short_rows", "reject"),
        comment=_empty_if_none(options.get("comment")),
        uses_every_column=not entries or any(needs.used is None for needs in requirements),
    )
    return Source(
        name=name,
        paths=_as_list(options.get("path", [])),
        read_options=read_options,
        decimal=options.get("decimal"),
        date_order=options.get("date_order"),
        types=options.get("types", {}),
        list_separators=options.get("split", {}),
        explode=_as_list(options.get("explode", [])),
        row_number=options.get("row_number"),
        first_row=options.get("first_row"),
        min_rows=options.get("min_rows"),
        version=str(options["version"]) if "version" in options else None,
        database=options.get("database"),
        query=Query(options["query"], parameters) if "query" in options else None,
        requirements=requirements,
    )


def _check_origin(source: Source, definition: Any) -> None:
    """Raise unless a source has files, or else a table or a query of a database."""
    if any(is_database_url(path) or may_hold_password(path) for path in source.paths):
        raise MappingError(
            (*source.location, "path"),
            "a database is no path. Name its URL under `databases`, and write "
            "{database: NAME, table: TABLE} here",
        )
    if source.database is None:
        if source.query:
            raise MappingError((*source.location, "query"), "`query` goes with `database`")
        if not source.paths:
            raise MappingError(source.location, "`path` is missing")
        return
    for option in definition:
        if option in _FILE_OPTIONS:
            raise MappingError(
                (*source.location, option), f"`{option}` does not go with `database`"
            )
    if bool(source.query) == bool(source.read_options.table):
        raise MappingError(source.location, "`database` goes with either `table` or `query`")


def _parse_node(entry: dict[str, Any], location: Location) -> NodeEntry:
    if "id" not in entry:
        for required in ("label", "key"):
            if required not in entry:
                raise MappingError(location, f"`{required}` is missing")
    elif "key" in entry:
        raise MappingError((*location, "id"), "an entry has either `key` or `id`")
    if "label" not in entry and ("labels" in entry or "indexes" in entry):
        raise MappingError(location, "`label` is missing")
    key = _parse_texts(entry.get("key", []), (*location, "key"))
    if len(set(key)) < len(key):
        raise MappingError((*location, "key"), "the key has a property twice")
    properties = None
    if "properties" in entry:
        properties = _parse_properties(entry["properties"], (*location, "properties"))
    return NodeEntry(
        location=location,
        source=entry["from"],
        where=_parse_where(entry, location),
        properties=properties,
        label=_parse_name(entry.get("label", NO_LABEL), (*location, "label")),
        extra_labels=[
            _parse_name(label, (*location, "labels", index))
            for index, label in enumerate(_as_list(entry.get("labels", [])))
        ],
        key=key,
        indexes=[
            parse_index(definition, (*location, "indexes", index))
            for index, definition in enumerate(_as_list(entry.get("indexes", [])))
        ],
        transient_id=MappingText(entry["id"], (*location, "id")) if "id" in entry else None,
        duplicates=entry.get("duplicates", "reject"),
        scope=_parse_scope(entry),
    )


def _parse_relationship(entry: dict[str, Any], location: Location) -> RelationshipEntry:
    return RelationshipEntry(
        location=location,
        source=entry["from"],
        where=_parse_where(entry, location),
        properties=_parse_properties(entry.get("properties", []), (*location, "properties")),
        type=_parse_name(entry["type"], (*location, "type")),
        start=_parse_end(entry["start"], (*location, "start")),
        end=_parse_end(entry["end"], (*location, "end")),
        missing=entry.get("missing", "reject"),
        merges_repeats=entry.get("repeats") == "merge",
        scope=_parse_scope(entry),
    )


def _parse_scope(entry: dict[str, Any]) -> dict[str, str]:
    """Return the scope's values as text, in the order of their names."""
    return {name: str(value) for name, value in sorted(entry.get("scope", {}).items())}


def _parse_end(definition: Any, location: Location) -> EndSpec:
    """Parse an end in any of its forms: `value`, `{Label: value}` or `{Label: {key: value}}`."""
    if not isinstance(definition, dict):
        return EndSpec(location, None, _parse_texts(definition, location), key_names=None)
    ((label, values),) = definition.items()
    _check_name(label, location)
    if not isinstance(values, dict):
        return EndSpec(location, label, _parse_texts(values, (*location, label)), key_names=None)
    key_values = [MappingText(text, (*location, label, name)) for name, text in values.items()]
    return EndSpec(location, label, key_values, key_names=list(values))


def _parse_name(definition: Any, location: Location) -> NameSpec:
    """Parse a label or a type: a fixed name, or `{from: expression}`."""
    if isinstance(definition, dict):
        return NameSpec(MappingText(definition["from"], location), is_dynamic=True)
    _check_name(definition, location)
    return NameSpec(MappingText(definition, location), is_dynamic=False)


def _check_name(name: str, location: Location) -> None:
    if re.search(CONTROL_CHARACTER, name):
        raise MappingError(
            location, f"{name!r} has a control character, which a label or a type cannot have"
        )


def _parse_properties(definition: Any, location: Location) -> dict[str, PropertySpec]:
    """Parse a list of columns, or a dictionary from property names to expressions and points."""
    if isinstance(definition, list):
        return {column.text: column for column in _parse_texts(definition, location)}
    properties: dict[str, PropertySpec] = {}
    for name, value in definition.items():
        if isinstance(value, list):
            alternatives = (_parse_value(item, (*location, name)) for item in value)
            properties[name] = MixedSpec(tuple(alternatives))
        elif isinstance(value, str) or "type" in value:
            properties[name] = _parse_value(value, (*location, name))
        else:
            properties[name] = PointSpec(
                MappingText(value["latitude"], (*location, name, "latitude")),
                MappingText(value["longitude"], (*location, name, "longitude")),
            )
    return properties


def _parse_value(definition: Any, location: Location) -> MappingText | TypedTextSpec:
    if isinstance(definition, str):
        return MappingText(definition, location)
    return TypedTextSpec(definition["type"], MappingText(definition["value"], location))


def _parse_where(entry: dict[str, Any], location: Location) -> MappingText | None:
    return MappingText(entry["where"], (*location, "where")) if "where" in entry else None


def _parse_texts(definition: Any, location: Location) -> list[MappingText]:
    """Parse one text or a list of them."""
    return [
        MappingText(text, (*location, index)) for index, text in enumerate(_as_list(definition))
    ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _empty_if_none(option: str | None) -> str | None:
    """Turn the word `none` into empty text. None itself means that the option is not set."""
    return "" if option == "none" else option
