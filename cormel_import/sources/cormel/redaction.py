"""Keep booking references out of a report, also where other text quotes them.

Masking must not change what is found. So different values stay different, and an identifier or a
service's name is masked only where a reference is a whole word of it, or cannot be there by chance.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel.calls import FIELDS, SERVICE_FIELDS
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import REQUEST_KIND

BOOKING_FIELD = "PnrId"
MASK = "[booking"
FOOTNOTE = "Booking references are left out."
# A shorter value, such as `-` or `0`, is a placeholder, and would match all kinds of text.
_SHORTEST = 4
# A reference is looked for only if so many of its first characters stand somewhere.
_PROBE = 6
# Among millions of references, some stand within these by chance.
_NAMES = (*SERVICE_FIELDS, "key", "DcxId", "ParentDcxId", "TrxNb", "CausingId")
_OURS = ("Silhouette", "TreeStatus", "TransactionStatus", "nodeType")


class BookingMasker:
    def __init__(self, references: pl.Series, graph: GraphPart) -> None:
        """`references` are those of all trees of the input, and `graph` has the reported ones."""
        frames = graph.nodes.values()
        own = [
            _texts(f[name]) for f in frames for name in f.columns if name.endswith(BOOKING_FIELD)
        ]
        known = _folded(pl.concat([references.cast(pl.String), *own]))
        self._known = known.filter(known.str.len_chars() >= _SHORTEST)
        near = _folded(pl.concat([pl.Series(dtype=pl.String), *own]))
        self._unmistakable = near.filter(near.str.contains(r"\d"))
        services = [_texts(f[name]) for f in frames for name in SERVICE_FIELDS if name in f.columns]
        words = _folded(pl.concat([pl.Series(dtype=pl.String), *services]))
        self._services = set(words.filter(words.str.contains(r"^\p{L}+$")))
        self._numbers: dict[str, int] = {}
        self._originals: dict[str, str] = {}

    def mask_graph(self, graph: GraphPart) -> GraphPart:
        """Each reference becomes `[booking 1]`, `[booking 2]` and so on."""
        return replace(graph, nodes={label: self._masked(f) for label, f in graph.nodes.items()})

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Each becomes `[booking]`, so that messages which differ in no more count together."""
        return self._masked(table, numbered=False)

    def redact(self, text: str) -> str:
        frame = pl.DataFrame({"text": [text]}, {"text": pl.String})
        return str(self._masked(frame, numbered=False).item())

    def mask_summaries(self, summaries: pl.DataFrame) -> pl.DataFrame:
        for column in REQUEST_KIND:
            names = summaries[column].unique().drop_nulls().cast(pl.String)
            masked = self._masked(names.to_frame(FIELDS[column])).to_series()
            if not masked.equals(names):
                shown = pl.col(column).cast(pl.String).replace(names, masked)
                summaries = summaries.with_columns(shown.cast(pl.Categorical))
        return summaries

    def unmask(self, condition: Condition) -> Condition:
        """With the values that the input has."""
        parts: dict[str, Any] = {
            part: {name: self._originals.get(value, value) for name, value in values.items()}
            for part, values in vars(condition).items()
            if isinstance(values, dict)
        }
        return replace(condition, **parts)

    def _masked(self, frame: pl.DataFrame, numbered: bool = True) -> pl.DataFrame:
        def mask(found: re.Match[str]) -> str:
            number = self._numbers.setdefault(found[0], len(self._numbers) + 1)
            return f"{MASK} {number}]" if numbered else f"{MASK}]"

        for name, dtype in frame.schema.items():
            if name.endswith(BOOKING_FIELD):
                frame = frame.drop(name)
            elif dtype in (pl.String, pl.List(pl.String)) and name not in _OURS:
                masks = {
                    text: _pattern(quoted, name in _NAMES).sub(mask, text)
                    for text, quoted in self._quoting(_texts(frame[name]).unique().sort(), name)
                }
                if numbered:
                    self._originals |= {masked: text for text, masked in masks.items()}
                if masks and dtype == pl.String:
                    frame = frame.with_columns(pl.col(name).replace(masks))
                elif masks:
                    frame = frame.with_columns(pl.col(name).list.eval(pl.element().replace(masks)))
        return frame

    def _quoting(self, texts: pl.Series, name: str) -> Iterable[tuple[str, list[str]]]:
        """The texts that hold references, each with those."""
        folded = texts.str.to_uppercase()
        known = self._known
        if name in SERVICE_FIELDS:
            known = known.filter(~known.is_in(list(self._services)))
        if name in _NAMES:
            words = folded.str.extract_all(r"[^\W_]+").explode(empty_as_null=False)
            wanted = pl.concat([words, self._unmistakable]).implode()
            candidates = known.filter(known.is_in(wanted) | known.str.contains(r"[\W_]"))
        else:
            starts = known.str.head(_PROBE)
            candidates = known.filter(starts.is_in(_windows(folded).implode()))
        if candidates.is_empty():
            return ()
        found = folded.str.extract_many(candidates.to_list(), overlapping=True)
        has_some = found.list.len() > 0
        return zip(texts.filter(has_some), found.filter(has_some).to_list(), strict=True)


def _texts(column: pl.Series) -> pl.Series:
    values = column.explode(empty_as_null=False) if column.dtype == pl.List else column
    return values.drop_nulls().cast(pl.String)


def _folded(texts: pl.Series) -> pl.Series:
    return texts.drop_nulls().str.strip_chars().str.to_uppercase().unique()


def _windows(texts: pl.Series) -> pl.Series:
    """Every stretch of these texts that could start a reference."""
    places = texts.to_frame("text").with_columns(at=pl.int_ranges(pl.col("text").str.len_chars()))
    longest = places.explode("at", empty_as_null=False).select(
        pl.col("text").str.slice("at", _PROBE).unique()
    )["text"]
    return pl.concat(longest.str.head(size) for size in range(_SHORTEST, _PROBE + 1))


def _pattern(references: list[str], in_a_name: bool) -> re.Pattern[str]:
    def spelt(reference: str) -> str:
        if in_a_name and reference.isalpha():
            return rf"(?<![^\W_]){reference}(?![^\W_])"
        return re.escape(reference)

    longest_first = sorted(set(references), key=lambda text: (-len(text), text))
    return re.compile("|".join(map(spelt, longest_first)), re.IGNORECASE)
