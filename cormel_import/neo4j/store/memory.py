"""Decide how much memory Neo4j's programs get, from the machine and the size of the graph."""

from dataclasses import dataclass
from pathlib import Path

import psutil

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Memory:
    """Represents a JVM's memory in bytes. For a server, `off_heap` is the page cache."""

    heap: int
    off_heap: int


def available_memory() -> int:
    """Return the machine's available memory, capped by this process's control group limit."""
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text().strip() if limit_file.exists() else ""
    free: int = psutil.virtual_memory().available
    return min(free, int(limit)) if limit.isdecimal() else free


def importer_memory(nodes: int) -> Memory:
    """Size the importer, which keeps about 27 bytes per node off-heap, and a small page cache."""
    return Memory(heap=min(1200 * MIB + 12 * nodes, 2 * GIB), off_heap=512 * MIB + 27 * nodes)


def server_memory(store_bytes: int) -> Memory:
    """Size a server. Its page cache is modest, as the system's already holds the imported files."""
    free = available_memory()
    return Memory(
        heap=max(512 * MIB, min(2 * GIB + store_bytes // 16, free // 6, 8 * GIB)),
        off_heap=max(128 * MIB, min(256 * MIB + store_bytes // 16, free // 4)),
    )
