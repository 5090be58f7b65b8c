"""Convert the Arrow types that polars lacks or misreads, so that no value changes on the way."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import polars as pl
import pyarrow as pa

from cormel_import.errors import BadFileError
from cormel_import.formats.text.intervals import interval_text, packed_interval_text
from cormel_import.formats.text.uuids import as_uuids

_MOST_DIGITS = 38
_OFFSET = re.compile(r"([-+])([0-9]{2}):?([0-9]{2})")
_EXTENSION_NAME = b"ARROW:extension:name"
_EXTENSION_METADATA = b"ARROW:extension:metadata"
# These extensions only name what their storage plainly holds.
_PLAIN_EXTENSIONS = ("arrow.json", "arrow.fixed_shape_tensor", "pandas.interval")
_SECONDS_BY_FREQUENCY = {"D": 86_400, "h": 3_600, "H": 3_600, "min": 60, "T": 60, "s": 1, "S": 1}


def needs_conversion(column: Any) -> bool:
    """Tell whether an Arrow field has, at any depth, a type that polars must not be given."""
    kind = column.type
    if _extension_of(column)[0]:
        return True
    if pa.types.is_dictionary(kind):
        return needs_conversion(pa.field(column.name, kind.value_type))
    if pa.types.is_timestamp(kind):
        return not _is_named_zone(kind.tz)
    if pa.types.is_decimal(kind):
        return not _is_polars_decimal(kind)
    return any(needs_conversion(kind.field(number)) for number in range(kind.num_fields))


@dataclass
class ArrowConverter:
    """Converts the batches of one table.

    `untyped` collects the columns that became text whose type must be inferred again, and `notices`
    what could not be converted.
    """

    path: Path
    untyped: set[str] = field(default_factory=set)
    notices: dict[str, None] = field(default_factory=dict)

    def columns(
        self, batch: Any, names: list[str], logical_types: Sequence[str] = ()
    ) -> list[pl.Series]:
        """Return a batch's columns. `logical_types` has Parquet's for each leaf, in order."""
        leaves = iter(logical_types) if logical_types else repeat("")
        return [
            pl.Series(self._converted(array, column, name, leaves))
            for array, column, name in zip(batch.columns, batch.schema, names, strict=True)
        ]

    def _converted(self, array: Any, column: Any, name: str, leaves: Iterator[str]) -> Any:
        extension, settings = _extension_of(column)
        if isinstance(array.type, pa.BaseExtensionType):
            array = array.storage
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if extension and extension not in (
            *_PLAIN_EXTENSIONS,
            "arrow.uuid",
            "arrow.bool8",
            "pandas.period",
        ):
            self.note_storage(name, extension)
        if pa.types.is_nested(array.type):
            return self._nested(array, name, leaves)
        logical = next(leaves)
        if logical == "UUID" or extension == "arrow.uuid":
            return as_uuids(pl.Series(array)).to_arrow()
        if logical in ("JSON", "ENUM"):
            return array.cast(pa.large_string())
        if logical == "INTERVAL" or pa.types.is_interval(array.type):
            return self._intervals(array, name)
        if logical in ("GEOMETRY", "GEOGRAPHY", "BSON", "UNDEFINED") and not extension:
            self.note_storage(name, logical.lower())
        if extension == "arrow.bool8":
            return array.cast(pa.bool_())
        if extension == "pandas.period":
            return self._periods(pl.Series(array), json.loads(settings)["freq"], name).to_arrow()
        if pa.types.is_timestamp(array.type) and not _is_named_zone(array.type.tz):
            return self._offset_timestamps(array, name)
        if pa.types.is_decimal(array.type) and not _is_polars_decimal(array.type):
            self.untyped.add(name)
            texts = [None if value is None else f"{value:f}" for value in array.to_pylist()]
            return pa.array(texts, pa.large_string())
        return array

    def note_storage(self, name: str, kind: str) -> None:
        """Say that a column of a type that Neo4j lacks is loaded as the file stores it."""
        kind = "geometry" if kind.startswith("geo") else kind
        notice = f"In {self.path}, {name} has the type {kind}, which Neo4j lacks"
        self.notices[f"{notice}. It stays bytes, or whatever else the file stores for it."] = None

    def _nested(self, array: Any, name: str, leaves: Iterator[str]) -> Any:
        kind = array.type
        if pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind):
            raise self._unreadable(name, str(kind))
        if pa.types.is_struct(kind):
            children = [
                self._converted(child, column, f"{name}.{column.name}", leaves)
                for child, column in zip(array.flatten(), kind, strict=True)
            ]
            names = [column.name for column in kind]
            return (
                pa.StructArray.from_arrays(children, names, mask=array.is_null())
                if names
                else array
            )
        item = kind.field(0)
        if pa.types.is_map(kind):
            item = pa.field(
                "entries",
                pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")]),
            )
        # A copy starts at the first of its items, which `from_arrays` needs.
        lists = pa.concat_arrays(
            [array.cast(pa.list_(item) if pa.types.is_map(kind) else pa.large_list(item))]
        )
        items = self._converted(lists.values, item, name, leaves)
        return type(lists).from_arrays(lists.offsets, items, mask=lists.is_null())

    def _offset_timestamps(self, array: Any, name: str) -> Any:
        """Return times with a fixed offset as text. In a zone that has no name, they are in UTC."""
        offset = _OFFSET.fullmatch(array.type.tz)
        if not offset or not int(offset[2] + offset[3]):
            return array.cast(pa.timestamp(array.type.unit, "UTC"))
        self.untyped.add(name)
        sign, hours, minutes = offset.groups()
        in_utc = pl.Series(array.view(pa.timestamp(array.type.unit)))
        local = in_utc.dt.offset_by(f"{sign.strip('+')}{int(hours)}h{int(minutes)}m")
        return local.dt.to_string(f"%FT%T%.f{sign}{hours}:{minutes}").to_arrow()

    def _periods(self, ordinals: pl.Series, frequency: str, name: str) -> pl.Series:
        """Return pandas' periods, which it counts from 1970, as pandas shows them."""
        if frequency == "M":
            months = (ordinals % 12 + 1).cast(pl.String).str.zfill(2)
            return (1970 + ordinals // 12).cast(pl.String) + "-" + months
        if frequency == "Q-DEC":
            return (1970 + ordinals // 4).cast(pl.String) + "Q" + (ordinals % 4 + 1).cast(pl.String)
        if frequency in ("Y-DEC", "A-DEC"):
            return 1970 + ordinals
        if frequency not in _SECONDS_BY_FREQUENCY:
            raise self._unreadable(name, f"period[{frequency}] of pandas")
        starts = (ordinals * _SECONDS_BY_FREQUENCY[frequency] * 1_000).cast(pl.Datetime("ms"))
        return starts.dt.date() if frequency == "D" else starts

    def _intervals(self, array: Any, name: str) -> Any:
        """Return months, days and a time as ISO 8601 text, since months have no fixed length."""
        self.notices[
            f"In {self.path}, {name} holds intervals, and becomes text such as P1M2DT3S."
        ] = None
        if pa.types.is_interval(array.type):
            texts = [value and interval_text(*value) for value in array.to_pylist()]
        else:
            texts = [value and packed_interval_text(value) for value in array.to_pylist()]
        return pa.array(texts, pa.large_string())

    def _unreadable(self, name: str, kind: str) -> BadFileError:
        return BadFileError(
            self.path,
            f"has the column {name} of the type {kind}, which cannot be read. Save it as text",
        )


def _extension_of(column: Any) -> tuple[str, bytes]:
    """Return the name and the settings of a field's extension type, registered or not."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        serialize = getattr(kind, "__arrow_ext_serialize__", bytes)
        return kind.extension_name, serialize()
    metadata = column.metadata or {}
    return metadata.get(_EXTENSION_NAME, b"").decode(), metadata.get(_EXTENSION_METADATA, b"")


@cache
def _is_named_zone(zone: str | None) -> bool:
    return zone in (None, "UTC") or zone in available_timezones()


def _is_polars_decimal(kind: Any) -> bool:
    return bool(kind.bit_width <= 128 and 0 <= kind.scale <= kind.precision <= _MOST_DIGITS)
