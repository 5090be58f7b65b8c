"""Keep credentials and e-mail addresses out of a report, without changing what it finds.

Each secret becomes `[secret 1]` or `[e-mail 1]`, numbered so that different values stay different.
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

# A credential that one field gives away is also masked where it is a whole token of another text.
_TOKEN = r"[\w+~!$*^-]+(?:\.[\w+~!$*^-]+)*"
_TOKENS = re.compile(_TOKEN)
_SHORTEST_KNOWN = 6
# A credential of this length that is no plain word or number is masked within a longer word too.
_EMBEDDED_LENGTHS = (8, 64)
_LIST = pl.List(pl.String)
# A cookie's pairs also hold settings, such as a region. Only a long value is secret by any name.
_PAIR = r"([\w.-]+)=([^;\s=][^;\s]*)"
_SHORTEST_UNNAMED = 16


class Redactor:
    """Masks the texts of one report, and remembers what each masked text stands for."""

    def __init__(self, traces: CallTable, sources: Iterable[pl.DataFrame] = ()) -> None:
        """Learn the credentials in the traces, and in the frames that they were made from."""
        self._masks: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._originals: dict[str, str] = {}
        self._matches: dict[str, list[SecretMatch]] = {}
        tables = (traces.roots, traces.calls, traces.hops)
        columns = [column for table in (*tables, *sources) for column in table]
        # The sources add only their lists, such as a command's arguments, to the tables' texts.
        texts = [_texts(column) for table in tables for column in table if column.dtype != _LIST]
        texts += [column.list.join(" ").drop_nulls() for column in columns if column.dtype == _LIST]
        every_text = pl.concat([pl.Series(dtype=pl.String), *texts]).unique()
        named = [_texts(column) for column in columns if is_secret_name(name_of(column.name))]
        secrets = _without_settings(pl.concat([self._quoted_credentials(every_text), *named]))
        # A secret that equals the name of a service, or of a tree, must not hide that name.
        names = [traces.calls[SERVICE], traces.calls[CALLER]]
        names += [traces.roots[name] for name in traces.trace_id_columns]
        public = pl.concat(map(_texts, names))
        known = _distinctive_tokens(secrets)
        self._known_tokens = known.filter(~known.is_in(public.implode()))
        self._known = set(self._known_tokens)
        self._embedded = _embedded_secrets(every_text, secrets, public)

    def mask_traces(self, traces: CallTable) -> CallTable:
        """Return the traces with every secret masked, in values and in the names of fields."""
        peers = {self.mask(peer): self.mask(service) for peer, service in traces.peers.items()}
        return replace(
            traces,
            roots=self._mask_table(traces.roots),
            calls=self._mask_table(traces.calls),
            hops=self._mask_table(traces.hops),
            peers=peers,
        )

    def mask_summaries(self, outline: pl.DataFrame) -> pl.DataFrame:
        """Return the outline with the secrets in its root services and operations masked."""
        masked = (self._mask_column(outline[name].cast(pl.String)) for name in REQUEST_KIND)
        return outline.with_columns(column.cast(pl.Categorical) for column in masked)

    def mask(self, text: str) -> str:
        """Return the text with a numbered mask in place of each secret."""
        masked = replace_matches(text, self._find(text), self._numbered)
        if masked != text:
            self._originals[masked] = text
        return masked

    def redact(self, text: str) -> str:
        """Mask a text that takes no part in the search, and so needs no numbers."""
        return replace_matches(text, self._find(text), lambda kind, _: f"[{kind}]")

    def redact_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Mask a table without numbers, so that texts which differ only in a secret are equal."""
        for column in table:
            masks = {text: self.redact(text) for text in self._suspects(_texts(column))}
            if masks and column.dtype == pl.String:
                table = table.with_columns(column.replace(masks))
            elif masks:
                table = table.with_columns(column.list.eval(pl.element().replace(masks)))
        return table

    def unmask(self, condition: Condition) -> Condition:
        """Return the condition with the names and values that the input has."""
        parts: dict[str, Any] = {
            part: {self._original(name): self._original(value) for name, value in values.items()}
            for part, values in vars(condition).items()
            if isinstance(values, Mapping)
        }
        return replace(condition, **parts)

    def _original(self, value: Any) -> Any:
        return self._originals.get(value, value)

    def _quoted_credentials(self, texts: pl.Series) -> pl.Series:
        credentials = []
        for text in texts.filter(texts.str.contains(PREFILTER)):
            matches = self._matches[text] = find_secrets(text)
            credentials += [text[start:end] for start, end, kind in matches if kind == SECRET]
        return pl.Series(credentials, dtype=pl.String)

    def _find(self, text: str) -> list[SecretMatch]:
        matches = self._matches[text] if text in self._matches else find_secrets(text)
        matches = matches + self._embedded.get(text, [])
        tokens = _TOKENS.finditer(text) if self._known else ()
        return matches + [SecretMatch(*t.span(), SECRET) for t in tokens if t[0] in self._known]

    def _suspects(self, texts: pl.Series) -> pl.Series:
        """Return the texts that may hold a secret. polars rules out most, far faster than `re`."""
        is_suspect = texts.str.contains(PREFILTER)
        if self._embedded:
            is_suspect |= texts.is_in(list(self._embedded))
        if self._known:
            is_known = pl.element().is_in(self._known_tokens.implode())
            is_suspect |= texts.str.extract_all(_TOKEN).list.eval(is_known).list.any()
        return texts.filter(is_suspect).sort()

    def _mask_table(self, table: pl.DataFrame) -> pl.DataFrame:
        columns = []
        for column in table:
            if not may_be_shown(name_of(column.name)):
                continue
            is_secret = is_secret_name(name_of(column.name))
            if column.dtype == pl.String:
                column = self._mask_column(column, is_secret)
            elif is_secret and column.dtype != pl.Boolean:
                continue
            columns.append(column.alias(self._mask_name(column.name)))
        return pl.DataFrame(columns)

    def _mask_name(self, column: str) -> str:
        name = name_of(column)
        if column.startswith(":") or not (matches := find_secrets(name)):
            return column
        masked = column.replace(name, replace_matches(name, matches, self._numbered), 1)
        self._originals[masked] = column
        return masked

    def _mask_column(self, column: pl.Series, is_secret: bool = False) -> pl.Series:
        texts = _texts(column)
        if is_secret:
            secrets = (text for text in texts.sort() if not is_placeholder(text))
            masks = {text: self._numbered(SECRET, text) for text in secrets}
            self._originals |= {mask: text for text, mask in masks.items()}
        else:
            masks = {text: self.mask(text) for text in self._suspects(texts)}
        return column.replace(masks) if masks else column

    def _numbered(self, kind: str, secret: str) -> str:
        if (kind, secret) not in self._masks:
            self._counts[kind] += 1
            self._masks[kind, secret] = f"[{kind} {self._counts[kind]}]"
        return self._masks[kind, secret]


def _texts(column: pl.Series) -> pl.Series:
    """Return the distinct texts in a column of texts or of lists of them, and none of any other."""
    if column.dtype == _LIST:
        column = column.explode(empty_as_null=False)
    return column.drop_nulls().unique() if column.dtype == pl.String else pl.Series(dtype=pl.String)


def _distinctive_tokens(secrets: pl.Series) -> pl.Series:
    """Return the tokens of these secrets that would not stand in another text by chance.

    A plain word counts only if it ends its secret, unlike `Bearer` or the user in `user:password`.
    """
    tokens = secrets.str.extract_all(_TOKEN)
    every = tokens.explode(empty_as_null=False)
    candidates = pl.concat([every.filter(every.str.contains(r"[0-9]")), tokens.list.last()])
    candidates = candidates.filter(candidates.str.len_chars() >= _SHORTEST_KNOWN).unique()
    return pl.Series([token for token in candidates if not is_placeholder(token)], dtype=pl.String)


def _without_settings(secrets: pl.Series) -> pl.Series:
    """Replace each secret that is a list of pairs, as a cookie is, with its secret values."""
    has_pairs = secrets.str.contains(_PAIR)
    pairs = secrets.filter(has_pairs).str.extract_all(_PAIR).explode(empty_as_null=False)
    names = pairs.str.extract(_PAIR, 1)
    values = pairs.str.extract(_PAIR, 2)
    is_named = names.is_in([name for name in names.unique() if is_secret_name(name)])
    is_long = values.str.len_chars() >= _SHORTEST_UNNAMED
    return pl.concat([secrets.filter(~has_pairs), values.filter(is_named | is_long)]).unique()


def _embedded_secrets(
    texts: pl.Series, secrets: pl.Series, public: pl.Series
) -> dict[str, list[SecretMatch]]:
    """Return the places of the secrets in each text that has one. `public` texts are no secrets."""
    is_plain = secrets.str.contains(r"^([A-Za-z]+|[0-9]+)$") | secrets.is_in(public.implode())
    secrets = secrets.filter(secrets.str.len_chars().is_between(*_EMBEDDED_LENGTHS) & ~is_plain)
    patterns = [secret for secret in secrets if not is_placeholder(secret)]
    if not patterns:
        return {}
    texts = texts.filter(~texts.is_in(secrets.implode()))
    hits = texts.str.extract_many(patterns, overlapping=True)
    has_hits = hits.list.len() > 0
    places = {}
    for text, quoted in zip(texts.filter(has_hits), hits.filter(has_hits).to_list(), strict=True):
        places[text] = [match for secret in set(quoted) for match in _occurrences(secret, text)]
    return places


def _occurrences(secret: str, text: str) -> Iterator[SecretMatch]:
    end = 0
    while (start := text.find(secret, end)) >= 0:
        end = start + len(secret)
        yield SecretMatch(start, end, SECRET)
