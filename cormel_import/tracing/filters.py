"""Choose trees from an outline: by status, time, slowness, service, a value or a finding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import placed, shown_span
from cormel_import.tracing.calls import ERRED, FAILED, STARTED
from cormel_import.tracing.failure_rules import Failure
from cormel_import.tracing.predicates import Holds, Test
from cormel_import.tracing.summaries import answer_to, required_span

STATUSES = ("failed", "healthy", "error")


@dataclass(frozen=True)
class Criteria:
    """A tree must meet them all. `tests` go by the option that asked for each."""

    status: str | None = None
    since: datetime | time | None = None
    until: datetime | time | None = None
    slow: Failure | None = None
    tests: Mapping[str, Test] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.status or self.since or self.until or self.slow or self.tests)

    def asked(self) -> list[Test]:
        return list(self.tests.values())

    def among(self, outline: pl.DataFrame, noun: str, failure: Failure) -> pl.DataFrame:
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
        self, outline: pl.DataFrame, noun: str, failure: Failure
    ) -> Iterator[tuple[str, pl.Series]]:
        for number, (option, test) in enumerate(self.tests.items()):
            answers = outline[answer_to(number)]
            if isinstance(test, Holds) and test.field and answers.is_null().all():
                raise CormelError(
                    f"No {noun} has a field {test.field!r}. `inspect --schema` lists the fields."
                )
            yield option, answers
        if self.status == "error":
            yield "--status error", outline[ERRED]
        elif self.status:
            failed = failure.judged(outline)[FAILED]
            yield f"--status {self.status}", failed == (self.status == "failed")
        for option, given in (("--since", self.since), ("--until", self.until)):
            if given:
                span = required_span(outline, option)
                is_later = outline[STARTED] >= placed(given, *span)
                said = f"{option}, in an input that runs {shown_span(*span)},"
                yield said, is_later if option == "--since" else ~is_later
        if self.slow:
            yield "--slower-than", self.slow.judged(outline)[FAILED]
