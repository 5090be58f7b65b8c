"""A file's records as JSON values: for small files, and for showing records."""

from collections.abc import Iterator
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, FileSplit, read_blocks
from cormel_import.formats.avro.decoder import Decoder
from cormel_import.formats.avro.schema import parse_schema
from cormel_import.formats.avro.values import ValueReader


def read_records(file: Container) -> Iterator[Any]:
    # The decoder goes first: it refuses wrong lengths, and counts that would exhaust us.
    decoder, schema = Decoder(file, {}), parse_schema(file.schema)
    for batch in decoder.batches(FileSplit(file, file.body, file.size)):
        for block in read_blocks(batch.span):
            reader = ValueReader(bytes(block.data))
            for number in range(1, block.count + 1):
                try:
                    yield reader.read(schema)
                except (ValueError, RecursionError) as error:
                    place = f"record {number:,} of the block at byte {block.start:,}"
                    cause = f"is corrupt: {place} does not decode ({error})"
                    raise BadFileError(file.path, cause) from None
