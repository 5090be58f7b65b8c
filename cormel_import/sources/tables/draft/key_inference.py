"""Each table's key and foreign keys: those that it declares, or else those that its values show."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.sqlite_tables import Declared
from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.profiles import Profile

DECLARED, SURE, LIKELY, POSSIBLE = "declared", "sure", "likely", "possible"
_MOST_COMBINED = 7
# Real tables have a few repeats and a few orphans.
_NEARLY = 0.9


@dataclass(frozen=True)
class Key:
    columns: list[str]
    certainty: str
    why: str


@dataclass(frozen=True)
class ForeignKey:
    """`columns` are in the order of the target's key."""

    columns: list[str]
    target: str
    certainty: str
    why: str


def stems_of(profile: Profile) -> dict[str, list[str]]:
    """For the columns that could be keys."""
    stems = naming.stems([name_of(column) for column in profile.table.columns])
    return {name: stems[name] for name, dtype in profile.dtypes.items() if dtype is not None}


def guess_key(profile: Profile, declared: Declared | None, others: list[str]) -> Key | None:
    if declared and declared.key:
        return Key(declared.key, DECLARED, "it is the primary key")
    stems = stems_of(profile)
    ids = [name for name, stem in stems.items() if naming.thing(stem) is not None]
    foreign = [
        n
        for n in stems
        if naming.side(stems[n])
        or any(naming.names_table(stems[n], t) or naming.names_role(stems[n], t) for t in others)
    ]
    own = [
        n
        for n in ids
        if not naming.thing(stems[n]) or naming.names_table(stems[n], profile.name, exactly=True)
    ]
    shares = {name: profile.distinct_share([name], _NEARLY / 2) for name in own}
    for name in (name for name in own if shares[name] == 1):
        return Key([name], SURE, "it is called like an id, and differs in every row")
    for name in (name for name in own if shares[name] >= _NEARLY - (name not in foreign) / 4):
        others_count = round((1 - shares[name]) * profile.rows)
        why = f"it is called like an id, but {others_count:,} rows repeat or lack it"
        return Key([name], LIKELY, why)
    singles = [n for n in stems if profile.dtypes[n] in (pl.Int64, pl.String, pl.Binary)]
    first = [n for n in singles[:1] if n == name_of(next(iter(profile.table.columns)))]
    for name in (*first, *ids):
        if (name not in foreign or len(foreign) == 1) and profile.distinct_share([name], 1) == 1:
            return Key([name], LIKELY, "it differs in every row")
    parts = [
        n
        for n in stems
        if n in ids
        or n in foreign
        or naming.is_counter(stems[n])
        or profile.dtypes[n].is_temporal()
    ]
    for size in (2, 3):
        choices = combinations(parts[:_MOST_COMBINED], size)
        for some in sorted(choices, key=lambda own: not naming.is_counter(stems[own[-1]])):
            if profile.distinct_share(some, 1) == 1:
                return Key(list(some), LIKELY, "together they differ in every row")
    for name in singles if len(foreign) < 2 else ():
        if profile.dtypes[name] == pl.String and profile.distinct_share([name], 1) == 1:
            return Key([name], POSSIBLE, "it differs in every row, but is not called like an id")
    return None


def guess_foreign_keys(
    profile: Profile, declared: Declared | None, profiles: dict[str, Profile], keys: dict[str, Key]
) -> list[ForeignKey]:
    """Beside declared ones, only those that are certain enough to act on are guessed."""
    found = (
        [_declared(profile, *own, profiles, keys) for own in declared.foreign_keys]
        if declared
        else []
    )
    taken = {column for own in found for column in own.columns}
    for column in (column for column in stems_of(profile) if column not in taken):
        guesses = list(_single(profile, column, profiles, keys))
        found += [max(guesses, key=lambda guess: guess[0])[1]] if guesses else []
    if declared and declared.foreign_keys:
        return [
            own for own in found if own.certainty in (DECLARED, SURE) or own.columns[0] in taken
        ]
    return [*found, *_composite(profile, profiles, keys)]


def _declared(
    profile: Profile,
    columns: list[str],
    target: str,
    named: list[str],
    profiles: dict[str, Profile],
    keys: dict[str, Key],
) -> ForeignKey:
    key = keys[target].columns if target in keys else []
    by_target = dict(zip([name.casefold() for name in named or key], columns, strict=False))
    if sorted(by_target) != sorted(name.casefold() for name in key):
        return ForeignKey(
            columns,
            target,
            POSSIBLE,
            f"it is declared, but for {', '.join(named)}, which is not the key",
        )
    columns = [by_target[name.casefold()] for name in key]
    share = profile.share_in(columns, profiles[target], key)
    if share == 0:
        return ForeignKey(columns, target, POSSIBLE, "it is declared, but no value matches")
    return ForeignKey(columns, target, DECLARED, _matching(share))


def _single(
    profile: Profile, column: str, profiles: dict[str, Profile], keys: dict[str, Key]
) -> Iterator[tuple[tuple[int, float, int], ForeignKey]]:
    """Each table that the column could point to, with its rank."""
    stem, dtype = stems_of(profile)[column], profile.dtypes[column]
    is_own_key = profile.name in keys and keys[profile.name].columns == [column]
    for name, key in keys.items():
        target, is_self = profiles[name], name == profile.name
        if len(key.columns) > 1 or (is_self and is_own_key) or dtype.is_temporal():
            continue
        theirs = stems_of(target).get(key.columns[0], [])
        is_named = naming.names_table(stem, name) or (stem == theirs and bool(naming.thing(stem)))
        if is_own_key and (not is_named or naming.names_table(stem, profile.name, exactly=True)):
            continue
        # Small numbers are among any table's ids, so there the values alone prove nothing.
        is_hinted = bool(naming.side(stem)) or (is_self and naming.points_up(stem))
        is_hinted |= naming.names_role(stem, name)
        is_hinted |= dtype == pl.String == target.dtypes.get(key.columns[0])
        if not (is_named or is_hinted or naming.thing(stem)):
            continue
        share = profile.share_in([column], target, key.columns) or 0
        if is_named and share >= 0.5:
            rank, certainty, why = 2, SURE if share == 1 else LIKELY, "the names agree, and"
        elif is_hinted and share >= _NEARLY:
            rank, certainty, why = 1, LIKELY, "the names do not say so, but"
        elif naming.thing(stem) and share == 1 and not naming.is_counter(stem):
            rank, certainty, why = 0, POSSIBLE, "it is called like an id, and"
        else:
            continue
        yield (
            (rank, share, -target.rows),
            ForeignKey([column], name, certainty, f"{why} {_matching(share)}"),
        )


def _composite(
    profile: Profile, profiles: dict[str, Profile], keys: dict[str, Key]
) -> Iterator[ForeignKey]:
    by_stem = {"".join(stem): column for column, stem in stems_of(profile).items()}
    own = keys[profile.name].columns if profile.name in keys else []
    for name, key in keys.items():
        stems = ["".join(stems_of(profiles[name]).get(column, ["?"])) for column in key.columns]
        if name == profile.name or len(stems) < 2 or not set(stems) <= by_stem.keys():
            continue
        columns = [by_stem[stem] for stem in stems]
        share = profile.share_in(columns, profiles[name], key.columns) or 0
        if share >= _NEARLY and set(columns) != set(own):
            yield ForeignKey(
                columns,
                name,
                SURE if share == 1 else LIKELY,
                f"the names agree, and {_matching(share)}",
            )


def _matching(share: float | None) -> str:
    if share is None:
        return "it has no values yet"
    return "every value matches" if share == 1 else f"{min(share, 0.999):.1%} of its values match"
