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
from cormel_import.graph.tables import END, ID, LABELS, SINGLETON, START, GraphPart, by_types
from cormel_import.graph.values import neo4j_type
from cormel_import.neo4j.bulk.csv_rows import Written, write_rows
from cormel_import.neo4j.bulk.post_import import Mend, sayable
from cormel_import.neo4j.store.settings import STORE_FORMAT

ARGUMENTS_FILE = "import.args"
# The importer makes several such buffers for every file, and reads one of each file twice, for its
# estimate. Its own are 4 MiB. One must hold any row.
READ_BUFFER_BYTES = 256 << 10
SMALL_FILE_BYTES = 1 << 20

_TYPE = ":TYPE"
# Such a label or type can stand in an argument and in a file's name. Any other goes into the rows.
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,60}")


@dataclass(frozen=True)
class CsvFile:
    """Rows of one label or type. `option` is `nodes` or `relationships`."""

    name: str
    option: str
    table: str
    header: str
    rows: int
    written: Written
    mends: list[Mend]


def write_part(folder: Path, gzip: bool, name: str, part: GraphPart) -> list[CsvFile]:
    files = []
    for option, tables in (("nodes", part.nodes), ("relationships", part.relationships)):
        for table, whole in tables.items():
            for number, (frame, rows) in enumerate(by_types(whole) if len(whole) else ()):
                frame, mends = sayable(_named_in_rows(frame, option, table))
                stem = f"{_stem(table)}-{name}-t{number}" if number else f"{_stem(table)}-{name}"
                path = folder / f"{stem}{'.csv.gz' if gzip else '.csv'}"
                with igzip.IGzipFile(path, "wb", 1, mtime=0) if gzip else path.open("wb") as stream:
                    written = write_rows(frame, stream, rows)
                header = ",".join(_heading(*column) for column in frame.schema.items())
                files.append(CsvFile(path.name, option, table, header, len(rows), written, mends))
    return files


def write_arguments(folder: Path, files: list[CsvFile]) -> None:
    """Write the header files and `import.args`, which names every file: no stray is imported."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        groups[file.option, file.table][file.header].append(file.name)
    arguments = ["neo4j", "--id-type=actual", f"--format={STORE_FORMAT}", "--bad-tolerance=0"]
    arguments.append(f"--array-delimiter=U+{ord(LIST_SEPARATOR):04X}")
    if any(file.written.multiline for file in files):
        arguments.append("--multiline-fields=true")
    longest = max(file.written.longest_row for file in files)
    arguments.append(f"--read-buffer-size={max(2 * longest, READ_BUFFER_BYTES)}")
    # A label and a type can have one name, and some file systems ignore its case.
    headers: Counter[str] = Counter()
    for (option, table), by_header in groups.items():
        stem, named = _stem(table), f"{table}=" if _PLAIN.fullmatch(table) else ""
        for header, names in by_header.items():
            headers[stem.lower()] += 1
            number = headers[stem.lower()]
            header_file = f"{stem}-header-{number}.csv" if number > 1 else f"{stem}-header.csv"
            (folder / header_file).write_text(f"{header}\n", encoding="utf-8")
            paths = ",".join(f"./{name}" for name in (header_file, *_joined(folder, names)))
            arguments.append(f"--{option}={named}{paths}")
    (folder / ARGUMENTS_FILE).write_text("".join(f"{line}\n" for line in arguments))


def _joined(folder: Path, names: list[str]) -> list[str]:
    """Add each small file to the one before: the importer takes longer to open it than to read it.

    After `--filter-first`, hundreds of files have a few rows each.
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


def _named_in_rows(frame: pl.DataFrame, option: str, table: str) -> pl.DataFrame:
    if _PLAIN.fullmatch(table):
        return frame
    if option == "relationships":
        return frame.with_columns(pl.lit(table).alias(_TYPE))
    others = [pl.col(LABELS).fill_null([])] if LABELS in frame else []
    return frame.with_columns(pl.concat_list(pl.lit(table), *others).alias(LABELS))


def _stem(table: str) -> str:
    if _PLAIN.fullmatch(table):
        return table
    legible = re.sub(r"[^A-Za-z0-9]", "_", table)[:40]
    return f"_{legible}_{hashlib.sha256(table.encode()).hexdigest()[:12]}"


def _heading(column: str, dtype: Any) -> str:
    if column in (ID, START, END, LABELS, _TYPE):
        return column
    if column.endswith(SINGLETON):
        return f"{column.removesuffix(SINGLETON)}:{neo4j_type(dtype)}[]"
    heading = f"{name_of(column)}:{neo4j_type(dtype)}"
    return (
        heading if re.fullmatch(r"[\w.:\[\]]+", heading) else '"' + heading.replace('"', '""') + '"'
    )
