"""Choose trees from an outline: by status, time, slowness, service, a value or a finding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import placed, shown_span
from cormel_import.tracing.calls import FAILED, HAS_ERROR, START_TIME
from cormel_import.tracing.failure_rules import FailureRule
from cormel_import.tracing.predicates import FieldEquals, Predicate
from cormel_import.tracing.summaries import predicate_column, required_span

STATUSES = ("failed", "healthy", "error")


@dataclass(frozen=True)
class Criteria:
    """A tree must meet them all. `tests` go by the option that asked for each."""

    status: str | None = None
    since: datetime | time | None = None
    until: datetime | time | None = None
    slow: FailureRule | None = None
    tests: Mapping[str, Predicate] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.status or self.since or self.until or self.slow or self.tests)

    def asked(self) -> list[Predicate]:
        return list(self.tests.values())

    def among(self, outline: pl.DataFrame, noun: str, failure: FailureRule) -> pl.DataFrame:
        """`outline` has the answers to what was `asked`. Choosing none is an error."""
        kept = pl.repeat(True, len(outline), eager=True)
        for option, passed in self._verdicts(outline, noun, failure):
            if not (narrowed := kept & passed.fill_null(False)).any():
                others = "" if kept.all() else f" of the {kept.sum():,} that other options leave"
                raise CormelError(
                    f"None of the {len(outline):,} {noun}s was selected: "
                    f"{option} takes none{others}."
                )
            kept = narrowed
        return outline.filter(kept)

    def _verdicts(
        self, outline: pl.DataFrame, noun: str, failure: FailureRule
    ) -> Iterator[tuple[str, pl.Series]]:
        for number, (option, test) in enumerate(self.tests.items()):
            answers = outline[predicate_column(number)]
            if isinstance(test, FieldEquals) and test.field and answers.is_null().all():
                raise CormelError(
                    f"No {noun} has a field {test.field!r}. `inspect --schema` lists the fields."
                )
            yield option, answers
        if self.status == "error":
            yield "--status error", outline[HAS_ERROR]
        elif self.status:
            failed = failure.label(outline)[FAILED]
            yield f"--status {self.status}", failed == (self.status == "failed")
        for option, given in (("--since", self.since), ("--until", self.until)):
            if given:
                span = required_span(outline, option)
                is_later = outline[START_TIME] >= placed(given, *span)
                said = f"{option}, in an input that runs {shown_span(*span)},"
                yield said, is_later if option == "--since" else ~is_later
        if self.slow:
            yield "--slower-than", self.slow.label(outline)[FAILED]
