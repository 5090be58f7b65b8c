"""Choose the JVM options and internal settings that make Neo4j's programs faster.

With tuning off, each function that returns options or settings returns none.
"""

import re

from cormel_import.neo4j.runtime.download import DEFAULT_VERSION, pinned_versions
from cormel_import.neo4j.store.memory import MIB
from cormel_import.neo4j.tuning.switch import is_tuning_on

# How many index scans may run at once: in all, and of large labels.
SCANS = 16
LARGE_SCANS = 4

_SMALL_IMPORT_NODES = 250_000
_SMALL_STORE_BYTES = 150 * MIB
# The heap that one scanner thread may fill with its blocks, over all the scans that are running.
_HEAP_PER_SCANNER = 256 * MIB


def count_cores() -> int:
    """Return how many cores this process may use, within its control group's limit."""
    import loky

    count: int = loky.cpu_count()
    return count


def common_jvm_options(user_options: list[str]) -> list[str]:
    """Return the JVM options for both the importer and the server."""
    if not is_tuning_on():
        return []
    options = ["-XX:+UseTransparentHugePages", "-XX:+UseCompactObjectHeaders"]
    # The parallel collector has the most throughput, but Java does not start with two collectors.
    if not any(re.fullmatch(r"-XX:\+Use\w+GC", option) for option in user_options):
        options.append("-XX:+UseParallelGC")
    return options


def importer_jvm_options(nodes: int) -> list[str]:
    """Return the further JVM options for an import of this many nodes."""
    if is_tuning_on() and nodes < _SMALL_IMPORT_NODES:
        # For a small import, Java's optimising compiler costs more time than it saves.
        return ["-XX:TieredStopAtLevel=1"]
    return []


def server_jvm_options(store_bytes: int) -> list[str]:
    """Return the further JVM options for the server of a store of this size."""
    if not is_tuning_on():
        return []
    # A transaction's state is copied at each garbage collection that it outlives, so the heap
    # starts at its full size, and half of it is for new objects. Java caps that size at the heap's
    # limit, and unused pages take no memory.
    options = ["-XX:InitialRAMPercentage=100", "-XX:NewRatio=1", "-XX:MetaspaceSize=256m"]
    if store_bytes < _SMALL_STORE_BYTES:
        # Its jobs are short, and less inlining halves the time of Java's optimising compiler.
        options += ["-XX:FreqInlineSize=80", "-XX:MaxInlineLevel=8", "-XX:InlineSmallCode=1000"]
    return options


def internal_importer_arguments(version: str) -> list[str]:
    """Return the undocumented arguments for this version's importer."""
    if is_tuning_on() and version == DEFAULT_VERSION:
        # Without this, an import that seems slow starts to profile itself.
        return ["--disable-instrumentation"]
    return []


def internal_settings(version: str, heap: int) -> dict[str, str]:
    """Return `internal.*` settings, for pinned versions only: Neo4j may change them at any time."""
    if not is_tuning_on() or version not in pinned_versions():
        return {}
    scanners = max(1, min(count_cores(), 8, heap // _HEAP_PER_SCANNER))
    settings = {
        # A key or a file name then takes one record of 72 bytes, instead of one of 128.
        # The two must be equal, because the importer also splits arrays by the size for strings.
        "block_size.strings": "64",
        "block_size.array_properties": "64",
        "index_population.parallelism": str(SCANS),
        "index_population.workers": str(scanners),
        # Small blocks are sorted within the processor's cache, and two passes merge 4 GiB of them.
        "index.populator_block_size": "4m",
        "index.populator_merge_factor": "32",
    }
    if version.startswith("5."):
        settings["bolt.netty_server_shutdown_quiet_period"] = "0"
    else:
        settings["bolt.netty_server_shutdown_quiet_period_duration"] = "0s"
    return {f"internal.dbms.{name}": value for name, value in settings.items()}
