"""Keep credentials and e-mail addresses out of a report, without changing what it finds.

Each secret becomes `[secret 1]` or `[e-mail 1]`, numbered so that different values stay different.

A secret is recognised by its form (`password=...`), or by the name of its attribute. Once it is
recognised anywhere, it is also masked in other texts: where it is a whole token, and, if it is
distinctive enough, where it is embedded in a longer word.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.secrets.masking import (
    PREFILTER,
    SECRET,
    SecretMatch,
    find_secrets,
    replace_matches,
)
from cormel_import.formats.secrets.names import is_placeholder, is_secret_name, may_be_shown
from cormel_import.tracing.calls import CALLER, SERVICE, CallTable
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import REQUEST_KIND

_TOKEN = re.compile(r"[\w+~!$*^-]+(?:\.[\w+~!$*^-]+)*")
_MIN_TOKEN_LENGTH = 6
# A credential of such a length, if it is no plain word or number, is masked within longer words.
_MIN_EMBEDDED_LENGTH = 8
_MAX_EMBEDDED_LENGTH = 64
# A cookie's pairs also hold settings, such as a region. Only a long value is secret by any name.
_NAME_VALUE_PAIR = r"([\w.-]+)=([^;\s=][^;\s]*)"
_MIN_UNNAMED_SECRET_LENGTH = 16
_TEXT_LIST = pl.List(pl.String)


class Redactor:
    """Masks the texts of one report, and remembers what each masked text stands for."""

    def __init__(self, table: CallTable, source_frames: Iterable[pl.DataFrame] = ()) -> None:
        """Learn the credentials in a call table, and in the frames that it was made from."""
        # The mask of each kind and secret, and the number of masks of each kind.
        self._masks: dict[tuple[str, str], str] = {}
        self._mask_counts: Counter[str] = Counter()
        self._originals: dict[str, str] = {}
        self._cached_matches: dict[str, list[SecretMatch]] = {}

        attributes = (frame[column] for column, frame in table.attributes.items())
        table_columns = [*table.roots, *attributes, *table.calls, *table.hops, *table.messages]
        all_columns = table_columns + [column for frame in source_frames for column in frame]
        # The source frames add only their lists, such as a command's arguments, to the texts.
        texts = [_distinct_texts(column) for column in table_columns if column.dtype != _TEXT_LIST]
        for column in all_columns:
            if column.dtype == _TEXT_LIST:
                texts.append(column.list.join(" ").drop_nulls())
        all_texts = pl.concat([pl.Series(dtype=pl.String), *texts]).unique()

        secrets_by_form = self._extract_credentials(all_texts)
        secrets_by_name = [
            _distinct_texts(column)
            for column in all_columns
            if is_secret_name(name_of(column.name))
        ]
        secrets = _split_cookies(pl.concat([secrets_by_form, *secrets_by_name]))

        # A secret that equals the name of a service, or of a trace, must not hide that name.
        name_columns = [table.calls[SERVICE], table.calls[CALLER]]
        name_columns += [table.roots[name] for name in table.trace_id_columns]
        public_names = pl.concat(map(_distinct_texts, name_columns))
        tokens = _distinctive_tokens(secrets)
        self._secret_token_series = tokens.filter(~tokens.is_in(public_names.implode()))
        self._secret_tokens = set(self._secret_token_series)
        self._embedded_matches = _find_embedded_secrets(all_texts, secrets, public_names)

    def mask_calls(self, table: CallTable) -> CallTable:
        """Return the call table with every secret masked, in values and in attribute names."""
        peers = {self.mask(peer): self.mask(service) for peer, service in table.peers.items()}
        roots = self._mask_frame(table.roots)
        # A frame that has only its key left held an attribute that cannot be masked.
        attributes = [self._mask_frame(frame) for frame in table.attributes.values()]
        return replace(
            table,
            roots=roots,
            attributes={frame.columns[1]: frame for frame in attributes if frame.width > 1},
            calls=self._mask_frame(table.calls),
            hops=self._mask_frame(table.hops),
            messages=self._mask_frame(table.messages),
            peers=peers,
        )

    def mask_summaries(self, summaries: pl.DataFrame) -> pl.DataFrame:
        """Return trace summaries with the secrets in their root services and operations masked."""
        masked = (self._mask_column(summaries[name].cast(pl.String)) for name in REQUEST_KIND)
        return summaries.with_columns(column.cast(pl.Categorical) for column in masked)

    def mask(self, text: str) -> str:
        """Return the text with a numbered mask in place of each secret."""
        masked = replace_matches(text, self._find_all_secrets(text), self._numbered_mask)
        if masked != text:
            self._originals[masked] = text
        return masked

    def redact(self, text: str) -> str:
        """Mask a text that takes no part in the search, and so needs no numbers."""
        return replace_matches(text, self._find_all_secrets(text), lambda kind, _: f"[{kind}]")

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Mask a table without numbers, so that texts which differ only in a secret are equal."""
        for column in table:
            suspects = self._select_suspects(_distinct_texts(column))
            replacements = {text: self.redact(text) for text in suspects}
            if replacements and column.dtype == pl.String:
                table = table.with_columns(column.replace(replacements))
            elif replacements:
                table = table.with_columns(column.list.eval(pl.element().replace(replacements)))
        return table

    def unmask(self, condition: Condition) -> Condition:
        """Return the condition with the names and values that the input has."""
        unmasked_fields: dict[str, Any] = {}
        for field_name, values in vars(condition).items():
            if isinstance(values, Mapping):
                unmasked_fields[field_name] = {
                    self._original(name): self._original(value) for name, value in values.items()
                }
        return replace(condition, **unmasked_fields)

    def _original(self, value: Any) -> Any:
        return self._originals.get(value, value)

    def _extract_credentials(self, texts: pl.Series) -> pl.Series:
        """Return the credentials that their form gives away, and cache each text's matches."""
        credentials = []
        for text in texts.filter(texts.str.contains(PREFILTER)):
            matches = find_secrets(text)
            self._cached_matches[text] = matches
            credentials += [text[start:end] for start, end, kind in matches if kind == SECRET]
        return pl.Series(credentials, dtype=pl.String)

    def _find_all_secrets(self, text: str) -> list[SecretMatch]:
        """Find the secrets in a text by their form, and those that were learned elsewhere."""
        by_form = self._cached_matches[text] if text in self._cached_matches else find_secrets(text)
        matches = by_form + self._embedded_matches.get(text, [])
        if self._secret_tokens:
            for token in _TOKEN.finditer(text):
                if token[0] in self._secret_tokens:
                    matches.append(SecretMatch(*token.span(), SECRET))
        return matches

    def _select_suspects(self, texts: pl.Series) -> pl.Series:
        """Return the texts that may hold a secret. polars rules out most, far faster than `re`."""
        is_suspect = texts.str.contains(PREFILTER)
        if self._embedded_matches:
            is_suspect |= texts.is_in(list(self._embedded_matches))
        if self._secret_tokens:
            is_secret = pl.element().is_in(self._secret_token_series.implode())
            is_suspect |= texts.str.extract_all(_TOKEN.pattern).list.eval(is_secret).list.any()
        # Masks are numbered in this order, so it must be the same in every run.
        return texts.filter(is_suspect).sort()

    def _mask_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Mask a frame's texts and column names, and drop the columns that cannot be masked."""
        columns = []
        for column in frame:
            if not may_be_shown(name_of(column.name)):
                continue
            is_secret = is_secret_name(name_of(column.name))
            if column.dtype == pl.String:
                column = self._mask_column(column, is_secret)
            elif is_secret and column.dtype != pl.Boolean:
                continue
            columns.append(column.alias(self._mask_column_name(column.name)))
        return pl.DataFrame(columns)

    def _mask_column_name(self, column: str) -> str:
        name = name_of(column)
        matches = [] if column.startswith(":") else find_secrets(name)
        if not matches:
            return column
        masked = column.replace(name, replace_matches(name, matches, self._numbered_mask), 1)
        self._originals[masked] = column
        return masked

    def _mask_column(self, column: pl.Series, is_secret: bool = False) -> pl.Series:
        """Mask the secrets within a column's texts or, if it `is_secret`, each whole text."""
        texts = _distinct_texts(column)
        if is_secret:
            secrets = (text for text in texts.sort() if not is_placeholder(text))
            masks = {text: self._numbered_mask(SECRET, text) for text in secrets}
            self._originals |= {mask: text for text, mask in masks.items()}
        else:
            masks = {text: self.mask(text) for text in self._select_suspects(texts)}
        return column.replace(masks) if masks else column

    def _numbered_mask(self, kind: str, secret: str) -> str:
        if (kind, secret) not in self._masks:
            self._mask_counts[kind] += 1
            self._masks[kind, secret] = f"[{kind} {self._mask_counts[kind]}]"
        return self._masks[kind, secret]


def _distinct_texts(column: pl.Series) -> pl.Series:
    """Return the distinct texts in a column of texts or of lists of them. Other types have none."""
    if column.dtype == _TEXT_LIST:
        column = column.explode(empty_as_null=False)
    return column.drop_nulls().unique() if column.dtype == pl.String else pl.Series(dtype=pl.String)


def _distinctive_tokens(secrets: pl.Series) -> pl.Series:
    """Return the tokens of these secrets that would not occur in another text by chance.

    A plain word counts only if it ends its secret, unlike `Bearer` or the user in `user:password`.
    """
    tokens_by_secret = secrets.str.extract_all(_TOKEN.pattern)
    tokens = tokens_by_secret.explode(empty_as_null=False)
    with_digits = tokens.filter(tokens.str.contains(r"[0-9]"))
    candidates = pl.concat([with_digits, tokens_by_secret.list.last()])
    candidates = candidates.filter(candidates.str.len_chars() >= _MIN_TOKEN_LENGTH).unique()
    return pl.Series([token for token in candidates if not is_placeholder(token)], dtype=pl.String)


def _split_cookies(secrets: pl.Series) -> pl.Series:
    """Replace each secret that is a list of `name=value` pairs with its secret values."""
    has_pairs = secrets.str.contains(_NAME_VALUE_PAIR)
    pairs = secrets.filter(has_pairs).str.extract_all(_NAME_VALUE_PAIR).explode(empty_as_null=False)
    names = pairs.str.extract(_NAME_VALUE_PAIR, 1)
    values = pairs.str.extract(_NAME_VALUE_PAIR, 2)
    has_secret_name = names.is_in([name for name in names.unique() if is_secret_name(name)])
    is_long = values.str.len_chars() >= _MIN_UNNAMED_SECRET_LENGTH
    secret_values = values.filter(has_secret_name | is_long)
    return pl.concat([secrets.filter(~has_pairs), secret_values]).unique()


def _find_embedded_secrets(
    texts: pl.Series, secrets: pl.Series, public_names: pl.Series
) -> dict[str, list[SecretMatch]]:
    """Return, for each text that contains a distinctive secret, where it does."""
    is_plain = secrets.str.contains(r"^([A-Za-z]+|[0-9]+)$") | secrets.is_in(public_names.implode())
    has_length = secrets.str.len_chars().is_between(_MIN_EMBEDDED_LENGTH, _MAX_EMBEDDED_LENGTH)
    secrets = secrets.filter(has_length & ~is_plain)
    patterns = [secret for secret in secrets if not is_placeholder(secret)]
    if not patterns:
        return {}
    texts = texts.filter(~texts.is_in(secrets.implode()))
    secrets_by_text = texts.str.extract_many(patterns, overlapping=True)
    has_secret = secrets_by_text.list.len() > 0
    rows = zip(texts.filter(has_secret), secrets_by_text.filter(has_secret).to_list(), strict=True)
    return {
        text: [match for secret in set(embedded) for match in _find_occurrences(secret, text)]
        for text, embedded in rows
    }


def _find_occurrences(secret: str, text: str) -> Iterator[SecretMatch]:
    end = 0
    while (start := text.find(secret, end)) >= 0:
        end = start + len(secret)
        yield SecretMatch(start, end, SECRET)
