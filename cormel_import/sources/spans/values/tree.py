"""Store nested values compactly, as nodes in flat arrays.

A *node* has a *kind*, a *payload* of 64 bits, and a name if it is a member of an object. Names,
text and bytes are slices of the tree's buffer (see `formats.otlp.wire`). The children of a list or
an object are consecutive nodes, so its payload is a slice too: of the nodes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.formats.otlp.wire_writer import Buffer

Kinds = NDArray[np.uint8]

# ABSENT stands for a member that an object lacks. The payload of a DOUBLE is its bits. OTHER is any
# further Python value, and its payload indexes `objects`. From TEXT on, payloads are slices.
ABSENT, NULL, BOOLEAN, INTEGER, DOUBLE, OTHER, TEXT, BYTES, LIST, OBJECT = range(10)


class ValueTree:
    """Holds the nodes of many values. Its memory is reused, since fresh memory is slow."""

    def __init__(self) -> None:
        self.buffer = Buffer()
        self.kinds: Kinds = np.empty(0, np.uint8)
        self.names: Int64Array = np.empty(0, np.int64)
        self.payloads: Int64Array = np.empty(0, np.int64)
        self.node_count = 0
        self.objects: list[Any] = []

    def reserve(self, count: int) -> None:
        """Make room for `count` more nodes."""
        if self.node_count + count <= len(self.kinds):
            return

        def enlarged(array: NDArray[Any]) -> NDArray[Any]:
            larger = np.empty(2 * (self.node_count + count), array.dtype)
            larger[: self.node_count] = array[: self.node_count]
            return larger

        self.kinds = enlarged(self.kinds)
        self.names = enlarged(self.names)
        self.payloads = enlarged(self.payloads)

    def add_nodes(self, kinds: Kinds, names: Any, payloads: Int64Array) -> int:
        """Add consecutive nodes, and return the index of the first."""
        self.reserve(len(kinds))
        nodes = slice(self.node_count, self.node_count + len(kinds))
        self.kinds[nodes] = kinds
        self.names[nodes] = names
        self.payloads[nodes] = payloads
        self.node_count = nodes.stop
        return int(nodes.start)

    def add_texts(self, *texts: str) -> Int64Array:
        """Add some texts to the buffer, and return their slices."""
        return self.buffer.add([text.encode() for text in texts])

    def clear(self) -> None:
        """Forget all values."""
        self._truncate(0, 0, 0)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Forget afterwards whatever is added within this block."""
        sizes = (self.buffer.size, self.node_count, len(self.objects))
        try:
            yield
        finally:
            self._truncate(*sizes)

    def _truncate(self, buffer_size: int, node_count: int, object_count: int) -> None:
        self.buffer.size = buffer_size
        self.node_count = node_count
        del self.objects[object_count:]
