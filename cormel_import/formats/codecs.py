"""Decompress the blocks of Avro and OTLP files, with a limit on their decompressed size.

`CODECS` maps Avro's name for each codec to a function that decompresses one block.
"""

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable
from typing import Any

import deflate

MAX_BLOCK_BYTES = 256 << 20

# The first guess at how many times larger a deflate block is once it is decompressed.
_EXPECTED_DEFLATE_RATIO = 16
# Avro's deflate blocks have no zlib header, which zlib is told by a negative window size.
_RAW_DEFLATE_WINDOW_BITS = -15
# Avro puts a CRC-32 of the decompressed data after each Snappy block.
_CHECKSUM_BYTES = 4

Bytes = bytes | bytearray | memoryview


class DecompressionError(Exception):
    """A block cannot be decompressed. The message continues a sentence about the block."""


def _too_large_error() -> DecompressionError:
    return DecompressionError(f"inflates to more than the limit of {MAX_BLOCK_BYTES >> 20} MiB")


def _decompress_with_limit(
    decompressor: Any, block: memoryview, error_type: type[Exception]
) -> Bytes:
    """Decompress a block with a streaming decompressor that raises `error_type` on bad data."""
    try:
        data: bytes = decompressor.decompress(block, MAX_BLOCK_BYTES + 1)
    except error_type as error:
        raise DecompressionError(f"does not inflate ({error})") from None
    if len(data) > MAX_BLOCK_BYTES:
        raise _too_large_error()
    if not decompressor.eof:
        raise DecompressionError("ends in the middle of its compressed data")
    return data


def _decompress_deflate(block: memoryview) -> Bytes:
    # libdeflate is much faster than zlib, but needs the output size and does not say why it failed.
    capacity = min(len(block) * _EXPECTED_DEFLATE_RATIO, MAX_BLOCK_BYTES) + 1
    try:
        data: Bytes = deflate.deflate_decompress(block, capacity)
    except deflate.DeflateError:
        decompressor = zlib.decompressobj(_RAW_DEFLATE_WINDOW_BITS)
        data = _decompress_with_limit(decompressor, block, zlib.error)
    return data


def _decompress_snappy(block: memoryview) -> Bytes:
    import cramjam

    body = bytes(block[:-_CHECKSUM_BYTES])
    try:
        if cramjam.snappy.decompress_raw_len(body) > MAX_BLOCK_BYTES:
            raise _too_large_error()
        data = bytes(cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError as error:
        raise DecompressionError(f"does not inflate ({error})") from None
    if zlib.crc32(data) != int.from_bytes(block[-_CHECKSUM_BYTES:], "big"):
        raise DecompressionError("fails its checksum")
    return data


def _decompress_zstandard(block: memoryview) -> Bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return _decompress_with_limit(zstd.ZstdDecompressor(), block, zstd.ZstdError)


CODECS: dict[str, Callable[[memoryview], Bytes]] = {
    "null": lambda block: block,
    "deflate": _decompress_deflate,
    "snappy": _decompress_snappy,
    "zstandard": _decompress_zstandard,
    "bzip2": lambda block: _decompress_with_limit(bz2.BZ2Decompressor(), block, OSError),
    "xz": lambda block: _decompress_with_limit(
        lzma.LZMADecompressor(memlimit=MAX_BLOCK_BYTES), block, lzma.LZMAError
    ),
}
