"""Convert trees from JSON to Avro and from Avro to JSON, and join several Avro files into one."""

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
from cormel_import.formats.text.json_values import read_json_records
from cormel_import.sources.cormel.avro.standard_schema import TREE_SCHEMA

_SYNC_MARKER_BYTES = 16
# An event may have a DcxId and a TreeId as a tree does, but then it also has one of these.
_EVENT_FIELD_NAMES = {"prefix", "transactionstatus", "trxnb", "_id"}


def holds_json_trees(path: Path) -> bool:
    """Return True if the first value in a JSON file is meant as a tree, and not as an event."""
    if not re.search('"(DcxId|TreeId|TSegment)"', read_leading_text(path)):
        return False
    first = run_with_deep_stack(lambda: next(read_json_records(path), None))
    if first is None or not isinstance(first.value, dict):
        return False
    names = {name.lower() for name in first.value}
    has_tree_key = bool(names & {"dcxid", "treeid"})
    return "tsegment" in names or (has_tree_key and not names & _EVENT_FIELD_NAMES)


def json_to_avro(path: Path, schema: str | None, scratch: Path) -> Container:
    """Write a working copy of JSON trees as Avro, with this schema or else the standard one.

    The trees may be JSON Lines, a JSON list, or the JSON that avro-tools prints.
    """
    trees = ((f"the tree at line {tree.line:,}", tree.value) for tree in read_json_records(path))
    with path.open("rb") as stream:
        sync = hashlib.file_digest(stream, "sha256").digest()[:_SYNC_MARKER_BYTES]
    schema_text = schema or json.dumps(TREE_SCHEMA)
    with NamedTemporaryFile(dir=scratch, prefix="json-", delete=False) as copy:
        write_header(copy, schema_text, sync)
        records = _encode_trees(path, trees, schema_text)
        try:
            run_with_deep_stack(lambda: write_blocks(copy, records, sync))
        except BadFileError as error:
            has_unknown_field = error.cause.endswith(" lacks")
            if has_unknown_field and not schema:
                error.add_note(
                    "If it is a new field, convert the file with `cormel-import select --schema`."
                )
            raise
    return open_copy(Path(copy.name), path)


def write_json_lines(files: list[Container], target: Path) -> None:
    """Write the trees as JSON Lines."""
    with target.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{tree}\n" for tree in _trees_as_json(files))


def write_json_list(files: list[Container], target: Path) -> None:
    """Write the trees as one JSON list, with a tree on each line."""
    with target.open("w", encoding="utf-8") as stream:
        stream.write("[")
        for number, tree in enumerate(_trees_as_json(files)):
            stream.write(f"{',' if number else ''}\n{tree}")
        stream.write("\n]\n")


def join_avro(files: list[Container], target: Path) -> None:
    """Write the trees of several files as one Avro file, with a schema that fits them all.

    The files must share a sync marker, as the copies from one selection do. A file that already has
    the resulting schema is then copied as bytes, and only the others are encoded again.
    """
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
                numbered_trees = enumerate(read_records(file), 1)
                trees = ((f"tree {number:,}", tree) for number, tree in numbered_trees)
                write_blocks(stream, _encode_trees(file.path, trees, schema), file.sync)


def _trees_as_json(files: list[Container]) -> Iterator[str]:
    for file in files:
        for tree in read_records(file):
            yield json.dumps(tree, ensure_ascii=False)


def _encode_trees(path: Path, trees: Iterable[tuple[str, Any]], schema: str) -> Iterator[bytearray]:
    """Yield each tree in Avro's binary form. A tree comes with its location, for error messages."""
    parsed_schema = parse_schema(schema)
    for location, tree in trees:
        record = bytearray()
        try:
            encode_json(tree, parsed_schema, record)
        except MismatchError as error:
            raise BadFileError(path, f"does not fit the schema: in {location}, {error}") from None
        except RecursionError:
            raise BadFileError(path, f"is refused: {location} nests too deep") from None
        yield record
