"""Findings: what the search found in the compared trees, counted again in the whole input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from cormel_import.formats.text.timestamps import format_iso, format_time_range, format_timestamp
from cormel_import.report.features.model import Feature, named
from cormel_import.report.statistics.onset import Onset, onset
from cormel_import.report.statistics.search import Found
from cormel_import.results.report import AffectedGroup, Finding
from cormel_import.tracing.calls import FAILED, START_TIME
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import REQUEST_KIND, predicate_column, time_range

_MOST_KINDS = 2
# A value that this share of a finding's failed trees have is part of its description.
_NEARLY_ALL = 0.9


class Census:
    """The whole input's outline, with FAILED, and with the answers to what was found."""

    def __init__(
        self,
        found: Sequence[Found],
        peers: Mapping[str, str],
        survey: Callable[[Sequence[Condition]], pl.DataFrame],
        further: Sequence[Condition] = (),
    ) -> None:
        conditions = [condition for each in found for condition in _conditions(each)]
        asked = {condition.as_json(): condition for condition in (*conditions, *further)}
        self._columns = {key: predicate_column(number) for number, key in enumerate(asked)}
        self.outline = survey([replace(own, peers=peers) for own in asked.values()])
        self.onsets = {own.feature: self._onset(own.feature) for own in found}

    def meets(self, condition: Condition) -> pl.Expr:
        return pl.col(self._columns[condition.as_json()])

    def in_scope(self, feature: Feature) -> pl.Expr:
        return self.meets(feature.scope.condition if feature.scope else Condition())

    def count(self, *tests: pl.Expr) -> int:
        return int(self.outline.select(pl.all_horizontal(tests).sum()).item())

    def _onset(self, feature: Feature) -> Onset | None:
        hit = self.meets(feature.condition)
        rows = self.outline.filter(self.in_scope(feature) | hit)
        rows = rows.select(START_TIME, hit, pl.col(FAILED).fill_null(False)).drop_nulls()
        return onset(*(column.to_numpy() for column in rows))


def findings_of(
    found: Sequence[Found], census: Census, noun: str, queries: Sequence[str]
) -> Iterator[Finding]:
    is_open = pl.col(FAILED)
    failures = f"the {census.count(is_open):,} failed {noun}s"
    for number, (own, cypher) in enumerate(zip(found, queries, strict=True)):
        feature, hit = own.feature, census.meets(own.feature.condition)
        newly, began = census.count(hit, is_open), census.onsets[feature]
        is_open &= ~hit
        counts, details = _counts(census, feature), []
        if number:
            details.append(f"That is {newly:,} more of {failures}, not covered above.")
        elif counts["failed"] < census.count(pl.col(FAILED)):
            details.append(f"That is {newly:,} of {failures}.")
        reach = _part(census.count(hit), len(census.outline), noun)
        details += [f"In the whole input, {reach} have it.", *_when(census, feature, began, noun)]
        if own.origin:
            erring = census.count(hit, census.meets(own.origin.condition))
            details.append(f"Of them, {erring:,} {own.origin.words}.")
        yield Finding(
            service=own.service,
            kind=feature.kind,
            description=" ".join([_sentence(census, feature, noun), *_marks(census, own, noun)]),
            **counts,
            scope=_scope_words(feature),
            newly_covered=newly,
            trees_in_input=census.count(hit),
            began=None if began is None else format_iso(began.time),
            whom=[*_victims(census, own, noun), *_kinds(census, feature, noun)],
            details=details,
            p_value=own.p_value,
            related=[_sentence(census, other, noun) for other in own.related],
            cypher=cypher,
        )


def percent(share: float) -> str:
    """Neither none nor all, unless it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _conditions(found: Found) -> Iterator[Condition]:
    yield found.feature.condition.call_site()
    for feature in (found.feature, *found.related):
        yield feature.condition
        yield feature.scope.condition if feature.scope else Condition()
    yield from (own.condition for own in (*found.victims, found.origin) if own)


def _counts(census: Census, feature: Feature) -> dict[str, int]:
    hit, in_scope, failed = (
        census.meets(feature.condition),
        census.in_scope(feature),
        pl.col(FAILED),
    )
    return {
        "failed_with": census.count(failed, hit),
        "failed": census.count(failed, in_scope | hit),
        "others_with": census.count(~failed, hit),
        "others": census.count(~failed, in_scope | hit),
    }


def _sentence(census: Census, feature: Feature, noun: str) -> str:
    claim = (
        "{failed_with:,} of {failed:,} failed {}s {}, against {others_with:,} of {others:,} others."
    )
    claim = claim.format(noun, feature.words, **_counts(census, feature))
    scope = _scope_words(feature)
    return f"Among the {noun}s that {scope}, {claim}" if scope else claim


def _scope_words(feature: Feature) -> str | None:
    return feature.scope.words if feature.scope and feature.scope.words else None


def _marks(census: Census, found: Found, noun: str) -> Iterator[str]:
    """What else a finding's description must say."""
    if found.stalled:
        caller, services = found.stalled
        hops = f"The hops from {caller} to {len(services) - 1} more services"
        yield f"{hops} are slow in the same {noun}s, which points to {caller}."
    hit = census.meets(found.feature.condition) & pl.col(FAILED)
    for victim in found.victims[:1]:
        some, of = census.count(hit, census.meets(victim.condition)), census.count(hit)
        if some >= _NEARLY_ALL * of:
            yield f"{'All' if some == of else f'{some:,} of the'} {of:,} {victim.words}."


def _part(some: int, of: int, noun: str) -> str:
    return f"{some:,} of {of:,} {noun}s ({percent(some / max(of, 1))})"


def _when(census: Census, feature: Feature, began: Onset | None, noun: str) -> Iterator[str]:
    hit = census.meets(feature.condition)
    if began:
        change = f"its share rose from {percent(began.before)} to {percent(began.after)}"
        said = change if began.before else f"no {noun} has it before"
        yield f"It began at {format_timestamp(began.time)}: {said}."
    elif span := time_range(census.outline.filter(hit)):
        yield f"No onset stands out: it is seen {format_time_range(*span)}."


def _victims(census: Census, found: Found, noun: str) -> Iterator[AffectedGroup]:
    condition = found.feature.condition
    hit, there = census.meets(condition), census.meets(condition.call_site())
    that = "that get there and" if condition.call else "that"
    for victim in found.victims:
        is_one = census.meets(victim.condition)
        trees, of = census.count(hit, is_one), census.count(there, is_one)
        rest = percent(census.count(hit, ~is_one) / max(census.count(there, ~is_one), 1))
        said = f"{_part(trees, of, noun)} {that} {victim.words}, against {rest} of the rest"
        yield {"description": said, "trees": trees, "of": of}


def _kinds(census: Census, feature: Feature, noun: str) -> Iterator[AffectedGroup]:
    """The kinds of request that have it most often."""
    kinds = census.outline.group_by(REQUEST_KIND).agg(
        trees=census.meets(feature.condition).sum(), of=pl.len()
    )
    kinds = (
        kinds.cast(dict.fromkeys(REQUEST_KIND, pl.String))
        .drop_nulls(REQUEST_KIND[0])
        .filter(pl.col("trees") > 0)
    )
    for *kind, trees, of in kinds.sort("trees", *REQUEST_KIND, descending=True)[
        :_MOST_KINDS
    ].rows():
        said = f"{_part(trees, of, noun)} that start at {named(*kind)}"
        yield {"description": said, "trees": trees, "of": of}
