"""Frame records that are already in Avro's binary form as a container file with deflate."""

from collections.abc import Iterable
from typing import IO

import deflate

from cormel_import.files.decompression import AVRO_MAGIC
from cormel_import.formats.codecs import Bytes

# As Avro's Java library does.
BLOCK_BYTES = 64_000


def encode_long(value: int) -> bytes:
    rest, encoded = value << 1 ^ value >> 63, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def encode_text(text: str) -> bytes:
    return encode_long(len(text.encode())) + text.encode()


def write_header(stream: IO[bytes], schema: str, sync: bytes) -> None:
    metadata = b"".join(map(encode_text, ("avro.schema", schema, "avro.codec", "deflate")))
    stream.write(AVRO_MAGIC + encode_long(2) + metadata + encode_long(0) + sync)


def write_blocks(stream: IO[bytes], records: Iterable[Bytes], sync: bytes) -> None:
    block, count = bytearray(), 0

    def flush() -> None:
        data = deflate.deflate_compress(block, 6)
        stream.write(encode_long(count) + encode_long(len(data)) + data + sync)

    for record in records:
        block += record
        count += 1
        if len(block) >= BLOCK_BYTES:
            flush()
            block, count = bytearray(), 0
    if count:
        flush()
