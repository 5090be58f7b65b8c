"""Check that a graph fits this machine's disk and memory, and decide how to keep its CSVs.

The factors come from loads of synthetic trees. docs/performance.md compares one with its estimate.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSize
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.memory import MIB, available_memory, importer_memory

WORKER_BYTES = 600 * MIB
JVM_BYTES = 400 * MIB
_OVERRIDE_HINT = (
    "If the estimate is wrong, as for input that is mostly repeats, pass --skip-estimate."
)


@dataclass(frozen=True)
class DiskEstimate:
    """Holds the disk space that a load needs, in bytes. `indexes` is their peak, during sorting."""

    scratch: int
    csv: int
    gzipped: int
    store: int
    indexes: int

    @classmethod
    def of(cls, size: GraphSize) -> "DiskEstimate":
        """Estimate the space for a graph, from measured bytes per node, relationship and value."""
        csv = size.text_bytes + 6 * size.values
        csv += 20 * size.relationships + 10 * size.relationship_values
        store = 15 * size.nodes + 17 * size.values + size.text_bytes
        store += 40 * size.relationships + 22 * size.relationship_values
        scratch = 48 * size.nodes + size.scratch_bytes
        indexes = 100 * size.nodes + 100 * MIB
        return cls(scratch=scratch, csv=csv, gzipped=csv * 2 // 9, store=store, indexes=indexes)


@dataclass(frozen=True)
class CsvPlan:
    """Says whether a load compresses its CSVs, and when it deletes them."""

    gzip: bool = False
    # Delete the CSVs as soon as they are imported, though a run that fails later could reuse them.
    release_early: bool = False


def check_build_capacity(size: GraphSize, folder: Path, gzip: bool, workers: int) -> None:
    """Raise unless there is enough memory and disk to build the CSVs in `folder`."""
    estimate = DiskEstimate.of(size)
    _check_memory(min(workers * WORKER_BYTES, 5 * estimate.csv), "Try fewer --workers.")
    parts = {"CSVs": estimate.gzipped if gzip else estimate.csv, "working files": estimate.scratch}
    _check_disk(folder, parts, size.advice + ("." if gzip else ", or --gzip."))


def plan_load(size: GraphSize, db: Path, csv: Path, may_delete: bool, built: bool) -> CsvPlan:
    """Return the fastest plan that fits, or raise if none does.

    `built` says that the CSVs exist already, and `may_delete` that the user has not asked for them.
    """
    estimate = DiskEstimate.of(size)
    importer = importer_memory(size.nodes)
    advice = f"{size.advice}."
    # The importer touches no more of its memory than the store is large.
    _check_memory(JVM_BYTES + min(importer.heap + importer.off_heap, 2 * estimate.store), advice)
    disk_needs = {"store": estimate.store, "indexes": estimate.indexes}
    shares_disk = (
        not built and _nearest_existing(csv).stat().st_dev == _nearest_existing(db).stat().st_dev
    )
    space_for_csv = _free_bytes(csv) - shares_disk * sum(disk_needs.values())
    # Compression pays when plain CSVs would crowd the disk, or be too many for the system's cache.
    should_compress = (
        2 * (estimate.csv + estimate.scratch) > space_for_csv
        or 4 * estimate.csv > available_memory()
    )
    plan = CsvPlan(gzip=should_compress and not built)
    if shares_disk and estimate.gzipped > space_for_csv and may_delete:
        plan = CsvPlan(gzip=True, release_early=True)
        disk_needs["indexes"] = max(estimate.indexes, estimate.gzipped)
    elif shares_disk:
        disk_needs["compressed CSVs"] = estimate.gzipped
    if (folder := DatabaseFolder(db)).earlier_stores():
        advice += f" `{folder.command_line('db prune')}` deletes the databases that were replaced."
    _check_disk(db, disk_needs, advice)
    return plan


def _check_disk(folder: Path, parts: dict[str, int], advice: str) -> None:
    needed = sum(parts.values())
    free = _free_bytes(folder)
    if needed > free:
        breakdown = ", ".join(f"{name} {_format_bytes(size)}" for name, size in parts.items())
        raise CormelError(
            f"This needs about {_format_bytes(needed)} of disk ({breakdown}), and {folder} has "
            f"{_format_bytes(free)} free. {advice} {_OVERRIDE_HINT}"
        )


def _check_memory(needed: int, advice: str) -> None:
    free = available_memory()
    if needed > free:
        raise CormelError(
            f"This needs about {_format_bytes(needed)} of memory, and {_format_bytes(free)} is "
            f"free. {advice} {_OVERRIDE_HINT}"
        )


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest_existing(path)).free


def _format_bytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
