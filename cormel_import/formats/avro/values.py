"""Avro's binary form as Python values, at any depth. The decoder must have checked the bytes."""

import json
import math
import struct
from typing import Any

import numpy as np

from cormel_import.formats.avro.schema import Type


class ValueReader:
    """Gives strict JSON: bytes as Latin-1 text, NaN as "NaN", and a float in its shortest form."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def read(self, member: Type, depth: int = 0) -> Any:
        match member.kind:
            case "union":
                return self.read(member.members[self._long()], depth + 1)
            case "string":
                return self._take(self._long()).decode()
            case "int" | "long":
                return self._long()
            case "record":
                return {name: self.read(inner, depth + 1) for name, inner in member.fields.items()}
            case "array" | "map":
                return self._items(member, depth)
            case "float":
                return self.number(float(str(np.frombuffer(self._take(4), "<f4")[0])))
            case "double":
                return self.number(struct.unpack("<d", self._take(8))[0])
            case "boolean":
                return bool(self._take(1)[0])
            case "enum":
                return member.symbols[self._long()]
            case "bytes":
                return self.binary(self._take(self._long()))
            case "fixed":
                return self.binary(self._take(member.size))
        return None

    def number(self, value: float) -> float | str:
        return value if math.isfinite(value) else json.dumps(value)

    def binary(self, value: bytes) -> str:
        return value.decode("latin-1")

    def skips(self, item: Type) -> bool:
        """Whether to leave out an array's items of this type. They must take no bytes."""
        return False

    def _items(self, member: Type, depth: int) -> Any:
        (inner,), items, entries = member.members, [], {}
        while count := self._long():
            if count < 0:
                self._long()
            if member.kind == "map":
                for _ in range(abs(count)):
                    key = self._take(self._long()).decode()
                    entries[key] = self.read(inner, depth + 1)
            elif not self.skips(inner):
                items += [self.read(inner, depth + 1) for _ in range(abs(count))]
        return entries if member.kind == "map" else items

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def _long(self) -> int:
        value = shift = 0
        while (byte := self._data[self._at]) > 0x7F:
            value |= (byte & 0x7F) << shift
            shift += 7
            self._at += 1
        value |= byte << shift
        self._at += 1
        return (value >> 1) ^ -(value & 1)
