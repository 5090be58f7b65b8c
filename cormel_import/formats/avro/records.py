"""Records as Python values, through fastavro: for small files, and for showing records."""

import io
import json
from collections.abc import Iterator
from typing import Any

import fastavro

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, Span, read_blocks


def plain_schema(text: str) -> Any:
    """A schema for fastavro, without logical types: a timestamp stays the number that it is."""
    spec = json.loads(
        text, object_hook=lambda o: {k: v for k, v in o.items() if k != "logicalType"}
    )
    return fastavro.parse_schema(spec, _ignore_default_error=True)


def read_records(file: Container, span: Span | None = None) -> Iterator[Any]:
    # The framing is read here because fastavro cannot open a header with binary metadata.
    place = "its schema"
    try:
        schema = plain_schema(file.schema)
        for block in read_blocks(span or Span(file, file.body, file.size)):
            stream = io.BytesIO(block.data)
            for number in range(1, block.count + 1):
                place = f"record {number:,} of the block at byte {block.start:,}"
                yield fastavro.schemaless_reader(stream, schema)
            if stream.read(1):
                place = f"the block at byte {block.start:,}"
                raise ValueError("bytes are left after its last record")
    except (
        ValueError,
        LookupError,
        EOFError,
        OverflowError,
        MemoryError,
        fastavro.schema.SchemaParseException,
    ) as error:
        cause = str(error) or "it runs past the end of the block"
        raise BadFileError(file.path, f"is corrupt: {place} does not decode ({cause})") from None
