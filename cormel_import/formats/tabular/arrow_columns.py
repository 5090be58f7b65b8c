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
from cormel_import.formats.tabular.flattening import MAX_DECIMAL_DIGITS
from cormel_import.formats.text.intervals import decode_interval, interval_text
from cormel_import.formats.text.uuids import format_uuids

_OFFSET = re.compile(r"([-+])([0-9]{2}):?([0-9]{2})")
_EXTENSION_NAME = b"ARROW:extension:name"
_EXTENSION_METADATA = b"ARROW:extension:metadata"
# These extensions only name what their storage plainly holds.
_PLAIN_EXTENSIONS = ("arrow.json", "arrow.fixed_shape_tensor", "pandas.interval")
_CONVERTED_EXTENSIONS = ("arrow.uuid", "arrow.bool8", "pandas.period")
_SECONDS_BY_FREQUENCY = {"D": 86_400, "h": 3_600, "H": 3_600, "min": 60, "T": 60, "s": 1, "S": 1}


def needs_conversion(arrow_field: Any) -> bool:
    """Tell whether an Arrow field has, at any depth, a type that polars must not be given."""
    arrow_type = arrow_field.type
    if _extension_of(arrow_field)[0]:
        return True
    if pa.types.is_dictionary(arrow_type):
        return needs_conversion(pa.field(arrow_field.name, arrow_type.value_type))
    if pa.types.is_timestamp(arrow_type):
        return not _is_named_zone(arrow_type.tz)
    if pa.types.is_decimal(arrow_type):
        return not _is_polars_decimal(arrow_type)
    return any(
        needs_conversion(arrow_type.field(number)) for number in range(arrow_type.num_fields)
    )


@dataclass
class ArrowConverter:
    """Converts the batches of one table.

    `untyped` collects the columns that became text whose type must be inferred again, and `notices`
    what could not be converted.
    """

    path: Path
    untyped: set[str] = field(default_factory=set)
    notices: dict[str, None] = field(default_factory=dict)

    def convert_batch(
        self, batch: Any, names: list[str], logical_types: Sequence[str] = ()
    ) -> list[pl.Series]:
        """Return a batch's columns. `logical_types` has Parquet's type for each leaf column."""
        leaf_types = iter(logical_types) if logical_types else repeat("")
        return [
            pl.Series(self._convert(array, arrow_field, name, leaf_types))
            for array, arrow_field, name in zip(batch.columns, batch.schema, names, strict=True)
        ]

    def _convert(self, array: Any, arrow_field: Any, name: str, leaf_types: Iterator[str]) -> Any:
        """Return an array in a type that polars reads correctly.

        Each leaf column takes one item from `leaf_types`, in Parquet's depth-first order.
        """
        extension, extension_metadata = _extension_of(arrow_field)
        if isinstance(array.type, pa.BaseExtensionType):
            array = array.storage
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if extension and extension not in (*_PLAIN_EXTENSIONS, *_CONVERTED_EXTENSIONS):
            self.note_unsupported_type(name, extension)
        if pa.types.is_nested(array.type):
            return self._convert_nested(array, name, leaf_types)
        logical_type = next(leaf_types)
        if logical_type == "UUID" or extension == "arrow.uuid":
            return format_uuids(pl.Series(array)).to_arrow()
        if logical_type in ("JSON", "ENUM"):
            return array.cast(pa.large_string())
        if logical_type == "INTERVAL" or pa.types.is_interval(array.type):
            return self._convert_intervals(array, name)
        if logical_type in ("GEOMETRY", "GEOGRAPHY", "BSON", "UNDEFINED") and not extension:
            self.note_unsupported_type(name, logical_type.lower())
        if extension == "arrow.bool8":
            return array.cast(pa.bool_())
        if extension == "pandas.period":
            frequency = json.loads(extension_metadata)["freq"]
            return self._convert_periods(pl.Series(array), frequency, name).to_arrow()
        if pa.types.is_timestamp(array.type) and not _is_named_zone(array.type.tz):
            return self._convert_offset_timestamps(array, name)
        if pa.types.is_decimal(array.type) and not _is_polars_decimal(array.type):
            self.untyped.add(name)
            texts = [None if value is None else f"{value:f}" for value in array.to_pylist()]
            return pa.array(texts, pa.large_string())
        return array

    def note_unsupported_type(self, name: str, type_name: str) -> None:
        """Add a notice that a column of a type that Neo4j lacks is loaded as the file stores it."""
        if type_name.startswith("geo"):
            type_name = "geometry"
        notice = f"In {self.path}, {name} has the type {type_name}, which Neo4j lacks"
        self.notices[f"{notice}. It stays bytes, or whatever else the file stores for it."] = None

    def _convert_nested(self, array: Any, name: str, leaf_types: Iterator[str]) -> Any:
        """Convert the children of a struct, a list or a map. A map's become `key` and `value`."""
        arrow_type = array.type
        if pa.types.is_union(arrow_type) or pa.types.is_run_end_encoded(arrow_type):
            raise self._unreadable_error(name, str(arrow_type))
        if pa.types.is_struct(arrow_type):
            children = [
                self._convert(child, arrow_field, f"{name}.{arrow_field.name}", leaf_types)
                for child, arrow_field in zip(array.flatten(), arrow_type, strict=True)
            ]
            names = [arrow_field.name for arrow_field in arrow_type]
            if not names:
                return array
            return pa.StructArray.from_arrays(children, names, mask=array.is_null())
        item = arrow_type.field(0)
        if pa.types.is_map(arrow_type):
            item = pa.field(
                "entries",
                pa.struct(
                    [
                        arrow_type.key_field.with_name("key"),
                        arrow_type.item_field.with_name("value"),
                    ]
                ),
            )
        list_type = pa.list_(item) if pa.types.is_map(arrow_type) else pa.large_list(item)
        # `from_arrays` needs offsets that start at 0, which a copy has and a slice may not.
        lists = pa.concat_arrays([array.cast(list_type)])
        items = self._convert(lists.values, item, name, leaf_types)
        return type(lists).from_arrays(lists.offsets, items, mask=lists.is_null())

    def _convert_offset_timestamps(self, array: Any, name: str) -> Any:
        """Return times with a fixed offset as text. In a zone that has no name, they are in UTC."""
        offset = _OFFSET.fullmatch(array.type.tz)
        if not offset or not int(offset[2] + offset[3]):
            return array.cast(pa.timestamp(array.type.unit, "UTC"))
        self.untyped.add(name)
        sign, hours, minutes = offset.groups()
        in_utc = pl.Series(array.view(pa.timestamp(array.type.unit)))
        local = in_utc.dt.offset_by(f"{sign.strip('+')}{int(hours)}h{int(minutes)}m")
        return local.dt.to_string(f"%FT%T%.f{sign}{hours}:{minutes}").to_arrow()

    def _convert_periods(self, ordinals: pl.Series, frequency: str, name: str) -> pl.Series:
        """Return pandas' periods, which it counts from 1970, as pandas shows them."""
        if frequency == "M":
            months = (ordinals % 12 + 1).cast(pl.String).str.zfill(2)
            return (1970 + ordinals // 12).cast(pl.String) + "-" + months
        if frequency == "Q-DEC":
            return (1970 + ordinals // 4).cast(pl.String) + "Q" + (ordinals % 4 + 1).cast(pl.String)
        if frequency in ("Y-DEC", "A-DEC"):
            return 1970 + ordinals
        if frequency not in _SECONDS_BY_FREQUENCY:
            raise self._unreadable_error(name, f"period[{frequency}] of pandas")
        starts = (ordinals * _SECONDS_BY_FREQUENCY[frequency] * 1_000).cast(pl.Datetime("ms"))
        return starts.dt.date() if frequency == "D" else starts

    def _convert_intervals(self, array: Any, name: str) -> Any:
        """Return months, days and a time as ISO 8601 text, since months have no fixed length."""
        self.notices[
            f"In {self.path}, {name} holds intervals, and becomes text such as P1M2DT3S."
        ] = None
        if pa.types.is_interval(array.type):
            texts = [value and interval_text(*value) for value in array.to_pylist()]
        else:
            texts = [value and decode_interval(value) for value in array.to_pylist()]
        return pa.array(texts, pa.large_string())

    def _unreadable_error(self, name: str, type_name: str) -> BadFileError:
        return BadFileError(
            self.path,
            f"has the column {name} of the type {type_name}, which cannot be read. Save it as text",
        )


def _extension_of(arrow_field: Any) -> tuple[str, bytes]:
    """Return the name and the metadata of a field's extension type, registered or not."""
    arrow_type = arrow_field.type
    if isinstance(arrow_type, pa.BaseExtensionType):
        serialize = getattr(arrow_type, "__arrow_ext_serialize__", bytes)
        return arrow_type.extension_name, serialize()
    metadata = arrow_field.metadata or {}
    return metadata.get(_EXTENSION_NAME, b"").decode(), metadata.get(_EXTENSION_METADATA, b"")


@cache
def _is_named_zone(zone: str | None) -> bool:
    """Return True for no zone, or one that polars accepts. It refuses offsets such as `+01:00`."""
    return zone in (None, "UTC") or zone in available_timezones()


def _is_polars_decimal(arrow_type: Any) -> bool:
    return bool(
        arrow_type.bit_width <= 128
        and 0 <= arrow_type.scale <= arrow_type.precision <= MAX_DECIMAL_DIGITS
    )
