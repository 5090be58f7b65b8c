"""Translate columns of values into the fields of OTLP's spans, and write those as protobuf.

Usual values are converted in bulk, and any others by Python, once for each distinct one. A value
that cannot be used raises an error without a location: `translation` finds its span.

An array of ids has a high and a low word for each. Written fields and messages are slices of the
tree's buffer.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.otlp.json_text import encode
from cormel_import.formats.otlp.objects import as_value
from cormel_import.formats.otlp.schema import SPAN_NESTING, Nesting
from cormel_import.formats.otlp.wire import SIZE_MASK, Int64Array, RepeatedField
from cormel_import.formats.otlp.wire_writer import FieldColumn, write_messages
from cormel_import.jit.words import u64
from cormel_import.sources.spans.readers.otlp_json import from_microseconds, parse_hex_id
from cormel_import.sources.spans.values.columns import (
    Mask,
    Pairs,
    Values,
    distinct,
    map_distinct,
    map_to_array,
)
from cormel_import.sources.spans.values.kernels import parse_digits, parse_hex_ids
from cormel_import.sources.spans.values.tree import (
    BOOLEAN,
    BYTES,
    DOUBLE,
    INTEGER,
    LIST,
    NULL,
    OTHER,
    TEXT,
    ValueTree,
)

Ids = NDArray[np.uint64]
# Nanoseconds are 64-bit integers or, if a sum of two could overflow those, Python's integers.
Nanoseconds = NDArray[Any]

MAX_SAFE_NANOSECONDS = (1 << 62) - 1

_VALUE_FIELDS = {
    TEXT: "stringValue",
    BOOLEAN: "boolValue",
    INTEGER: "intValue",
    DOUBLE: "doubleValue",
    BYTES: "bytesValue",
}
# A trace id with more zero digits than this was counted up, and not drawn at random.
_MAX_ZEROS_IN_RANDOM_ID = 27


class Origins(NamedTuple):
    """Holds some written resources, any scope for each, and each span's place among them."""

    resources: Int64Array
    places: Int64Array
    scopes: Int64Array | None = None


def read_plain_ids(values: Values, digits: int) -> tuple[Ids, Mask]:
    """Return the id in each text of 1 to `digits` hex digits, and which values are such texts."""
    ids = np.zeros((len(values), 2), u64)
    is_hex = np.zeros(len(values), np.uint8)
    parse_hex_ids(values.tree.buffer.data, values.slices_of(TEXT), digits, ids, is_hex)
    return ids, is_hex.view(np.bool_)


def read_ids(values: Values, digits: int, field: str) -> Ids:
    """Return the ids in a column of hex text, or raise for the first other value."""
    ids, is_hex = read_plain_ids(values.required(field), digits)
    if not is_hex.all():
        parse_hex_id(values[~is_hex][:1].to_list()[0], digits, field)
    return ids


def id_as_hex(words: Any, digits: int) -> str:
    """Return one id in lower case, with this many digits."""
    return f"{int(words[0]) << 64 | int(words[1]):0{digits}x}"


def write_ids(tree: ValueTree, ids: Ids, digits: int) -> Int64Array:
    """Write ids of this many hex digits."""
    words = ids[:, -digits // 16 :].astype(">u8", order="C")
    return tree.buffer.add_joined(words.tobytes(), np.full(len(ids), digits // 2))


def lengthen_ids(ids: Ids, groups: Int64Array, known_ids: Ids, known_groups: Int64Array) -> Ids:
    """Replace each trace id of 64 bits with the one known id of its group that ends in them.

    An id that is mostly zeros is not random, so a match of its low bits means nothing.
    """
    short_rows = np.flatnonzero(ids[:, 0] == 0)
    is_candidate = known_ids[:, 0] > 0
    if not len(short_rows) or not is_candidate.any():
        return ids
    is_candidate &= np.isin(known_ids[:, 1], ids[short_rows, 1])
    candidates = np.column_stack([known_groups.astype(u64), known_ids])[is_candidate]
    high_words = defaultdict(list)
    for group, high, low in np.unique(candidates, axis=0).tolist():
        if f"{high:016x}{low:016x}".count("0") <= _MAX_ZEROS_IN_RANDOM_ID:
            high_words[group, low].append(high)
    only_high_word = {key: words[0] for key, words in high_words.items() if len(words) == 1}
    keys = zip(groups[short_rows].tolist(), ids[short_rows, 1].tolist(), strict=True)
    lengthened = ids.copy()
    lengthened[short_rows, 0] = np.array([only_high_word.get(key, 0) for key in keys], u64)
    return lengthened


def whole_numbers(values: Values) -> Int64Array:
    """Return each integer, and each text of digits as one. Any other value gives a negative."""
    numbers = np.empty(len(values), np.int64)
    parse_digits(values.tree.buffer.data, values.slices_of(TEXT), numbers)
    return np.where(values.kinds == INTEGER, values.payloads, numbers)


def to_nanoseconds(
    values: Values, numbers: Int64Array, unit: int, parse: Callable[[Any], int | None]
) -> Nanoseconds:
    """Convert the values' `whole_numbers` from a unit, and all else with `parse`. None gives 0."""
    is_plain = (numbers >= 0) & (numbers <= MAX_SAFE_NANOSECONDS // unit)
    nanoseconds: Nanoseconds = np.where(is_plain, numbers, 0) * unit
    other_rows = np.flatnonzero(~is_plain & (values.kinds > NULL))
    results, places = map_distinct(lambda value: parse(value) or 0, values[other_rows])
    if any(abs(result) > MAX_SAFE_NANOSECONDS for result in results):
        nanoseconds = nanoseconds.astype(object)
    nanoseconds[other_rows] = np.array(results, nanoseconds.dtype)[places]
    return nanoseconds


def read_microseconds(values: Values, field: str) -> Nanoseconds:
    """Convert microseconds, as numbers or as digits. A missing value gives 0."""
    parse = partial(from_microseconds, field=field)
    return to_nanoseconds(values, whole_numbers(values), 1000, parse)


def time_field(field: str, times: Nanoseconds) -> tuple[str, Int64Array]:
    """Return a field of times, or raise if one is out of range. In OTLP, 0 is an unknown time."""
    is_invalid = (times < 0) | (times >= 1 << 63)
    if is_invalid.any():
        raise ValueError(f"it has {times[is_invalid][0]} where a {field} should be")
    return field, times.astype(np.int64)


def time_fields(starts: Nanoseconds, durations: Nanoseconds, has_end: Mask) -> list[FieldColumn]:
    """Return the start and the end of spans."""
    ends = np.where(has_end, np.maximum(starts + durations, 0), 0)
    return [time_field("startTimeUnixNano", starts), time_field("endTimeUnixNano", ends)]


def checked_texts(values: Values, message: str, field: str) -> Values:
    """Return the values for a text field of OTLP, or raise JsonError if one is of another kind."""
    is_other = (values.kinds > NULL) & (values.kinds != TEXT)
    if is_other.any():
        encode([{field: values[is_other][:1].to_list()[0]}], message)
    return values.only(TEXT)


def write_otlp_ids(values: Values, message: str, field: str, digits: int) -> Int64Array:
    """Write ids that are spelled as in OTLP's JSON, or raise JsonError."""
    ids, is_plain = read_plain_ids(values, digits)
    is_plain &= values.payloads & SIZE_MASK == digits
    slices = np.zeros(len(values), np.int64)
    slices[is_plain] = write_ids(values.tree, ids[is_plain], digits)

    def as_bytes(value: Any) -> bytes:
        # The id follows one byte for its tag, and one for its length.
        return encode([{field: value}], message)[0][2:]

    slices[~is_plain] = values[~is_plain].mapped(as_bytes).payloads
    return slices


def write_values(cells: Values) -> Int64Array:
    """Write each value as OTLP's `AnyValue`."""
    buffer = cells.tree.buffer
    kinds = cells.kinds
    scalars = []
    for kind, field in _VALUE_FIELDS.items():
        rows = np.flatnonzero(kinds == kind)
        scalars.append((field, RepeatedField(rows, cells.payloads[rows])))
    values = write_messages(buffer, "Value", len(cells), scalars)
    other_rows = np.flatnonzero((kinds == OTHER) | (kinds >= LIST))
    if len(other_rows):
        objects, places = map_distinct(as_value, cells[other_rows])
        values[other_rows] = buffer.add(encode(objects, "Value"))[places]
    return values


def write_attributes(pairs: Pairs) -> RepeatedField:
    """Write pairs as the attributes of their owners."""
    buffer = pairs.values.tree.buffer
    values = write_values(pairs.values)
    rows = np.arange(len(pairs))
    fields = [
        ("key", RepeatedField(rows, pairs.names.payloads)),
        ("value", RepeatedField(rows, values)),
    ]
    return RepeatedField(pairs.owners, write_messages(buffer, "KeyValue", len(pairs), fields))


def write_resources(attributes: Pairs, count: int) -> Int64Array:
    """Write a resource for each of `count` owners."""
    fields = [("attributes", write_attributes(attributes))]
    return write_messages(attributes.values.tree.buffer, "Resource", count, fields)


def write_distinct_resources(sources: Values, read: Callable[[Values], Pairs]) -> Origins:
    """Write a resource for each distinct value. `read` gives the attributes of such values."""
    first_rows, places = distinct(sources)
    return Origins(write_resources(read(sources[first_rows]), len(first_rows)), places)


def write_traces(
    tree: ValueTree,
    records: Int64Array,
    origins: Origins,
    messages: Int64Array,
    count: int,
    nesting: Nesting = SPAN_NESTING,
) -> Int64Array:
    """Write `count` whole messages, end to end. `messages` says which one each record is for."""
    origin_count = max(len(origins.resources), 1)
    entries, record_entries = np.unique(
        messages * origin_count + origins.places, return_inverse=True
    )
    entry_messages, entry_origins = np.divmod(entries, origin_count)
    rows = np.arange(len(entries))
    fields: list[FieldColumn] = [(nesting.records_field, RepeatedField(record_entries, records))]
    if origins.scopes is not None:
        fields.insert(0, ("scope", RepeatedField(rows, origins.scopes[entry_origins])))
    scopes = write_messages(tree.buffer, nesting.scope_message, len(entries), fields)
    fields = [
        ("resource", RepeatedField(rows, origins.resources[entry_origins])),
        (nesting.scopes_field, scopes),
    ]
    resources = write_messages(tree.buffer, nesting.resource_message, len(entries), fields)
    fields = [(nesting.resources_field, RepeatedField(entry_messages, resources))]
    return write_messages(tree.buffer, nesting.top_message, count, fields)


def read_numbers(values: Values, parse: Callable[[Any], int | None]) -> Int64Array:
    """Return the number that a function gives for each value, such as a kind's, or -1 for None."""

    def as_number(value: Any) -> int:
        number = parse(value)
        return -1 if number is None else number

    return map_to_array(as_number, np.int64, values)
