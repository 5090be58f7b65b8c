"""Compare, digest and parse the values of a `ValueTree`, in kernels. `data` is its buffer."""

from typing import Any

from cormel_import.formats.otlp.json_tokens import parse_hex
from cormel_import.formats.otlp.wire import SIZE_MASK, is_same_text
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.murmur import absorb, absorb_text, finish
from cormel_import.jit.words import read_word, u64
from cormel_import.sources.spans.values.tree import LIST, TEXT

_FRACTION_DIGITS = 9
_MAX_NAMES_COMPARED_IN_PAIRS = 64


@inline
def _find_text(data: Any, slice_: Any, candidates: Any) -> Any:
    """Return the place of a text among the candidates, or -1. Few have its size and first word."""
    size = slice_ & SIZE_MASK
    head = read_word(data, slice_ >> 32, size)
    index = -1
    for i in range(len(candidates)):
        if (
            candidates[i] & SIZE_MASK == size
            and read_word(data, candidates[i] >> 32, size) == head
            and (size <= 8 or is_same_text(data, slice_, candidates[i]))
        ):
            index = i
            break
    return index


@kernel
def find_texts(data: Any, slices: Any, candidates: Any, indexes: Any) -> None:
    """Fill `indexes` with the place of each text among the candidates, or -1."""
    for row in range(len(slices)):
        indexes[row] = _find_text(data, slices[row], candidates)


@kernel
def find_members(
    data: Any,
    node_kinds: Any,
    node_names: Any,
    node_payloads: Any,
    objects: Any,
    wanted: Any,
    kinds: Any,
    payloads: Any,
) -> None:
    """Fill a row of `kinds` and `payloads` for each wanted name. The last member counts."""
    for row in range(len(objects)):
        first = objects[row] >> 32
        for node in range(first, first + (objects[row] & SIZE_MASK)):
            index = _find_text(data, node_names[u64(node)], wanted)
            if index >= 0:
                kinds[u64(index), row] = node_kinds[u64(node)]
                payloads[u64(index), row] = node_payloads[u64(node)]


@kernel
def may_repeat_names(data: Any, node_names: Any, objects: Any) -> int:
    """Return 0 if no object has a name twice, or 1 if one has, or is too large to tell quickly."""
    for row in range(len(objects)):
        first = objects[row] >> 32
        count = objects[row] & SIZE_MASK
        if count > _MAX_NAMES_COMPARED_IN_PAIRS:
            return 1
        # This has a bit for the size of each name so far, and most sizes occur only once.
        sizes = 0
        for node in range(first, first + count):
            bit = 1 << (node_names[u64(node)] & 31)
            for earlier in range(first, node if sizes & bit else first):
                if is_same_text(data, node_names[u64(node)], node_names[u64(earlier)]):
                    return 1
            sizes |= bit
    return 0


@inline
def _absorb_node(h1: Any, h2: Any, data: Any, kind: Any, name: Any, payload: Any) -> Any:
    """Mix in a node without its children."""
    number = payload & SIZE_MASK if kind >= TEXT else payload
    h1, h2 = absorb(h1, h2, u64((name & SIZE_MASK) << 8 | kind), u64(number))
    h1, h2 = absorb_text(h1, h2, data, name >> 32, name & SIZE_MASK)
    return absorb_text(h1, h2, data, payload >> 32, number if TEXT <= kind < LIST else 0)


@kernel
def digest_values(
    data: Any,
    node_kinds: Any,
    node_names: Any,
    node_payloads: Any,
    kinds: Any,
    payloads: Any,
    only_shapes: int,
    stack: Any,
    digests: Any,
) -> None:
    """Mix each value into its row of `digests`. `stack` has the unread children at each depth.

    With `only_shapes`, a node's children count with just their names and kinds.
    """
    for row in range(len(kinds)):
        h1, h2 = _absorb_node(digests[row, 0], digests[row, 1], data, kinds[row], 0, payloads[row])
        children = payloads[row] if kinds[row] >= LIST else 0
        depth = 0
        while depth or children & SIZE_MASK:
            if not children & SIZE_MASK:
                depth -= 1
                children = stack[u64(depth)]
                continue
            node = u64(children >> 32)
            children += (1 << 32) - 1
            payload = 0 if only_shapes else node_payloads[node]
            h1, h2 = _absorb_node(h1, h2, data, node_kinds[node], node_names[node], payload)
            if node_kinds[node] >= LIST:
                stack[u64(depth)] = children
                depth += 1
                children = payload
        digests[row, 0], digests[row, 1] = finish(h1, h2, 0)


@kernel
def parse_hex_ids(data: Any, slices: Any, max_digits: int, ids: Any, is_hex: Any) -> None:
    """Fill `ids` with two words for each text of 1 to `max_digits` hex digits, and mark it."""
    for row in range(len(slices)):
        start = slices[row] >> 32
        size = slices[row] & SIZE_MASK
        if 0 < size <= max_digits:
            is_valid, high, low = parse_hex(data, start, start + size)
            if is_valid:
                is_hex[row] = 1
                ids[row, 0] = high
                ids[row, 1] = low


@inline
def _is_digit(byte: Any) -> Any:
    return ord("0") <= byte <= ord("9")


@kernel
def parse_digits(data: Any, slices: Any, numbers: Any) -> None:
    """Fill `numbers` for each text of 1 to 19 digits. Any other, or one too large, is negative."""
    for row in range(len(slices)):
        start = slices[row] >> 32
        size = slices[row] & SIZE_MASK
        number = u64(0)
        is_valid = 0 < size < 20
        for i in range(start, start + (size if is_valid else 0)):
            is_valid = is_valid and _is_digit(data[u64(i)])
            number = number * u64(10) + u64(data[u64(i)] & 15)
        numbers[row] = number if is_valid else u64(1 << 63)


@kernel
def take_second_fractions(data: Any, slices: Any, nanoseconds: Any) -> None:
    """Read the fraction in each text such as `10:20:30.5`, and overwrite its digits with zeros."""
    for row in range(len(slices)):
        start = slices[row] >> 32
        end = start + (slices[row] & SIZE_MASK)
        point = start + len(":20:30")
        while point < end and not (
            data[u64(point)] == ord(".")
            and data[u64(point - 3)] == ord(":")
            and data[u64(point - 6)] == ord(":")
        ):
            point += 1
        fraction = 0
        position = point + 1
        for _ in range(_FRACTION_DIGITS):
            fraction *= 10
            if position < end and _is_digit(data[u64(position)]):
                fraction += data[u64(position)] & 15
                data[u64(position)] = ord("0")
                position += 1
        nanoseconds[row] = fraction
