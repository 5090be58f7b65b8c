"""Read Avro's binary encoding as Python values. The decoder must have validated the bytes."""

import json
import math
import struct
from typing import Any

import numpy as np

from cormel_import.formats.avro.schema import AvroType


class ValueReader:
    """Reads consecutive values as strict JSON: bytes as Latin-1 text, and NaN as "NaN".

    A 32-bit float is read as its shortest decimal form. Subclasses can override these conversions.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def read(self, avro_type: AvroType, depth: int = 0) -> Any:
        """Read the next value, which has this type."""
        match avro_type.kind:
            case "union":
                return self.read(avro_type.members[self._read_long()], depth + 1)
            case "string":
                return self._read_bytes(self._read_long()).decode()
            case "int" | "long":
                return self._read_long()
            case "record":
                return {
                    name: self.read(inner, depth + 1) for name, inner in avro_type.fields.items()
                }
            case "array" | "map":
                return self._read_collection(avro_type, depth)
            case "float":
                return self.number(float(str(np.frombuffer(self._read_bytes(4), "<f4")[0])))
            case "double":
                return self.number(struct.unpack("<d", self._read_bytes(8))[0])
            case "boolean":
                return bool(self._read_bytes(1)[0])
            case "enum":
                return avro_type.symbols[self._read_long()]
            case "bytes":
                return self.binary(self._read_bytes(self._read_long()))
            case "fixed":
                return self.binary(self._read_bytes(avro_type.size))
        return None

    def number(self, value: float) -> float | str:
        """Convert a float."""
        return value if math.isfinite(value) else json.dumps(value)

    def binary(self, value: bytes) -> str:
        """Convert a bytes or fixed value."""
        return value.decode("latin-1")

    def skips(self, item: AvroType) -> bool:
        """Return True to drop an array's items of this type, which must take no bytes."""
        return False

    def _read_collection(self, avro_type: AvroType, depth: int) -> Any:
        (inner,) = avro_type.members
        items = []
        entries = {}
        while count := self._read_long():
            if count < 0:
                # A negative count is followed by the block's size in bytes.
                self._read_long()
            if avro_type.kind == "map":
                for _ in range(abs(count)):
                    key = self._read_bytes(self._read_long()).decode()
                    entries[key] = self.read(inner, depth + 1)
            elif not self.skips(inner):
                items += [self.read(inner, depth + 1) for _ in range(abs(count))]
        return entries if avro_type.kind == "map" else items

    def _read_bytes(self, size: int) -> bytes:
        self._position += size
        return self._data[self._position - size : self._position]

    def _read_long(self) -> int:
        value = shift = 0
        while (byte := self._data[self._position]) > 0x7F:
            value |= (byte & 0x7F) << shift
            shift += 7
            self._position += 1
        value |= byte << shift
        self._position += 1
        return (value >> 1) ^ -(value & 1)
