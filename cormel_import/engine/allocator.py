"""Have the C library keep freed memory for the next batch, in processes that are ours alone.

By default glibc returns each large block to the system, which must then clear fresh pages for the
next one. That took over a quarter of a run's time. Other C libraries are left as they are.
"""

import ctypes
import platform

# The parameters of `mallopt`, from malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MAX_ARENAS = -8


def keep_freed_memory() -> None:
    """Serve blocks of up to 256 MiB from one heap, which shrinks only when 512 MiB are free."""
    if _has_glibc():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 256 << 20)
        mallopt(_TRIM_THRESHOLD, 512 << 20)
        mallopt(_MAX_ARENAS, 1)


def release_freed_memory() -> None:
    """Return the heap's free pages to the system, for example before Neo4j needs them."""
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
