"""One row of a GKG 2.1 file: 27 columns between tabs, with no quoting."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cormel_import.graph.schema import MAX_INDEXED_BYTES

COLUMNS, OLD_COLUMNS = 27, 11
_RECORD_ID = re.compile(r"[0-9]{14}-T?[0-9]{1,9}")
TONE = ("tone", "positive", "negative", "polarity", "activity", "selfReference")
_MENTION_COLUMNS = {"Theme": 9, "Person": 13, "Organization": 15}
_READ_COLUMNS = (1, 2, 4, 5, 7, 11, 16, *_MENTION_COLUMNS.values())


@dataclass(frozen=True)
class Place:
    """`key` is the type and the feature id: a place's spelling varies."""

    key: str
    name: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Count:
    type: str
    number: int
    role: str | None
    place: Place | None
    offset: int


@dataclass(frozen=True)
class Row:
    """`mentions` counts, per label, how often each name occurs; `places` has each mention."""

    record_id: str
    article: dict[str, Any]
    mentions: dict[str, Counter[str]]
    places: list[Place]
    counts: list[Count]


def parse_row(line: bytes) -> Row:
    """Raises ValueError, with the column and the cause."""
    cells = ["", *line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n").split("\t")]
    if len(cells) - 1 != COLUMNS:
        raise ValueError(f"it has {len(cells) - 1} columns, not {COLUMNS}")
    for column in _READ_COLUMNS:
        if not cells[column].isascii() and re.search("[\udc80-\udcff]", cells[column]):
            raise ValueError(f"column {column} is not UTF-8 text")
    if not _RECORD_ID.fullmatch(cells[1]):
        raise ValueError(f"{cells[1][:40]!r} is not a record id")

    def items(column: int, parse: Any) -> list[Any]:
        found = []
        for item in filter(None, cells[column].split(";")):
            try:
                found.append(parse(item))
            except ValueError:
                raise ValueError(f"column {column} has the malformed item {item[:60]!r}") from None
        return found

    times, tones = items(2, _time), items(16, _tone)
    if len(times) != 1:
        raise ValueError("column 2 has no date")
    return Row(
        cells[1],
        {"url": cells[5], "source": cells[4], "time": times[0], **(tones[0] if tones else {})},
        {label: Counter(filter(None, items(c, _name))) for label, c in _MENTION_COLUMNS.items()},
        [place for place in items(11, _mentioned_place) if place],
        items(7, _count),
    )


def _time(text: str) -> datetime:
    if len(text) != 14:
        raise ValueError
    return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").replace(tzinfo=UTC)


def _tone(text: str) -> dict[str, Any]:
    *scores, words = text.split(",")
    return dict(zip(TONE, map(_finite, scores), strict=True)) | {"wordCount": _integer(words)}


def _name(item: str) -> str:
    name, offset = item.rsplit(",", 1)
    _integer(offset)
    return _indexable(name)


def _mentioned_place(item: str) -> Place | None:
    kind, *name, country, adm1, adm2, latitude, longitude, feature, offset = item.split("#")
    _integer(offset)
    return _place(kind, name, country, adm1, adm2, latitude, longitude, feature)


def _count(item: str) -> Count:
    what, number, role, kind, *name, country, adm1, latitude, longitude, feature, offset = (
        item.split("#")
    )
    place = _place(kind, name, country, adm1, "", latitude, longitude, feature)
    return Count(what, _integer(number), role or None, place, _integer(offset))


def _place(
    kind: str,
    name: list[str],
    country: str,
    adm1: str,
    adm2: str,
    latitude: str,
    longitude: str,
    feature: str,
) -> Place | None:
    if not name:
        raise ValueError
    if kind in ("", "0"):
        return None
    details = {
        "type": _integer(kind),
        "featureId": feature or None,
        # In February 2015 the country code is often wrong; adm1 always starts with the right one.
        "country": adm1[:2] or country or None,
        "adm1": adm1 or None,
        "adm2": adm2 or None,
        "latitude": _finite(latitude) if latitude else None,
        "longitude": _finite(longitude) if longitude else None,
    }
    spelling = "#".join(name)
    return Place(_indexable(f"{kind}:{feature or spelling}"), spelling, details)


def _integer(text: str) -> int:
    if abs(value := int(text)) >= 1 << 63:
        raise ValueError
    return value


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError
    return value


def _indexable(key: str) -> str:
    if len(key.encode()) > MAX_INDEXED_BYTES:
        raise ValueError
    return key
