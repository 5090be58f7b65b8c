"""Count, in the whole input, the traces that have what the search found in the sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from numpy.typing import NDArray

from cormel_import.report.features.model import Feature
from cormel_import.report.statistics.onset import Onset, Period, find_onset, refine_period
from cormel_import.report.statistics.search import SearchResult
from cormel_import.tracing.calls import FAILED, START_TIME
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import predicate_column


class InputCounts:
    """Holds the labelled summary of every trace, with a column for each condition of interest."""

    def __init__(
        self,
        results: Sequence[SearchResult],
        peers: Mapping[str, str],
        summarise: Callable[[Sequence[Condition]], pl.DataFrame],
        extra_conditions: Sequence[Condition] = (),
        failure: Condition | None = None,
    ) -> None:
        """Evaluate all conditions of the results, and the extra ones, in one `summarise` call.

        With `failure`, the traces that meet this condition are the failed ones.
        """
        conditions = [condition for result in results for condition in _conditions_of(result)]
        conditions += [*extra_conditions, failure] if failure else extra_conditions
        distinct = {condition.as_json(): condition for condition in conditions}
        self._columns = {key: predicate_column(position) for position, key in enumerate(distinct)}
        self.summaries = summarise(
            [replace(condition, peers=peers) for condition in distinct.values()]
        )
        if failure:
            self.summaries = self.summaries.with_columns(self.matches(failure).alias(FAILED))

    def matches(self, condition: Condition) -> pl.Expr:
        """Return the column of `summaries` that tests one of the evaluated conditions."""
        return pl.col(self._columns[condition.as_json()])

    def in_scope(self, feature: Feature) -> pl.Expr:
        """Test whether a trace is in a feature's scope. One that has the feature always is."""
        return self.matches(feature.scope_condition) | self.matches(feature.condition)

    def count(self, *tests: pl.Expr) -> int:
        """Count the traces that pass all of the tests."""
        return int(self.summaries.select(pl.all_horizontal(tests).sum()).item())

    def find_onset(self, feature: Feature) -> Onset | None:
        """Return the time from which a feature of the failed traces is far more common."""
        return find_onset(*self._history(feature))

    def refine_period(self, feature: Feature, period: Period) -> Period:
        """Move the bounds of a period that was found in a sample to those of the whole input."""
        times, has_feature, _ = self._history(feature)
        return refine_period(period, times, has_feature)

    def _history(self, feature: Feature) -> list[NDArray[Any]]:
        """Return the scope's start times, which of those have the feature, and which failed."""
        traces = self.summaries.filter(self.in_scope(feature))
        traces = traces.select(
            START_TIME, self.matches(feature.condition), pl.col(FAILED).fill_null(False)
        )
        return [column.to_numpy() for column in traces.drop_nulls()]


def _conditions_of(result: SearchResult) -> Iterator[Condition]:
    """Yield every condition that the sentences of a finding count."""
    yield result.feature.condition.call_site()
    for feature in (result.feature, *result.related):
        yield feature.condition
        yield feature.scope_condition
    for feature in result.side_effects:
        yield feature.condition
    for group in result.affected_groups:
        yield group.condition
    if result.error_origin:
        yield result.error_origin.condition
