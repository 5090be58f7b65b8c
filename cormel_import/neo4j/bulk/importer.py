"""Run `neo4j-admin` on a store, to import a folder of CSVs or for any other database command."""

from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.neo4j.bulk.csv import ARGUMENTS_FILE
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store.memory import GIB, importer_memory
from cormel_import.neo4j.store.server import find_failure_cause
from cormel_import.neo4j.store.settings import PAGE_CACHE, write_settings
from cormel_import.neo4j.store.store import Store
from cormel_import.neo4j.tuning.performance_settings import (
    count_cores,
    importer_jvm_options,
    internal_importer_arguments,
)


def import_csv(store: Store, runtime: Runtime, folder: Path, nodes: int) -> None:
    """Import the CSVs in `folder`, which hold `nodes` nodes, into an empty store."""
    memory = importer_memory(nodes)
    # Pages only pass through this cache on their way to disk, so it is sized by the writer threads.
    page_cache = {PAGE_CACHE: f"{min(128 * count_cores(), 1024)}m"}
    write_settings(store, memory.heap, page_cache, importer_jvm_options(nodes), {})
    arguments = [
        f"@{ARGUMENTS_FILE}",
        f"--max-off-heap-memory={memory.off_heap}",
        # With few cores, the importer's extra I/O threads only compete with its working ones.
        f"--high-parallel-io={'auto' if count_cores() > 4 else 'off'}",
        "--report-file={home}/logs/import-report.log",
        *internal_importer_arguments(str(runtime.choice.version)),
    ]
    run_admin(store, runtime, ["import", "full", *arguments], folder, memory.heap)


def run_admin(
    store: Store, runtime: Runtime, arguments: list[str], folder: Path, heap: int = GIB
) -> None:
    """Run `neo4j-admin database ...` in `folder`, and raise with the cause if it fails."""
    log = store.log(arguments[0])
    if status := runtime.admin(store, ["database", *arguments], folder, heap, log):
        cause = (
            "it was killed"
            if status < 0
            else find_failure_cause(log.read_text(errors="replace"), store)
        )
        raise CormelError(f"neo4j-admin database {arguments[0]} failed: {cause}")
