"""A mapping as it was written: its sources and entries, checked as far as no data is needed."""

import codecs
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cormel_import.files.decompression import is_encoding
from cormel_import.formats.tabular.chunks import Reading, folded
from cormel_import.sources.tables.mapping.errors import At, Mistake, nearest

# In the importer's CSV, one of these separates a node's labels.
BAD_NAME = r"[\x00-\x1f]"
MAX_NAME_CHARACTERS = 1_000


@dataclass(frozen=True)
class Text:
    """A name or a value, and where it stands."""

    text: str
    at: At = field(compare=False)


@dataclass(frozen=True)
class Point:
    latitude: Text
    longitude: Text


@dataclass(frozen=True)
class Name:
    """A label or a type; or, if `is_value`, what gives one for each row."""

    given: Text
    is_value: bool


@dataclass(frozen=True)
class Needs:
    """What an entry needs of a row: values in `required`, and the right types in `used`.

    Both have the texts of values, of which some are columns. `used` is None for every column.
    """

    required: tuple[str, ...]
    used: tuple[str, ...] | None


@dataclass(frozen=True)
class Source:
    name: str
    paths: list[str]
    reading: Reading
    decimal: str | None = None
    date_order: str | None = None
    types: dict[str, str] = field(default_factory=dict)
    split: dict[str, str] = field(default_factory=dict)
    explode: list[str] = field(default_factory=list)
    row_number: str | None = None
    first_row: int | None = None
    needs: tuple[Needs, ...] = ()

    @property
    def at(self) -> At:
        return ("sources", self.name)


@dataclass(frozen=True)
class NodeEntry:
    """`properties` is None for every column."""

    at: At
    source: str
    where: Text | None
    properties: dict[str, Text | Point] | None
    label: Name
    labels: list[Name]
    key: list[Text]
    indexes: list[Text]
    duplicates: str

    def values(self) -> Iterator[Text]:
        yield from _values(self.where, self.properties or {}, [self.label, *self.labels])
        yield from (n for n in (*self.key, *self.indexes) if n.text not in (self.properties or {}))

    def needs(self) -> Needs:
        """Return what a row must have to give a node."""
        properties = self.properties or {}
        key = (properties.get(_matching(name.text, properties) or "", name) for name in self.key)
        used = None if self.properties is None else tuple(value.text for value in self.values())
        return Needs(tuple(value.text for value in key if isinstance(value, Text)), used)


@dataclass(frozen=True)
class End:
    """Without a label, a node of any. `key` names the values' properties, if the mapping does."""

    at: At
    label: str | None
    values: list[Text]
    key: list[str] | None


@dataclass(frozen=True)
class LinkEntry:
    at: At
    source: str
    where: Text | None
    properties: dict[str, Text | Point]
    type: Name
    start: End
    end: End
    missing: str
    merges: bool

    def values(self) -> Iterator[Text]:
        yield from _values(self.where, self.properties, [self.type])
        yield from (*self.start.values, *self.end.values)

    def needs(self) -> Needs:
        """Return what a row must have to give a relationship."""
        ends = tuple(value.text for value in (*self.start.values, *self.end.values))
        return Needs(ends, tuple(value.text for value in self.values()))


@dataclass(frozen=True)
class TableMapping:
    """`sources` has those that are used, in input order: as the entries first name them."""

    sources: dict[str, Source]
    nodes: list[NodeEntry]
    relationships: list[LinkEntry]

    @property
    def entries(self) -> list[NodeEntry | LinkEntry]:
        return [*self.nodes, *self.relationships]


def parse_mapping(data: Any, given: Mapping[str, object]) -> TableMapping:
    """`data` fits the JSON Schema. `given` has the sources that the caller supplies."""
    nodes = [_node(entry, ("nodes", n)) for n, entry in enumerate(data.get("nodes", ()))]
    listed = enumerate(data.get("relationships", ()))
    links = [_link(entry, ("relationships", n)) for n, entry in listed]
    entries: list[NodeEntry | LinkEntry] = [*nodes, *links]
    if not entries:
        raise Mistake((), "the mapping has no `nodes` and no `relationships`")
    declared: dict[str, Any] = {name: {} for name in given} | data.get("sources", {})
    for entry in entries:
        if entry.source not in declared:
            hint = nearest(entry.source, declared)
            raise Mistake((*entry.at, "from"), f"there is no source {entry.source}. {hint}")
    sources = {}
    for name in dict.fromkeys(entry.source for entry in entries):
        values = (value for entry in entries if entry.source == name for value in entry.values())
        sources[name] = parse_source(
            name, declared[name], frozenset(folded(v.text) for v in values)
        )
        needs = tuple(entry.needs() for entry in entries if entry.source == name)
        uses_every_column = any(need.used is None for need in needs)
        reading = replace(sources[name].reading, uses_every_column=uses_every_column)
        sources[name] = replace(sources[name], needs=needs, reading=reading)
        if not sources[name].paths and name not in given:
            raise Mistake(("sources", name), "`path` is missing")
    for name in given.keys() - sources.keys():
        raise Mistake((), f"no entry reads {name}, which was passed. {nearest(name, sources)}")
    return TableMapping(sources, nodes, links)


def parse_source(name: str, given: Any, expected: frozenset[str] = frozenset()) -> Source:
    """Make a source of its options. `expected` has names by which its header can be told."""
    options: dict[str, Any] = {"path": given} if isinstance(given, str) else given
    encoding = options.get("encoding", "utf-8")
    if not is_encoding(encoding):
        raise Mistake(("sources", name, "encoding"), f"there is no encoding {encoding}")
    separator = options.get("separator", "tab" if options.get("format") == "tsv" else None)
    reading = Reading(
        format=options.get("format"),
        header=options.get("header", True),
        columns=tuple(options.get("columns", ())),
        skip=options.get("skip"),
        separator="\t" if separator in ("tab", r"\t") else separator,
        quote=_empty_for_none(options.get("quote")),
        # UTF-8 is read with or without a byte order mark.
        encoding=None if codecs.lookup(encoding).name == "utf-8" else encoding,
        table=options.get("table", options.get("sheet")),
        expected=frozenset() if "columns" in options else expected,
        escape=options.get("escape"),
        nulls=tuple(map(str, _listed(options.get("nulls", [])))),
        short_rows=options.get("short_rows", "reject"),
        comment=_empty_for_none(options.get("comment")),
    )
    return Source(
        name,
        _listed(options.get("path", [])),
        reading,
        options.get("decimal"),
        options.get("date_order"),
        options.get("types", {}),
        options.get("split", {}),
        _listed(options.get("explode", [])),
        options.get("row_number"),
        options.get("first_row"),
    )


def _matching(name: str, names: Collection[str]) -> str | None:
    """Return the name itself if it is among these, or else one that differs in case or spacing."""
    if name in names:
        return name
    return next((other for other in names if folded(other) == folded(name)), None)


def _empty_for_none(given: str | None) -> str | None:
    return "" if given == "none" else given


def _node(entry: dict[str, Any], at: At) -> NodeEntry:
    key = _texts(entry["key"], (*at, "key"))
    if len(set(key)) < len(key):
        raise Mistake((*at, "key"), "the key has a property twice")
    further = enumerate(_listed(entry.get("labels", [])))
    return NodeEntry(
        at,
        entry["from"],
        _where(entry, at),
        _properties(entry["properties"], (*at, "properties")) if "properties" in entry else None,
        _name(entry["label"], (*at, "label")),
        [_name(label, (*at, "labels", n)) for n, label in further],
        key,
        _texts(entry.get("indexes", []), (*at, "indexes")),
        entry.get("duplicates", "reject"),
    )


def _link(entry: dict[str, Any], at: At) -> LinkEntry:
    return LinkEntry(
        at,
        entry["from"],
        _where(entry, at),
        _properties(entry.get("properties", []), (*at, "properties")),
        _name(entry["type"], (*at, "type")),
        _end(entry["start"], (*at, "start")),
        _end(entry["end"], (*at, "end")),
        entry.get("missing", "reject"),
        entry.get("repeats") == "merge",
    )


def _end(given: Any, at: At) -> End:
    if not isinstance(given, dict):
        return End(at, None, _texts(given, at), None)
    ((label, values),) = given.items()
    _name(label, at)
    if isinstance(values, dict):
        return End(at, label, [Text(v, (*at, label, n)) for n, v in values.items()], list(values))
    return End(at, label, _texts(values, (*at, label)), None)


def _name(given: Any, at: At) -> Name:
    if isinstance(given, dict):
        return Name(Text(given["from"], at), is_value=True)
    if re.search(BAD_NAME, given):
        raise Mistake(at, f"{given!r} has a control character, which a label or a type cannot have")
    return Name(Text(given, at), is_value=False)


def _properties(given: Any, at: At) -> dict[str, Text | Point]:
    if isinstance(given, list):
        return {own.text: own for own in _texts(given, at)}
    return {
        name: Text(value, (*at, name))
        if isinstance(value, str)
        else Point(*(Text(value[part], (*at, name, part)) for part in ("latitude", "longitude")))
        for name, value in given.items()
    }


def _where(entry: dict[str, Any], at: At) -> Text | None:
    return Text(entry["where"], (*at, "where")) if "where" in entry else None


def _texts(given: Any, at: At) -> list[Text]:
    return [Text(text, (*at, n)) for n, text in enumerate(_listed(given))]


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _values(
    where: Text | None, properties: dict[str, Text | Point], names: list[Name]
) -> Iterator[Text]:
    yield from [where] if where else ()
    yield from (name.given for name in names if name.is_value)
    for value in properties.values():
        yield from [value] if isinstance(value, Text) else (value.latitude, value.longitude)
