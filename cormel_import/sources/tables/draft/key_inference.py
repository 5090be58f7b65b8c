"""Guess each table's key: the one that it declares, or else one that its names and values show."""

from dataclasses import dataclass
from itertools import combinations

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.results.tables import Certainty
from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.profiles import TableProfile

# Real tables have a few repeated keys and a few orphans, so this share counts as nearly all.
NEARLY_ALL = 0.9

# An id that cannot be a foreign key is taken for the key even with more repeats.
_MIN_SHARE_OF_OWN_ID = NEARLY_ALL - 0.25
# Only so many columns are tried as parts of a composite key, in twos and threes.
_MAX_COMPOSITE_CANDIDATES = 7
_COMPOSITE_SIZES = (2, 3)


@dataclass(frozen=True)
class KeyGuess:
    """Holds the columns of a table's key, how sure that is, and why."""

    columns: list[str]
    certainty: Certainty
    reason: str


def guess_key(
    profile: TableProfile, declared: DeclaredKeys | None, other_tables: list[str]
) -> KeyGuess | None:
    """Return the most convincing key of a table, or None if no columns tell its rows apart."""
    if declared and declared.primary_key:
        return KeyGuess(declared.primary_key, "declared", "it is the primary key")
    words = profile.candidate_words
    ids = [name for name in words if naming.id_subject(words[name]) is not None]
    references = [name for name in words if _looks_like_reference(words[name], other_tables)]
    return (
        _guess_own_id(profile, ids, references)
        or _guess_unique_column(profile, ids, references)
        or _guess_composite_key(profile, ids, references)
        or _guess_unique_text(profile, references)
    )


def _looks_like_reference(words: list[str], other_tables: list[str]) -> bool:
    """Return True if a column's name suggests a foreign key, or an end in an edge list."""
    return bool(naming.edge_side(words)) or any(
        naming.is_named_after(words, table) or naming.is_role_in(words, table)
        for table in other_tables
    )


def _guess_own_id(profile: TableProfile, ids: list[str], references: list[str]) -> KeyGuess | None:
    """Look for a column called `id` or after its own table, which is unique or nearly so."""
    words = profile.candidate_words
    shares = {
        name: profile.distinct_share([name], at_least=NEARLY_ALL / 2)
        for name in ids
        if not naming.id_subject(words[name])
        or naming.is_named_after(words[name], profile.name, exactly=True)
    }
    for name, share in shares.items():
        if share == 1:
            return KeyGuess([name], "sure", "it is called like an id, and differs in every row")
    for name, share in shares.items():
        if share >= (NEARLY_ALL if name in references else _MIN_SHARE_OF_OWN_ID):
            odd_rows = round((1 - share) * profile.rows)
            reason = f"it is called like an id, but {odd_rows:,} rows repeat or lack it"
            return KeyGuess([name], "likely", reason)
    return None


def _guess_unique_column(
    profile: TableProfile, ids: list[str], references: list[str]
) -> KeyGuess | None:
    """Look for a unique column that comes first in the table, or is called like any id."""
    first_column = next(map(name_of, profile.table.columns), "")
    candidates = list(ids)
    if profile.dtypes.get(first_column) in (pl.Int64, pl.String, pl.Binary):
        candidates.insert(0, first_column)
    for name in candidates:
        # With two references, the table is likelier a join table, even if one of them is unique.
        if (name not in references or len(references) == 1) and profile.is_unique([name]):
            return KeyGuess([name], "likely", "it differs in every row")
    return None


def _guess_composite_key(
    profile: TableProfile, ids: list[str], references: list[str]
) -> KeyGuess | None:
    """Look for a unique combination of ids, references, counters and times."""
    words = profile.candidate_words
    candidates = [
        name
        for name in words
        if name in ids
        or name in references
        or naming.is_counter(words[name])
        or profile.dtypes[name].is_temporal()
    ]
    for size in _COMPOSITE_SIZES:
        choices = combinations(candidates[:_MAX_COMPOSITE_CANDIDATES], size)
        # Those that end in a counter, such as (order_id, line), are tried first.
        for columns in sorted(choices, key=lambda choice: not naming.is_counter(words[choice[-1]])):
            if profile.is_unique(columns):
                return KeyGuess(list(columns), "likely", "together they differ in every row")
    return None


def _guess_unique_text(profile: TableProfile, references: list[str]) -> KeyGuess | None:
    """Look for any unique column of text, unless the table looks like a join table."""
    if len(references) >= 2:
        return None
    for name in profile.candidate_words:
        if profile.dtypes[name] == pl.String and profile.is_unique([name]):
            reason = "it differs in every row, but is not called like an id"
            return KeyGuess([name], "possible", reason)
    return None
