"""Redact booking references from a report, including where other text quotes them.

A *booking reference* is the value of a `PnrId` field, and identifies a passenger's booking. That
field is dropped, and each reference in other text is replaced by a *mask* such as `[booking 1]`.

Masking must not change the report's findings. So different values stay different, and an
identifier or a service name is masked only where a reference is a whole word of it, or cannot be
there by chance.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from cormel_import.graph.tables import GraphPart
from cormel_import.sources.cormel.calls import FIELD_BY_COLUMN, SERVICE_FIELDS
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import REQUEST_KIND

BOOKING_FIELD = "PnrId"
FOOTNOTE = "Booking references are left out."
# A shorter value, such as `-` or `0`, is a placeholder, and would match all kinds of text.
_MIN_REFERENCE_LENGTH = 4
# A reference is searched for only if a prefix of this length occurs somewhere in the column.
_PREFIX_LENGTH = 6
# Among millions of references, some occur within the values of these fields by chance.
_IDENTIFIER_FIELDS = (*SERVICE_FIELDS, "key", "DcxId", "ParentDcxId", "TrxNb", "CausingId")
# The import adds these properties itself, and they are never masked.
_DERIVED_PROPERTIES = ("Silhouette", "TreeStatus", "TransactionStatus", "nodeType")


class BookingMasker:
    """Replaces booking references with masks, and can restore the values that it has masked."""

    def __init__(self, references: pl.Series, graph: GraphPart) -> None:
        """Take the references of all trees of the input, and the graph of the reported trees."""
        columns = [column for nodes in graph.nodes.values() for column in nodes]
        reported = [_as_texts(column) for column in columns if column.name.endswith(BOOKING_FIELD)]
        services = [_as_texts(column) for column in columns if column.name in SERVICE_FIELDS]

        all_references = _normalise([references.cast(pl.String), *reported])
        is_long_enough = all_references.str.len_chars() >= _MIN_REFERENCE_LENGTH
        self._references = all_references.filter(is_long_enough)
        # A reported tree's reference with a digit in it is not inside an identifier by chance.
        reported_references = _normalise(reported)
        self._distinctive = reported_references.filter(reported_references.str.contains(r"\d"))
        # A service whose name is a plain word keeps it, even if some booking has that reference.
        service_names = _normalise(services)
        self._service_words = set(service_names.filter(service_names.str.contains(r"^\p{L}+$")))
        self._mask_numbers: dict[str, int] = {}
        self._original_by_masked: dict[str, str] = {}

    def mask_graph(self, graph: GraphPart) -> GraphPart:
        """Replace the graph's references with `[booking 1]`, `[booking 2]` and so on."""
        nodes = {label: self._mask_frame(rows) for label, rows in graph.nodes.items()}
        return replace(graph, nodes=nodes)

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Replace each reference with `[booking]`, so that otherwise equal texts count together."""
        return self._mask_frame(table, numbered=False)

    def redact(self, text: str) -> str:
        """Replace each reference in a text with `[booking]`."""
        frame = pl.DataFrame({"text": [text]}, {"text": pl.String})
        return str(self._mask_frame(frame, numbered=False).item())

    def mask_summaries(self, summaries: pl.DataFrame) -> pl.DataFrame:
        """Mask the columns of trace summaries that name a kind of request, as in the graph."""
        for column in REQUEST_KIND:
            names = summaries[column].unique().drop_nulls().cast(pl.String)
            masked_names = self._mask_frame(names.to_frame(FIELD_BY_COLUMN[column])).to_series()
            if not masked_names.equals(names):
                masked_column = pl.col(column).cast(pl.String).replace(names, masked_names)
                summaries = summaries.with_columns(masked_column.cast(pl.Categorical))
        return summaries

    def unmask(self, condition: Condition) -> Condition:
        """Return the condition with the values that the input has, in place of masked ones."""
        originals = self._original_by_masked
        restored: dict[str, Any] = {}
        for part, values in vars(condition).items():
            if isinstance(values, dict):
                restored[part] = {name: originals.get(text, text) for name, text in values.items()}
        return replace(condition, **restored)

    def _mask_frame(self, frame: pl.DataFrame, numbered: bool = True) -> pl.DataFrame:
        """Drop the booking fields, and mask the references in all other columns of text."""
        for name, dtype in frame.schema.items():
            if name.endswith(BOOKING_FIELD):
                frame = frame.drop(name)
            elif dtype in (pl.String, pl.List(pl.String)) and name not in _DERIVED_PROPERTIES:
                replacements = self._replacements(frame[name], numbered)
                if replacements and dtype == pl.String:
                    frame = frame.with_columns(pl.col(name).replace(replacements))
                elif replacements:
                    masked_item = pl.element().replace(replacements)
                    frame = frame.with_columns(pl.col(name).list.eval(masked_item))
        return frame

    def _replacements(self, column: pl.Series, numbered: bool) -> dict[str, str]:
        """Map each text of the column that holds a reference to its masked form."""
        texts = _as_texts(column).unique().sort()
        mask = partial(self._mask_for, numbered=numbered)
        replacements = {
            text: _reference_pattern(references, column.name in _IDENTIFIER_FIELDS).sub(mask, text)
            for text, references in self._find_references(texts, column.name)
        }
        if numbered:
            self._original_by_masked |= {masked: text for text, masked in replacements.items()}
        return replacements

    def _mask_for(self, match: re.Match[str], numbered: bool) -> str:
        number = self._mask_numbers.setdefault(match[0], len(self._mask_numbers) + 1)
        return f"[booking {number}]" if numbered else "[booking]"

    def _find_references(self, texts: pl.Series, field: str) -> Iterable[tuple[str, list[str]]]:
        """Return each of a field's texts that holds references, with those references."""
        upper_texts = texts.str.to_uppercase()
        references = self._references
        if field in SERVICE_FIELDS:
            references = references.filter(~references.is_in(list(self._service_words)))
        if field in _IDENTIFIER_FIELDS:
            words = upper_texts.str.extract_all(r"[^\W_]+").explode(empty_as_null=False)
            is_word_or_distinctive = references.is_in(
                pl.concat([words, self._distinctive]).implode()
            )
            has_punctuation = references.str.contains(r"[\W_]")
            candidates = references.filter(is_word_or_distinctive | has_punctuation)
        else:
            prefixes = references.str.head(_PREFIX_LENGTH)
            candidates = references.filter(prefixes.is_in(_substrings(upper_texts).implode()))
        if candidates.is_empty():
            return ()
        matches = upper_texts.str.extract_many(candidates.to_list(), overlapping=True)
        has_match = matches.list.len() > 0
        return zip(texts.filter(has_match), matches.filter(has_match).to_list(), strict=True)


def _as_texts(column: pl.Series) -> pl.Series:
    """Return a column's values, or the items of its lists, as text and without nulls."""
    values = column.explode(empty_as_null=False) if column.dtype == pl.List else column
    return values.drop_nulls().cast(pl.String)


def _normalise(columns: list[pl.Series]) -> pl.Series:
    """Return the distinct texts of these columns, trimmed and in upper case."""
    texts = pl.concat([pl.Series(dtype=pl.String), *columns])
    return texts.drop_nulls().str.strip_chars().str.to_uppercase().unique()


def _substrings(texts: pl.Series) -> pl.Series:
    """Return every substring of these texts that could be the prefix of a reference."""
    all_offsets = pl.int_ranges(pl.col("text").str.len_chars())
    rows = texts.to_frame("text").with_columns(offset=all_offsets)
    rows = rows.explode("offset", empty_as_null=False)
    longest = rows.select(pl.col("text").str.slice("offset", _PREFIX_LENGTH).unique())["text"]
    lengths = range(_MIN_REFERENCE_LENGTH, _PREFIX_LENGTH + 1)
    return pl.concat(longest.str.head(length) for length in lengths)


def _reference_pattern(references: list[str], in_identifier: bool) -> re.Pattern[str]:
    """Compile a pattern for the references. In an identifier, letters match only a whole word."""
    alternatives = []
    for reference in sorted(set(references), key=lambda text: (-len(text), text)):
        if in_identifier and reference.isalpha():
            alternatives.append(rf"(?<![^\W_]){reference}(?![^\W_])")
        else:
            alternatives.append(re.escape(reference))
    return re.compile("|".join(alternatives), re.IGNORECASE)
