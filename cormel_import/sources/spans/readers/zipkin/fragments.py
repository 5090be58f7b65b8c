"""Tell which of Zipkin's rows are one span.

A span may be reported in several *fragments*, and a client and its server may share one span id.
So the rows with one id are grouped by their side and local endpoint, and each group is one span.
Rows that each state another side need no comparing, and only the rest become Python objects.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.wire import Int64Array
from cormel_import.sources.spans.readers.otlp_columns import Ids, id_as_hex, lengthen_ids
from cormel_import.sources.spans.readers.otlp_json import SPAN_ID_DIGITS, TRACE_ID_DIGITS
from cormel_import.sources.spans.readers.zipkin.rows import Fragments, Rows
from cormel_import.sources.spans.values.columns import distinct_digests, first_of_each_owner

# A row is compared with at most this many spans of its id, so that time stays linear.
_MAX_COMPARED_SPANS = 50


class Occurrences(NamedTuple):
    """Holds a span's number and a row, for each time that the span occurs in the input."""

    spans: Int64Array
    rows: Int64Array


@dataclass
class _Fragment:
    """Holds a distinct row: its side and endpoint, and each row that repeats it."""

    identity: JsonObject
    has_side: bool
    rows: list[int] = field(default_factory=list)


@dataclass
class _FragmentGroup:
    """Holds the fragments of one span, and all that they say of its side and endpoint."""

    identity: JsonObject = field(default_factory=dict)
    fragments: list[_Fragment] = field(default_factory=list)

    def agrees_with(self, identity: JsonObject) -> bool:
        """Return True unless the group has another value for one of these fields."""
        return all(self.identity.get(name, value) == value for name, value in identity.items())


def find_spans(rows: Rows, texts: pl.Series) -> tuple[Fragments, Occurrences]:
    """Group rows, whose JSON is in `texts`, into spans.

    All rows whose trace ids have the same low 64 bits must be passed together. A repeated row gives
    its span again, so that repeats can be counted.
    """
    one_group = np.zeros(len(texts), np.int64)
    trace_ids = lengthen_ids(rows.trace_ids, one_group, rows.trace_ids, one_group)
    id_numbers = _number_ids(trace_ids, rows.span_ids)
    needs_comparing = np.isin(id_numbers, _ids_with_fragments(id_numbers, rows, texts))
    whole_rows = np.flatnonzero(~needs_comparing)
    groups = list(_compare_rows(np.flatnonzero(needs_comparing), id_numbers, rows, texts))

    def after_whole_rows(rows_by_group: list[list[int]]) -> tuple[Int64Array, Int64Array]:
        sizes = np.array([len(group_rows) for group_rows in rows_by_group], np.int64)
        spans = np.repeat(len(whole_rows) + np.arange(len(sizes)), sizes)
        flat = np.array([row for group_rows in rows_by_group for row in group_rows], np.int64)
        return np.append(np.arange(len(whole_rows)), spans), np.append(whole_rows, flat)

    fragment_spans, fragment_rows = after_whole_rows(
        [[fragment.rows[0] for fragment in group] for group in groups]
    )
    # A span occurs as often as its most repeated fragment.
    occurrences = after_whole_rows(
        [max((fragment.rows for fragment in group), key=len) for group in groups]
    )
    first_rows = fragment_rows[np.flatnonzero(np.diff(fragment_spans, prepend=-1))]
    span_id_numbers = id_numbers[first_rows]
    is_client = rows.sides[first_rows].index_in("CLIENT") == 0
    clients = first_of_each_owner(span_id_numbers, is_client, len(texts))[span_id_numbers]
    client_rows = np.where(clients >= 0, first_rows[clients], -1)
    fragments = Fragments(fragment_rows, fragment_spans, trace_ids[first_rows], client_rows)
    return fragments, Occurrences(*occurrences)


def _number_ids(trace_ids: Ids, span_ids: Ids) -> Int64Array:
    """Return a number for each row, which rows with the same trace id and span id share."""
    words = np.column_stack([trace_ids, span_ids[:, 1]]).view(np.int64)
    return distinct_digests(digest_keys(pl.DataFrame(words, orient="row")))[1]


def _ids_with_fragments(id_numbers: Int64Array, rows: Rows, texts: pl.Series) -> Int64Array:
    """Return the ids that have different rows, unless each of those states another side."""
    shares_id = np.bincount(id_numbers)[id_numbers] > 1
    if not shares_id.any():
        return id_numbers[:0]
    frame = pl.DataFrame({"id": id_numbers, "side": rows.sides.texts(), "text": texts})
    variants = frame.filter(shares_id).unique()
    counts = variants.group_by("id").agg(
        pl.len(), sides=pl.col("side").n_unique(), lacks_side=(pl.col("side") == "").any()
    )
    is_unclear = pl.col("lacks_side") | (pl.col("sides") < pl.col("len"))
    return counts.filter(pl.col("len") > 1, is_unclear)["id"].to_numpy()


def _compare_rows(
    row_numbers: Int64Array, id_numbers: Int64Array, rows: Rows, texts: pl.Series
) -> Iterator[list[_Fragment]]:
    """Yield the fragments of each span that these rows make up."""
    fragments_by_id: dict[int, dict[str, _Fragment]] = defaultdict(dict)
    sides = rows.sides[row_numbers].to_list()
    for number, side, text in zip(row_numbers.tolist(), sides, texts[row_numbers], strict=True):
        row = json.loads(text)
        row["traceId"] = id_as_hex(rows.trace_ids[number], TRACE_ID_DIGITS)
        row["id"] = id_as_hex(rows.span_ids[number], SPAN_ID_DIGITS)
        if row.get("parentId"):
            row["parentId"] = id_as_hex(rows.parent_ids[number], SPAN_ID_DIGITS)
        endpoint = row.get("localEndpoint") or {}
        identity = {name: value for name, value in endpoint.items() if value}
        fragment = _Fragment(identity | ({"side": side} if side else {}), has_side=bool(side))
        fragment_by_text = fragments_by_id[id_numbers[number]]
        fragment_by_text.setdefault(json.dumps(row, sort_keys=True), fragment).rows.append(number)
    for fragment_by_text in fragments_by_id.values():
        yield from _group_fragments(fragment_by_text)


def _group_fragments(fragment_by_text: dict[str, _Fragment]) -> list[list[_Fragment]]:
    """Group the rows of one id into spans. Rows are one span unless side or endpoint conflict."""

    def most_specific_first(text: str) -> tuple[bool, int, str]:
        fragment = fragment_by_text[text]
        return not fragment.has_side, -len(fragment.identity), text

    groups: list[_FragmentGroup] = []
    group_by_identity: dict[str, _FragmentGroup] = {}
    for text in sorted(fragment_by_text, key=most_specific_first):
        fragment = fragment_by_text[text]
        key = json.dumps(fragment.identity, sort_keys=True)
        if key not in group_by_identity:
            candidates = groups[:_MAX_COMPARED_SPANS]
            group = next((g for g in candidates if g.agrees_with(fragment.identity)), None)
            if group is None:
                group = _FragmentGroup()
                groups.append(group)
            group.identity |= fragment.identity
            group_by_identity[key] = group
        group_by_identity[key].fragments.append(fragment)
    return [group.fragments for group in groups]
