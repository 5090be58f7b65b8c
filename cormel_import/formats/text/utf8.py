"""Check that bytes are UTF-8, in kernels."""

from typing import Any

import numpy as np

from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

_HIGH_BITS = u64(0x8080808080808080)


@inline
def is_utf8(data: Any, position: Any, end: Any) -> Any:
    """Return True if the bytes are valid UTF-8. ASCII is checked a word at a time."""
    while position < end:
        if not read_word(data, position, end - position) & _HIGH_BITS:
            position += 8
            continue
        lead = np.int64(data[u64(position)])
        position += 1
        if lead < 0x80:
            continue
        continuation_bytes = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        if lead < 0xC2 or lead > 0xF4 or position + continuation_bytes > end:
            return False
        # These bounds exclude overlong forms, surrogates, and what lies past U+10FFFF.
        lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for _ in range(continuation_bytes):
            if not lowest <= data[u64(position)] <= highest:
                return False
            position += 1
            lowest = 0x80
            highest = 0xBF
    return True
