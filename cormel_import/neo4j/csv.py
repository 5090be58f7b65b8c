"""Write graph tables as the CSV files and arguments that `neo4j-admin database import` takes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl
from isal import igzip

from cormel_import.graph.tables import END, ID, SINGLETON, START, GraphPart

ARGUMENTS_FILE = "import.args"
# The importer's own read buffer, which must hold any one row.
READ_BUFFER_BYTES = 4 << 20

_TYPES: dict[Any, str] = {
    pl.String: "string",
    pl.Int64: "long",
    pl.Float32: "double",
    pl.Float64: "double",
    pl.Boolean: "boolean",
    pl.List(pl.Int64): "long[]",
}


@dataclass(frozen=True)
class CsvFile:
    """Rows of one label or type. `option` is `nodes` or `relationships`."""

    name: str
    option: str
    table: str
    header: str
    rows: int
    multiline: bool
    longest_write: int


def write_part(folder: Path, gzip: bool, name: str, part: GraphPart) -> list[CsvFile]:
    files = []
    for option, tables in (("nodes", part.nodes), ("relationships", part.relationships)):
        for table, frame in tables.items():
            if frame.is_empty():
                continue
            path = folder / f"{table}-{name}.csv{'.gz' * gzip}"
            with igzip.IGzipFile(path, "wb", 1, mtime=0) if gzip else path.open("wb") as stream:
                meter = _Meter(stream)
                # Quoting all text is what tells an empty string from null.
                _as_text(frame).write_csv(
                    cast(IO[bytes], meter), include_header=False, quote_style="non_numeric"
                )
            multiline = meter.breaks > len(frame)
            files.append(
                CsvFile(
                    path.name, option, table, _header(frame), len(frame), multiline, meter.longest
                )
            )
    return files


def write_arguments(folder: Path, files: list[CsvFile]) -> None:
    """Write the header files and `import.args`, which names every file: no stray is imported."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        groups[file.option, file.table][file.header].append(file.name)
    arguments = ["neo4j", "--id-type=actual", "--bad-tolerance=0"]
    if any(file.multiline for file in files):
        arguments.append("--multiline-fields=true")
    if (longest := max((file.longest_write for file in files), default=0)) > READ_BUFFER_BYTES:
        arguments.append(f"--read-buffer-size={1 << longest.bit_length()}")
    for (option, table), by_header in groups.items():
        for number, (header, names) in enumerate(by_header.items(), 1):
            header_file = f"{table}-header{f'-{number}' * (number > 1)}.csv"
            (folder / header_file).write_text(f"{header}\n", encoding="utf-8")
            paths = ",".join(f"./{name}" for name in (header_file, *names))
            arguments.append(f"--{option}={table}={paths}")
    (folder / ARGUMENTS_FILE).write_text("".join(f"{line}\n" for line in arguments))


def _header(frame: pl.DataFrame) -> str:
    return ",".join(
        name
        if name in (ID, START, END)
        else f"{name.removesuffix(SINGLETON)}:{_TYPES[dtype]}{'[]' * name.endswith(SINGLETON)}"
        for name, dtype in frame.schema.items()
    )


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell out the columns that polars cannot write, or writes in a way Neo4j cannot read."""
    spelt = []
    for column in frame:
        if column.dtype == pl.List:
            spelt.append(column.cast(pl.List(pl.String)).list.join(";"))
        elif column.dtype.is_float() and column.is_infinite().any():
            spelt.append(column.cast(pl.String).str.replace("inf", "Infinity", literal=True))
    return frame.with_columns(spelt) if spelt else frame


class _Meter:
    """Passes bytes on, and notes what the importer must be told: line breaks and long rows."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.breaks = 0
        self.longest = 0

    def write(self, rows: bytes) -> int:
        self.breaks += int(np.count_nonzero(np.frombuffer(rows, np.uint8) == 10)) + (b"\r" in rows)
        self.longest = max(self.longest, len(rows))
        return self.stream.write(rows)

    def flush(self) -> None:
        """The stream is flushed when it is closed."""
