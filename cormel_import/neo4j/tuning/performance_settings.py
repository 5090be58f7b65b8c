"""What makes Neo4j's programs faster, chosen by this machine's cores and their memory."""

import re

from cormel_import.neo4j.store.memory import MIB

JVM_SPEED = ("-XX:+UseTransparentHugePages", "-XX:+UseCompactObjectHeaders")
# For a small import, Java's optimising compiler costs more time than it saves.
QUICK_START = "-XX:TieredStopAtLevel=1"
# How many scans for indexes may run at once: in all, and of large labels.
SCANS, LARGE_SCANS = 16, 4

_SMALL_STORE_BYTES = 150 * MIB
# What a thread of a scan may hold in the heap: its blocks, as objects, in each scan that runs.
_HEAP_PER_SCANNER = 256 * MIB


def cores() -> int:
    """Those that this process may use, within its control group's limit."""
    import loky

    count: int = loky.cpu_count()
    return count


def collector(users_options: list[str]) -> list[str]:
    """The one with the most throughput, unless the user chose: Java does not start with two."""
    if any(re.fullmatch(r"-XX:\+Use\w+GC", option) for option in users_options):
        return []
    return ["-XX:+UseParallelGC"]


def server_options(store_bytes: int) -> list[str]:
    """A transaction's state is copied at each collection that it outlives, so these must be few."""
    # Java cuts the first down to the heap's limit, and a page takes memory only once it is used.
    options = ["-XX:InitialRAMPercentage=100", "-XX:MetaspaceSize=256m"]
    if store_bytes < _SMALL_STORE_BYTES:
        # Its jobs are short, and less inlining halves the time of Java's optimising compiler.
        options += ["-XX:FreqInlineSize=80", "-XX:MaxInlineLevel=8", "-XX:InlineSmallCode=1000"]
    return options


def internal_settings(version: str, heap: int) -> dict[str, str]:
    """Neo4j may change these without notice, so they are only for the versions that we pin."""
    scanners = max(1, min(cores(), 8, heap // _HEAP_PER_SCANNER))
    settings = {
        # A key or a file name then takes one record of 72 bytes, in place of one of 128.
        # The two must be equal: the importer cuts arrays, too, by the size for strings.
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
