"""Read an Avro file's records as JSON values. This is slow, and is for small files and display."""

from collections.abc import Iterator
from typing import Any

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, FileSplit, read_blocks
from cormel_import.formats.avro.decoder import Decoder
from cormel_import.formats.avro.schema import parse_schema
from cormel_import.formats.avro.values import ValueReader


def read_records(file: Container) -> Iterator[Any]:
    """Yield each record of the file."""
    # The decoder validates each batch first, refusing bad lengths and impossibly large counts.
    decoder = Decoder(file, {})
    schema = parse_schema(file.schema)
    for batch in decoder.batches(FileSplit(file, file.body_start, file.size)):
        for block in read_blocks(batch.split):
            reader = ValueReader(bytes(block.data))
            for number in range(1, block.count + 1):
                try:
                    yield reader.read(schema)
                except (ValueError, RecursionError) as error:
                    position = f"record {number:,} of the block at byte {block.start:,}"
                    cause = f"is corrupt: {position} does not decode ({error})"
                    raise BadFileError(file.path, cause) from None
