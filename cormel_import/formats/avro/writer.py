"""Write Avro container files, with deflate, from records that are already encoded."""

from collections.abc import Iterable
from typing import IO

import deflate

from cormel_import.files.decompression import AVRO_MAGIC
from cormel_import.formats.codecs import Bytes

# The block size of Avro's Java library.
BLOCK_BYTES = 64_000
COMPRESSION_LEVEL = 6


def encode_long(value: int) -> bytes:
    """Encode an integer as a zigzag varint."""
    remaining = value << 1 ^ value >> 63
    encoded = bytearray()
    while remaining > 0x7F:
        encoded.append(remaining & 0x7F | 0x80)
        remaining >>= 7
    return bytes([*encoded, remaining])


def encode_text(text: str) -> bytes:
    """Encode a string as its length and its UTF-8."""
    return encode_long(len(text.encode())) + text.encode()


def write_header(stream: IO[bytes], schema: str, sync: bytes) -> None:
    """Write a file's header, with the JSON of its schema and its 16-byte sync marker."""
    metadata = b"".join(map(encode_text, ("avro.schema", schema, "avro.codec", "deflate")))
    stream.write(AVRO_MAGIC + encode_long(2) + metadata + encode_long(0) + sync)


def write_blocks(
    stream: IO[bytes], records: Iterable[Bytes], sync: bytes, level: int = COMPRESSION_LEVEL
) -> None:
    """Write encoded records in blocks of about BLOCK_BYTES, at this level of compression."""
    block = bytearray()
    count = 0

    def flush() -> None:
        data = deflate.deflate_compress(block, level)
        stream.write(encode_long(count) + encode_long(len(data)) + data + sync)

    for record in records:
        block += record
        count += 1
        if len(block) >= BLOCK_BYTES:
            flush()
            block = bytearray()
            count = 0
    if count:
        flush()
