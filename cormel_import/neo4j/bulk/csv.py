"""Write graph tables as the CSV files and arguments that `neo4j-admin database import` takes."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from isal import igzip

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.delimited import LIST_SEPARATOR
from cormel_import.graph.schema import NO_LABEL
from cormel_import.graph.tables import (
    END,
    ID,
    LABELS,
    SINGLETON,
    START,
    GraphPart,
    split_by_column_types,
)
from cormel_import.graph.values import neo4j_type
from cormel_import.neo4j.bulk.csv_rows import RowStatistics, write_rows
from cormel_import.neo4j.bulk.post_import import PostImportFix, encode_for_csv
from cormel_import.neo4j.store.settings import STORE_FORMAT

ARGUMENTS_FILE = "import.args"
# The importer allocates several read buffers for every file, and reads each file's first buffer
# twice, for its estimate. So this is far below its default of 4 MiB. A buffer must hold any row.
READ_BUFFER_BYTES = 256 << 10
SMALL_FILE_BYTES = 1 << 20

_TYPE = ":TYPE"
# Such a label or type can be used in an argument and a file name. Any other goes into a column.
_SIMPLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,60}")


@dataclass(frozen=True)
class CsvFile:
    """Represents a CSV file with rows of one label or relationship type, which `table` names.

    `option` is the importer's option for it: `nodes` or `relationships`.
    """

    name: str
    option: str
    table: str
    header: str
    rows: int
    statistics: RowStatistics
    fixes: list[PostImportFix]
    # How many of its nodes have each label other than `table`.
    further_labels: dict[str, int]


def write_part(folder: Path, gzip: bool, name: str, part: GraphPart) -> list[CsvFile]:
    """Write a graph part as CSV files without headers, and describe each file."""
    files = []
    for option, tables in (("nodes", part.nodes), ("relationships", part.relationships)):
        for table, all_rows in tables.items():
            if all_rows.is_empty():
                continue
            for number, (frame, rows) in enumerate(split_by_column_types(all_rows)):
                labels = _count_further_labels(frame, rows, table)
                frame, fixes = encode_for_csv(_add_name_column(frame, option, table))
                stem = f"{_file_stem(table)}-{name}" + (f"-t{number}" if number else "")
                path = folder / f"{stem}{'.csv.gz' if gzip else '.csv'}"
                with igzip.IGzipFile(path, "wb", 1, mtime=0) if gzip else path.open("wb") as stream:
                    written = write_rows(frame, stream, rows)
                header = ",".join(_header_field(*column) for column in frame.schema.items())
                files.append(
                    CsvFile(path.name, option, table, header, len(rows), written, fixes, labels)
                )
    return files


def write_arguments(folder: Path, files: list[CsvFile]) -> None:
    """Write the header files, and `import.args`, which lists every file to be imported."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        groups[file.option, file.table][file.header].append(file.name)
    arguments = ["neo4j", "--id-type=actual", f"--format={STORE_FORMAT}", "--bad-tolerance=0"]
    arguments.append(f"--array-delimiter=U+{ord(LIST_SEPARATOR):04X}")
    if any(file.statistics.multiline for file in files):
        arguments.append("--multiline-fields=true")
    longest_row = max(file.statistics.longest_row for file in files)
    arguments.append(f"--read-buffer-size={max(2 * longest_row, READ_BUFFER_BYTES)}")
    # A label and a type can have one name, and some file systems ignore its case.
    header_counts: Counter[str] = Counter()
    for (option, table), by_header in groups.items():
        stem = _file_stem(table)
        prefix = f"{table}=" if _SIMPLE_NAME.fullmatch(table) else ""
        for header, names in by_header.items():
            header_counts[stem.lower()] += 1
            number = header_counts[stem.lower()]
            header_file = f"{stem}-header-{number}.csv" if number > 1 else f"{stem}-header.csv"
            (folder / header_file).write_text(f"{header}\n", encoding="utf-8")
            paths = ",".join(
                f"./{name}" for name in (header_file, *_merge_small_files(folder, names))
            )
            arguments.append(f"--{option}={prefix}{paths}")
    (folder / ARGUMENTS_FILE).write_text("".join(f"{line}\n" for line in arguments))


def _count_further_labels(frame: pl.DataFrame, rows: Any, label: str) -> dict[str, int]:
    if LABELS not in frame:
        return {}
    labels = frame[LABELS].gather(rows).explode(empty_as_null=False).drop_nulls()
    return dict(labels.filter(labels != label).value_counts().rows())


def _merge_small_files(folder: Path, names: list[str]) -> list[str]:
    """Append each small file to the one before it, and return the names that remain.

    The importer takes longer to open a small file than to read it. After `--filter-first`, hundreds
    of files have a few rows each.
    """
    kept = names[:1]
    for name in names[1:]:
        file = folder / name
        if file.suffix == ".csv" and file.stat().st_size < SMALL_FILE_BYTES:
            with (folder / kept[-1]).open("ab") as stream:
                stream.write(file.read_bytes())
            file.unlink()
        else:
            kept.append(name)
    return kept


def _add_name_column(frame: pl.DataFrame, option: str, table: str) -> pl.DataFrame:
    """Add the label or type as a column, if its name cannot be passed as an argument."""
    if _SIMPLE_NAME.fullmatch(table) or table == NO_LABEL:
        return frame
    if option == "relationships":
        return frame.with_columns(pl.lit(table).alias(_TYPE))
    extra_labels = [pl.col(LABELS).fill_null([])] if LABELS in frame else []
    return frame.with_columns(pl.concat_list(pl.lit(table), *extra_labels).alias(LABELS))


def _file_stem(table: str) -> str:
    """Return a file name for a label or type that is safe, and that no other name maps to."""
    if _SIMPLE_NAME.fullmatch(table):
        return table
    readable = re.sub(r"[^A-Za-z0-9]", "_", table)[:40]
    return f"_{readable}_{hashlib.sha256(table.encode()).hexdigest()[:12]}"


def _header_field(column: str, dtype: Any) -> str:
    """Return a column's entry in the CSV header, such as `name:string`."""
    if column in (ID, START, END, LABELS, _TYPE):
        return column
    if column.endswith(SINGLETON):
        return f"{column.removesuffix(SINGLETON)}:{neo4j_type(dtype)}[]"
    field = f"{name_of(column)}:{neo4j_type(dtype)}"
    if re.fullmatch(r"[\w.:\[\]]+", field):
        return field
    return '"' + field.replace('"', '""') + '"'
