"""How much memory Neo4j's programs get, from the machine and the size of the graph."""

from dataclasses import dataclass
from pathlib import Path

import psutil

MIB, GIB = 1 << 20, 1 << 30


@dataclass(frozen=True)
class Memory:
    heap: int
    off_heap: int


def available_memory() -> int:
    """What the machine has free, or less if this process's control group has a limit."""
    limit = Path("/sys/fs/cgroup/memory.max")
    cap = limit.read_text().strip() if limit.exists() else ""
    free: int = psutil.virtual_memory().available
    return min(free, int(cap)) if cap.isdecimal() else free


def importer_memory(nodes: int) -> Memory:
    """The importer keeps about 27 bytes a node outside its heap, beside a small page cache."""
    return Memory(heap=min(1200 * MIB + 12 * nodes, 2 * GIB), off_heap=512 * MIB + 27 * nodes)


def server_memory(store_bytes: int) -> Memory:
    """A modest page cache: the system's own cache already holds what the importer wrote."""
    free = available_memory()
    return Memory(
        heap=max(512 * MIB, min(2 * GIB + store_bytes // 16, free // 6, 8 * GIB)),
        off_heap=max(128 * MIB, min(256 * MIB + store_bytes // 16, free // 4)),
    )
