"""Whether a graph fits this machine's disk and memory, and how its CSVs must be kept for that.

The factors are from loads of synthetic trees; docs/performance.md sets one beside its estimate.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSize
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.memory import MIB, available_memory, importer_memory

WORKER_BYTES, JVM_BYTES = 600 * MIB, 400 * MIB
_OVERRIDE = "If the estimate is wrong, as for input that is mostly repeats, pass --skip-estimate."


@dataclass(frozen=True)
class Needs:
    """In bytes. `indexes` is at their peak, while they are being sorted."""

    scratch: int
    csv: int
    gzipped: int
    store: int
    indexes: int

    @classmethod
    def of(cls, size: GraphSize) -> "Needs":
        csv = size.text_bytes + 6 * size.values
        csv += 20 * size.relationships + 10 * size.relationship_values
        store = 15 * size.nodes + 17 * size.values + size.text_bytes
        store += 40 * size.relationships + 22 * size.relationship_values
        scratch = 48 * size.nodes + size.scratch_bytes
        return cls(scratch, csv, csv * 2 // 9, store, 100 * size.nodes + 100 * MIB)


@dataclass(frozen=True)
class CsvPlan:
    gzip: bool = False
    # Delete the CSVs as soon as they are imported, though a run that fails later could reuse them.
    release_early: bool = False


def check_build(size: GraphSize, folder: Path, gzip: bool, workers: int) -> None:
    needs = Needs.of(size)
    _check_memory(min(workers * WORKER_BYTES, 5 * needs.csv), "Try fewer --workers.")
    parts = {"CSVs": needs.gzipped if gzip else needs.csv, "working files": needs.scratch}
    _check_disk(folder, parts, size.advice + ("." if gzip else ", or --gzip."))


def plan_load(size: GraphSize, db: Path, csv: Path, may_delete: bool, built: bool) -> CsvPlan:
    """The quickest plan that fits. `built` says that the CSVs are there already."""
    needs, importer = Needs.of(size), importer_memory(size.nodes)
    advice = f"{size.advice}."
    # The importer touches no more of its memory than the store is large.
    _check_memory(JVM_BYTES + min(importer.heap + importer.off_heap, 2 * needs.store), advice)
    database = {"store": needs.store, "indexes": needs.indexes}
    shares_disk = not built and _existing(csv).stat().st_dev == _existing(db).stat().st_dev
    room = _free(csv) - shares_disk * sum(database.values())
    # Compression pays when plain CSVs would crowd the disk, or be too many for the system's cache.
    crowded = 2 * (needs.csv + needs.scratch) > room or 4 * needs.csv > available_memory()
    plan = CsvPlan(gzip=crowded and not built)
    if shares_disk and needs.gzipped > room and may_delete:
        plan = CsvPlan(gzip=True, release_early=True)
        database["indexes"] = max(needs.indexes, needs.gzipped)
    elif shares_disk:
        database["compressed CSVs"] = needs.gzipped
    if (folder := DatabaseFolder(db)).earlier():
        advice += f" `{folder.command('db prune')}` deletes the databases that were replaced."
    _check_disk(db, database, advice)
    return plan


def _check_disk(folder: Path, parts: dict[str, int], advice: str) -> None:
    if sum(parts.values()) > (free := _free(folder)):
        each = ", ".join(f"{name} {_amount(size)}" for name, size in parts.items())
        raise CormelError(
            f"This needs about {_amount(sum(parts.values()))} of disk ({each}), and {folder} has "
            f"{_amount(free)} free. {advice} {_OVERRIDE}"
        )


def _check_memory(needed: int, advice: str) -> None:
    if needed > (free := available_memory()):
        raise CormelError(
            f"This needs about {_amount(needed)} of memory, and {_amount(free)} is free. "
            f"{advice} {_OVERRIDE}"
        )


def _existing(path: Path) -> Path:
    return next(p for p in (path.absolute(), *path.absolute().parents) if p.exists())


def _free(path: Path) -> int:
    return shutil.disk_usage(_existing(path)).free


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
