"""Parse one row of a GKG 2.1 file, which describes one news article.

A row has 27 columns between tabs, with no quoting. Most columns are lists of items between `;`,
and an item has fields between `#` or `,`. An item's offset is its position in the article's text.
The parsers of single items raise a bare ValueError, to which `_parse_items` adds the place.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypedDict, TypeVar

from cormel_import.graph.schema import MAX_INDEXED_BYTES

COLUMN_COUNT = 27
TONE_SCORES = ("tone", "positive", "negative", "polarity", "activity", "selfReference")

# Columns are numbered from 1, as in GDELT's codebook.
_RECORD_ID_COLUMN = 1
_DATE_COLUMN = 2
_SOURCE_COLUMN = 4
_URL_COLUMN = 5
_COUNTS_COLUMN = 7
_LOCATIONS_COLUMN = 11
_TONE_COLUMN = 16
_NAME_COLUMNS = {"Theme": 9, "Person": 13, "Organization": 15}
_USED_COLUMNS = (
    _RECORD_ID_COLUMN,
    _DATE_COLUMN,
    _SOURCE_COLUMN,
    _URL_COLUMN,
    _COUNTS_COLUMN,
    _LOCATIONS_COLUMN,
    _TONE_COLUMN,
    *_NAME_COLUMNS.values(),
)
_RECORD_ID = re.compile(r"[0-9]{14}-T?[0-9]{1,9}")
# Decoding with "surrogateescape" turns each invalid byte into one of these.
_INVALID_BYTE = re.compile("[\udc80-\udcff]")

ItemT = TypeVar("ItemT")


class LocationDetails(TypedDict):
    """Holds the properties of a Location node, besides its key and its name."""

    type: int
    featureId: str | None
    country: str | None
    adm1: str | None
    adm2: str | None
    latitude: float | None
    longitude: float | None


@dataclass(frozen=True)
class Location:
    """Represents one occurrence of a place."""

    # It is made of the type and the feature id, because articles spell a place in many ways.
    key: str
    name: str
    details: LocationDetails


@dataclass(frozen=True)
class CountedEvent:
    """Holds a GDELT count, such as "47 (number) protesters (role) were arrested (type)"."""

    type: str
    number: int
    role: str | None
    location: Location | None
    offset: int


@dataclass(frozen=True)
class Article:
    """Holds the parts of a row that go into the graph."""

    record_id: str
    # The properties of its Article node.
    properties: dict[str, object]
    # For each of the labels Theme, Person and Organization, how often each name occurs.
    name_counts: dict[str, Counter[str]]
    # There is one for every mention.
    locations: list[Location]
    events: list[CountedEvent]


def parse_row(line: bytes) -> Article:
    """Parse a line, or raise ValueError with the column and the cause."""
    # The empty first cell makes the positions match the column numbers.
    cells = ["", *line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n").split("\t")]
    if len(cells) - 1 != COLUMN_COUNT:
        raise ValueError(f"it has {len(cells) - 1} columns, not {COLUMN_COUNT}")
    for column in _USED_COLUMNS:
        if not cells[column].isascii() and _INVALID_BYTE.search(cells[column]):
            raise ValueError(f"column {column} is not UTF-8 text")
    record_id = cells[_RECORD_ID_COLUMN]
    if not _RECORD_ID.fullmatch(record_id):
        raise ValueError(f"{record_id[:40]!r} is not a record id")

    times = _parse_items(cells, _DATE_COLUMN, _parse_time)
    tones = _parse_items(cells, _TONE_COLUMN, _parse_tone)
    if len(times) != 1:
        raise ValueError(f"column {_DATE_COLUMN} has no date")
    properties = {"url": cells[_URL_COLUMN], "source": cells[_SOURCE_COLUMN], "time": times[0]}
    if tones:
        properties |= tones[0]
    name_counts = {
        label: Counter(filter(None, _parse_items(cells, column, _parse_name)))
        for label, column in _NAME_COLUMNS.items()
    }
    locations = list(filter(None, _parse_items(cells, _LOCATIONS_COLUMN, _parse_location)))
    events = _parse_items(cells, _COUNTS_COLUMN, _parse_event)
    return Article(record_id, properties, name_counts, locations, events)


def _parse_items(cells: list[str], column: int, parse: Callable[[str], ItemT]) -> list[ItemT]:
    items = []
    for text in filter(None, cells[column].split(";")):
        try:
            items.append(parse(text))
        except ValueError:
            raise ValueError(f"column {column} has the malformed item {text[:60]!r}") from None
    return items


def _parse_time(text: str) -> datetime:
    if len(text) != len("YYYYMMDDHHMMSS"):
        raise ValueError
    return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").replace(tzinfo=UTC)


def _parse_tone(text: str) -> dict[str, float]:
    *scores, word_count = text.split(",")
    tone = dict(zip(TONE_SCORES, map(_parse_finite, scores), strict=True))
    return tone | {"wordCount": _parse_long(word_count)}


def _parse_name(text: str) -> str:
    name, offset = text.rsplit(",", 1)
    # The offset is not kept, but a bad one shows that the item is malformed.
    _parse_long(offset)
    return _require_indexable(name)


def _parse_location(text: str) -> Location | None:
    kind, *name, country, adm1, adm2, latitude, longitude, feature_id, offset = text.split("#")
    _parse_long(offset)
    return _build_location(kind, name, country, adm1, adm2, latitude, longitude, feature_id)


def _parse_event(text: str) -> CountedEvent:
    event_type, number, role, *location_fields, offset = text.split("#")
    kind, *name, country, adm1, latitude, longitude, feature_id = location_fields
    location = _build_location(kind, name, country, adm1, "", latitude, longitude, feature_id)
    return CountedEvent(
        event_type, _parse_long(number), role or None, location, _parse_long(offset)
    )


def _build_location(
    kind: str,
    name_parts: list[str],
    country: str,
    adm1: str,
    adm2: str,
    latitude: str,
    longitude: str,
    feature_id: str,
) -> Location | None:
    """Return the location, or None if its kind says that there is none.

    A name can contain the separator `#`, so it comes in parts. `adm1` and `adm2` are the codes of
    the first and second administrative divisions.
    """
    if not name_parts:
        raise ValueError
    if kind in ("", "0"):
        return None
    details: LocationDetails = {
        "type": _parse_long(kind),
        "featureId": feature_id or None,
        # In February 2015 the country code is often wrong; adm1 always starts with the right one.
        "country": adm1[:2] or country or None,
        "adm1": adm1 or None,
        "adm2": adm2 or None,
        "latitude": _parse_finite(latitude) if latitude else None,
        "longitude": _parse_finite(longitude) if longitude else None,
    }
    name = "#".join(name_parts)
    return Location(_require_indexable(f"{kind}:{feature_id or name}"), name, details)


def _parse_long(text: str) -> int:
    value = int(text)
    if abs(value) >= 1 << 63:
        raise ValueError
    return value


def _parse_finite(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError
    return value


def _require_indexable(key: str) -> str:
    if len(key.encode()) > MAX_INDEXED_BYTES:
        raise ValueError
    return key
