"""Write graph tables as the CSV files and arguments that `neo4j-admin database import` takes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from isal import igzip

from cormel_import.formats.delimited import LIST_SEPARATOR
from cormel_import.graph.tables import END, ID, SINGLETON, START, GraphPart
from cormel_import.neo4j.bulk.csv_rows import Written, write_rows
from cormel_import.neo4j.server.settings import STORE_FORMAT

ARGUMENTS_FILE = "import.args"
# The importer's own read buffer, which must hold any one row.
READ_BUFFER_BYTES = 4 << 20

_TYPES: dict[Any, str] = {
    pl.String: "string",
    pl.Int64: "long",
    pl.Float32: "double",
    pl.Float64: "double",
    pl.Boolean: "boolean",
    pl.Datetime("us", "UTC"): "datetime",
    pl.List(pl.String): "string[]",
    pl.List(pl.Int64): "long[]",
    pl.List(pl.Float64): "double[]",
    pl.List(pl.Boolean): "boolean[]",
}


@dataclass(frozen=True)
class CsvFile:
    """Rows of one label or type. `option` is `nodes` or `relationships`."""

    name: str
    option: str
    table: str
    header: str
    rows: int
    written: Written


def write_part(folder: Path, gzip: bool, name: str, part: GraphPart) -> list[CsvFile]:
    files = []
    for option, tables in (("nodes", part.nodes), ("relationships", part.relationships)):
        for table, frame in tables.items():
            if frame.is_empty():
                continue
            path = folder / f"{table}-{name}{'.csv.gz' if gzip else '.csv'}"
            with igzip.IGzipFile(path, "wb", 1, mtime=0) if gzip else path.open("wb") as stream:
                written = write_rows(frame, stream)
            files.append(CsvFile(path.name, option, table, _header(frame), len(frame), written))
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
    if (longest := 2 * max(file.written.longest_row for file in files)) > READ_BUFFER_BYTES:
        arguments.append(f"--read-buffer-size={longest}")
    for (option, table), by_header in groups.items():
        for number, (header, names) in enumerate(by_header.items(), 1):
            header_file = f"{table}-header-{number}.csv" if number > 1 else f"{table}-header.csv"
            (folder / header_file).write_text(f"{header}\n", encoding="utf-8")
            paths = ",".join(f"./{name}" for name in (header_file, *names))
            arguments.append(f"--{option}={table}={paths}")
    (folder / ARGUMENTS_FILE).write_text("".join(f"{line}\n" for line in arguments))


def _header(frame: pl.DataFrame) -> str:
    def column(name: str, dtype: Any) -> str:
        if name in (ID, START, END):
            return name
        if name.endswith(SINGLETON):
            return f"{name.removesuffix(SINGLETON)}:{_TYPES[dtype]}[]"
        return f"{name}:{_TYPES[dtype]}"

    return ",".join(column(name, dtype) for name, dtype in frame.schema.items())
