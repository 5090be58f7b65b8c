"""Trees from JSON to Avro, from Avro to JSON, and from several Avro files to one."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files.decompression import read_leading_text
from cormel_import.formats.avro.container import Container, open_copy
from cormel_import.formats.avro.json_records import MismatchError, encode_json
from cormel_import.formats.avro.merging import merge_schemas
from cormel_import.formats.avro.records import read_records
from cormel_import.formats.avro.schema import SchemaError, parse_schema
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.formats.recursion import run_with_deep_stack
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.sources.cormel.avro.standard_schema import TREE_SCHEMA


def holds_json_trees(path: Path) -> bool:
    """Whether the file's first value is meant as a tree, and not as events."""
    if not re.search('"(DcxId|TreeId|TSegment)"', read_leading_text(path)):
        return False
    _, value = run_with_deep_stack(lambda: next(_json_trees(path), (0, None)))
    names = {name.lower() for name in value} if isinstance(value, dict) else set()
    of_events = {"prefix", "transactionstatus", "trxnb", "_id"}
    return "tsegment" in names or (bool(names & {"dcxid", "treeid"}) and not names & of_events)


def json_to_avro(path: Path, schema: str | None, scratch: Path) -> Container:
    """A working copy, in Avro, of trees in JSON Lines, in a JSON list or in avro-tools' JSON."""
    places = ((f"the tree at line {line:,}", value) for line, value in _json_trees(path))
    with path.open("rb") as stream:
        sync = hashlib.file_digest(stream, "sha256").digest()[:16]
    used = schema or json.dumps(TREE_SCHEMA)
    with NamedTemporaryFile(dir=scratch, prefix="json-", delete=False) as out:
        write_header(out, used, sync)
        try:
            run_with_deep_stack(lambda: write_blocks(out, _encoded(path, places, used), sync))
        except BadFileError as error:
            if not schema and error.cause.endswith(" lacks"):
                error.add_note(
                    "If it is a new field, convert the file with `cormel-import select --schema`."
                )
            raise
    return open_copy(Path(out.name), path)


def write_json_lines(files: list[Container], target: Path) -> None:
    with target.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{tree}\n" for tree in _as_json(files))


def write_json_list(files: list[Container], target: Path) -> None:
    """Write the trees as one JSON list, with a tree on each line."""
    with target.open("w", encoding="utf-8") as stream:
        stream.write("[")
        for number, tree in enumerate(_as_json(files)):
            stream.write(f"{',' if number else ''}\n{tree}")
        stream.write("\n]\n")


def _as_json(files: list[Container]) -> Iterator[str]:
    return (json.dumps(tree, ensure_ascii=False) for file in files for tree in read_records(file))


def join_avro(files: list[Container], target: Path) -> None:
    """For copies made by one selection. Those in the schema of the result are copied as bytes."""
    schemas = [file.schema for file in files if file.size > file.body_start] or [files[0].schema]
    try:
        schema = schemas[0] if len(set(schemas)) == 1 else merge_schemas(schemas)
    except SchemaError as error:
        raise CormelError(
            f"The inputs cannot go into one Avro file: {error}. Name a folder with --out."
        ) from None
    with target.open("wb") as stream:
        write_header(stream, schema, files[0].sync)
        for file in files:
            if file.schema == schema:
                with file.location.open("rb") as source:
                    source.seek(file.body_start)
                    shutil.copyfileobj(source, stream)
            else:
                places = ((f"tree {n:,}", r) for n, r in enumerate(read_records(file), 1))
                write_blocks(stream, _encoded(file.path, places, schema), file.sync)


def _json_trees(path: Path) -> Iterator[tuple[int, Any]]:
    for line, value in read_json_values(path):
        yield from ((line, tree) for tree in (value if isinstance(value, list) else [value]))


def _encoded(path: Path, trees: Iterable[tuple[str, Any]], schema: str) -> Iterator[bytearray]:
    parsed = parse_schema(schema)
    for place, tree in trees:
        try:
            encode_json(tree, parsed, record := bytearray())
        except MismatchError as error:
            raise BadFileError(path, f"does not fit the schema: in {place}, {error}") from None
        except RecursionError:
            raise BadFileError(path, f"is refused: {place} nests too deep") from None
        yield record
