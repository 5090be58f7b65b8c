"""Parse the `indexes` of a node entry, and those at the top of a mapping."""

import json
from typing import Any

from cormel_import.graph.indexes import (
    ANALYZER,
    DIMENSIONS,
    KINDS,
    MAX_DIMENSIONS,
    SIMILARITY,
    DeclaredIndex,
    conventional_name,
)
from cormel_import.sources.tables.mapping.errors import Location, MappingError
from cormel_import.sources.tables.mapping.model import IndexSpec, MappingText

# Each option's kind of index, and Neo4j's name for it.
_OPTIONS = {
    "similarity": ("vector", SIMILARITY),
    "dimensions": ("vector", DIMENSIONS),
    "analyzer": ("fulltext", ANALYZER),
}
_KINDS_OF_ONE_PROPERTY = ("text", "point", "vector")


def parse_index(definition: Any, location: Location) -> IndexSpec:
    """Parse an index in any of its forms: a property, a list of them, or `{kind: properties}`."""
    options = definition if isinstance(definition, dict) else {"range": definition}
    kinds = [kind for kind in KINDS if kind in options]
    if len(kinds) != 1:
        raise MappingError(location, "an index has one kind, as in {fulltext: [title, body]}")
    (kind,) = kinds
    names = _as_tuple(options[kind])
    if len(set(names)) < len(names):
        raise MappingError(location, "the index has a property twice")
    if kind in _KINDS_OF_ONE_PROPERTY and len(names) > 1:
        raise MappingError(location, f"a {kind} index has one property")
    properties = [MappingText(name, location) for name in names]
    settings = _parse_settings(kind, options, location)
    return IndexSpec(location, kind, properties, options.get("name"), settings)


def parse_graph_index(definition: dict[str, Any], location: Location) -> DeclaredIndex:
    """Parse an index that names its own labels or relationship types."""
    spec = parse_index(definition, location)
    if ("label" in definition) == ("type" in definition):
        raise MappingError(location, "this index needs either `label` or `type`")
    owners = _as_tuple(definition.get("label") or definition["type"])
    if len(owners) > 1 and spec.kind != "fulltext":
        raise MappingError(location, "only a full-text index can have several labels or types")
    properties = tuple(name.text for name in spec.properties)
    name = spec.name or conventional_name(spec.kind, owners, properties)
    return DeclaredIndex(spec.kind, owners, properties, name, "type" in definition, spec.settings)


def _parse_settings(kind: str, options: dict[str, Any], location: Location) -> dict[str, Any]:
    """Return the index's settings under Neo4j's names."""
    try:
        settings = json.loads(options.get("settings", "{}"))
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise MappingError((*location, "settings"), "`settings` must be a JSON object, in quotes")
    for option, (its_kind, setting) in _OPTIONS.items():
        if option in options:
            if kind != its_kind:
                raise MappingError((*location, option), f"`{option}` goes with `{its_kind}`")
            settings[setting] = options[option]
    if "dimensions" in options:
        settings[DIMENSIONS] = int(options["dimensions"])
        if not 1 <= settings[DIMENSIONS] <= MAX_DIMENSIONS:
            raise MappingError(location, f"`dimensions` must be from 1 to {MAX_DIMENSIONS:,}")
    if kind == "vector":
        settings.setdefault(SIMILARITY, "cosine")
    return settings


def _as_tuple(names: str | list[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
