"""Guess each table's foreign keys, from its declarations, its columns' names and their values.

A foreign key's *share* is the fraction of its values that are keys of the target table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from cormel_import.formats.tabular.declared_keys import DeclaredForeignKey, DeclaredKeys
from cormel_import.results.tables import Certainty
from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.key_inference import NEARLY_ALL, KeyGuess
from cormel_import.sources.tables.draft.profiles import TableProfile

# If the names agree, this share is enough.
_MIN_SHARE_IF_NAMED = 0.5
# A share that is just below 1 must not be displayed as 100.0%.
_MAX_DISPLAYED_SHARE = 0.999
# The kinds of evidence in a column's name, from the weakest to the strongest.
_LOOKS_LIKE_ID, _HINTS_AT_TARGET, _NAMES_TARGET, _HAS_WHOLE_NAME = range(4)


@dataclass(frozen=True)
class ForeignKeyGuess:
    """Columns that refer to the table `target`, in the order of that table's key."""

    columns: list[str]
    target: str
    certainty: Certainty
    reason: str
    # The target's columns, if they are not its key.
    target_columns: tuple[str, ...] = ()


class _Candidate(NamedTuple):
    """Holds a table that a column may refer to. Of a column's candidates, the highest rank wins."""

    # The evidence in the name, whether the target is in the same schema, the share, whether the
    # target's key is its own id, and then the smaller target.
    rank: tuple[int, bool, float, bool, int]
    guess: ForeignKeyGuess


def guess_foreign_keys(
    profile: TableProfile,
    declared: DeclaredKeys | None,
    profiles: dict[str, TableProfile],
    keys: dict[str, KeyGuess],
) -> list[ForeignKeyGuess]:
    """Return a table's foreign keys. If it declares any, only sure guesses are added to those."""
    verified = [
        _verify_declared(profile, foreign_key, profiles, keys)
        for foreign_key in (declared.foreign_keys if declared else ())
    ]
    declared_columns = {column for guess in verified for column in guess.columns}
    guessed = []
    for column in profile.candidate_words:
        if column in declared_columns:
            continue
        candidates = list(_single_column_candidates(profile, column, profiles, keys))
        if candidates:
            guessed.append(max(candidates, key=lambda candidate: candidate.rank).guess)
    if verified:
        return verified + [guess for guess in guessed if guess.certainty == "sure"]
    return [*guessed, *_guess_composite(profile, profiles, keys)]


def _verify_declared(
    profile: TableProfile,
    foreign_key: DeclaredForeignKey,
    profiles: dict[str, TableProfile],
    keys: dict[str, KeyGuess],
) -> ForeignKeyGuess:
    """Find the columns that a declared foreign key refers to, and check that some values match."""
    columns, target, target_columns = foreign_key
    key = keys[target].columns if target in keys else []
    # SQLite and DuckDB keep the names in the case in which they were typed.
    names = {name.casefold(): name for name in profiles[target].dtypes}
    referenced = [names.get(name.casefold(), "") for name in target_columns or key]
    if "" in referenced or len(referenced) != len(columns) or set(columns) - profile.dtypes.keys():
        reason = "it is declared, but for columns that cannot be keys"
        return ForeignKeyGuess(columns, target, "possible", reason)
    is_for_key = sorted(referenced) == sorted(key)
    if is_for_key:
        columns = [columns[referenced.index(name)] for name in key]
        referenced = key
    other_columns = () if is_for_key else tuple(referenced)
    share = profile.matching_share(columns, profiles[target], referenced)
    if share == 0:
        reason = "it is declared, but no value matches"
        return ForeignKeyGuess(columns, target, "possible", reason, other_columns)
    return ForeignKeyGuess(columns, target, "declared", _describe_share(share), other_columns)


def _single_column_candidates(
    profile: TableProfile, column: str, profiles: dict[str, TableProfile], keys: dict[str, KeyGuess]
) -> Iterator[_Candidate]:
    """Yield each table that a column could refer to."""
    words = profile.candidate_words[column]
    dtype = profile.dtypes[column]
    if dtype.is_temporal():
        return
    is_own_key = profile.name in keys and keys[profile.name].columns == [column]
    has_id_subject = bool(naming.id_subject(words))
    for name, key in keys.items():
        target = profiles[name]
        is_self = name == profile.name
        if len(key.columns) > 1 or (is_self and is_own_key):
            continue
        key_words = target.candidate_words.get(key.columns[0], [])
        names_target = naming.is_named_after(words, _place_of(target)[-1]) or (
            words == key_words and has_id_subject
        )
        has_whole_name = naming.is_whole_name_of(words, _place_of(target)[-1])
        if is_own_key and not _can_be_foreign_key_too(
            profile, keys[profile.name], name, key, names_target
        ):
            continue
        # Small numbers are among any table's ids, so matching values alone prove something only
        # if they are text.
        hints_at_target = (
            naming.is_end_of_node(words, name)
            or (is_self and naming.refers_to_parent(words))
            or naming.is_role_in(words, name)
            or dtype == pl.String == target.dtypes.get(key.columns[0])
        )
        if not (names_target or hints_at_target or has_id_subject):
            continue
        known_share = profile.matching_share([column], target, key.columns)
        share = known_share or 0
        certainty: Certainty
        if known_share is None and has_whole_name and has_id_subject:
            evidence = _HAS_WHOLE_NAME
            certainty = "likely"
            reason = f"the names agree, and {_describe_share(known_share)}"
        elif names_target and share >= _MIN_SHARE_IF_NAMED:
            evidence = _HAS_WHOLE_NAME if has_whole_name else _NAMES_TARGET
            certainty = "sure" if share == 1 else "likely"
            reason = f"the names agree, and {_describe_share(share)}"
        elif hints_at_target and share >= NEARLY_ALL:
            evidence = _HINTS_AT_TARGET
            certainty = "likely"
            reason = f"the names do not say so, but {_describe_share(share)}"
        elif has_id_subject and share == 1 and not naming.is_counter(words):
            evidence = _LOOKS_LIKE_ID
            certainty = "possible"
            reason = f"it is called like an id, and {_describe_share(share)}"
        else:
            continue
        guess = ForeignKeyGuess([column], name, certainty, reason)
        is_neighbour = _place_of(profile)[:-1] == _place_of(target)[:-1]
        yield _Candidate((evidence, is_neighbour, share, _is_certain(key), -target.rows), guess)


def _place_of(profile: TableProfile) -> tuple[str, str, str]:
    """Return a table's database, its schema and its own name. Files have only a name."""
    source = profile.table.source
    if not source.database:
        return "", "", source.name
    schema, _, name = (source.read_options.table or "").rpartition(".")
    return source.database, schema, name


def _can_be_foreign_key_too(
    profile: TableProfile, own_key: KeyGuess, target: str, target_key: KeyGuess, names_target: bool
) -> bool:
    """Return True if a table's own key may refer to another table.

    It does in an edge list in which each start occurs once, such as `comment_replyOf_comment`.
    """
    (column,) = own_key.columns
    words = profile.candidate_words[column]
    if naming.is_named_after(words, profile.name, exactly=True):
        is_own_name = naming.is_whole_name_of(words, profile.name)
        is_within_name = len(naming.split_words(profile.name)) > 2
        return naming.is_whole_name_of(words, target) and is_within_name and not is_own_name
    is_text = profile.dtypes[column] == pl.String
    return names_target or (is_text and not _is_certain(own_key) and _is_certain(target_key))


def _is_certain(key: KeyGuess) -> bool:
    return key.certainty in ("declared", "sure")


def _guess_composite(
    profile: TableProfile, profiles: dict[str, TableProfile], keys: dict[str, KeyGuess]
) -> Iterator[ForeignKeyGuess]:
    """Yield a foreign key for each composite key whose column names this table has too."""
    column_by_words = {"".join(words): column for column, words in profile.candidate_words.items()}
    own_key = keys[profile.name].columns if profile.name in keys else []
    for name, key in keys.items():
        target = profiles[name]
        if name == profile.name or len(key.columns) < 2:
            continue
        if not all(column in target.candidate_words for column in key.columns):
            continue
        key_words = ["".join(target.candidate_words[column]) for column in key.columns]
        if not set(key_words) <= column_by_words.keys():
            continue
        columns = [column_by_words[words] for words in key_words]
        share = profile.matching_share(columns, target, key.columns) or 0
        if share >= NEARLY_ALL and set(columns) != set(own_key):
            reason = f"the names agree, and {_describe_share(share)}"
            yield ForeignKeyGuess(columns, name, "sure" if share == 1 else "likely", reason)


def _describe_share(share: float | None) -> str:
    if share is None:
        return "it has no values yet"
    if share == 1:
        return "every value matches"
    return f"{min(share, _MAX_DISPLAYED_SHARE):.1%} of its values match"
