"""Trees as a waterfall: a row for each call, in which the calls of two trees stand side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import polars as pl

from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.formats.text.xml_characters import to_single_line
from cormel_import.tracing.calls import (
    CALLER,
    ERROR_TEXT,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)
from cormel_import.tracing.critical_path import TimedCall, critical_path, timed_traces

LONGEST_TEXT = 160
# A secret is found before the text is cut, because a part of it would not be recognised.
_LONGEST_SEARCHED = 10_000
# The service that recorded a call. So a call that got no answer is paired with one that did.
WRITER, _WRITER = pl.when(UNANSWERED).then(CALLER).otherwise(SERVICE), ":writer"
# Past this many children on both sides, calls are paired in their order, with no search.
_MOST_MATCHED = 500


@dataclass(frozen=True)
class Bar:
    """`call` is a row of the table of calls. `critical` has stretches of the critical path."""

    call: dict[str, Any]
    start: float
    end: float
    critical: list[tuple[float, float]]

    @property
    def time(self) -> str:
        return (
            "no time"
            if self.call[RESPONSE_TIME] is None
            else format_duration(self.call[RESPONSE_TIME])
        )

    @property
    def error(self) -> str | None:
        return self.call[ERROR_TEXT] and shortened(self.call[ERROR_TEXT])


@dataclass
class Row:
    """It has a bar for each tree that makes this call. If it is marked, also a value for each."""

    depth: int
    bars: list[Bar | None]
    parent: "Row | None"
    values: list[str] = field(default_factory=list)

    @property
    def call(self) -> dict[str, Any]:
        return next(bar.call for bar in self.bars if bar)

    @property
    def service(self) -> str:
        """A call that only its caller recorded has both names."""
        call, name = self.call, shortened(self.call[SERVICE] or "(no service)")
        return f"{shortened(call[CALLER])} → {name}" if call[UNANSWERED] else name

    @property
    def operation(self) -> str:
        return shortened(self.call[OPERATION] or "")


@dataclass(frozen=True)
class Waterfall:
    """All bars have one scale, from 0 to `seconds`."""

    trees: Sequence[int]
    rows: list[Row]
    seconds: float


def waterfall(traces: CallTable, trees: Sequence[int]) -> Waterfall:
    """Of one tree, or of two."""
    calls = traces.calls.filter(pl.col(TRACE_KEY).is_in(trees))
    described, tops = (
        calls.with_columns(WRITER.alias(_WRITER)).to_dicts(),
        dict(timed_traces(calls)),
    )
    critical: dict[int, list[tuple[float, float]]] = {}
    for stretch in (own for top in tops.values() for own in critical_path(top)):
        critical.setdefault(stretch.row, []).append((stretch.start, stretch.end))

    def bar(step: TimedCall) -> Bar:
        return Bar(described[step.row], step.start, step.end, critical.get(step.row, []))

    rows: list[Row] = []
    todo: list[tuple[Row | None, Sequence[TimedCall | None]]] = [
        (None, pair) for pair in reversed(_children([tops.get(tree) for tree in trees], described))
    ]
    while todo:
        parent, steps = todo.pop()
        rows.append(
            Row(
                parent.depth + 1 if parent else 0,
                [bar(own) if own else None for own in steps],
                parent,
            )
        )
        todo += [(rows[-1], pair) for pair in reversed(_children(steps, described))]
    ends = (own.end for row in rows for own in row.bars if own)
    return Waterfall(trees, rows, max(ends, default=0) or 1e-3)


def shortened(text: str, longest: int = LONGEST_TEXT) -> str:
    """Return one line of at most this length, without credentials or e-mail addresses."""
    text = redact(text[:_LONGEST_SEARCHED])
    text = to_single_line(" ".join(text[: 2 * longest].split()))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _children(
    steps: Sequence[TimedCall | None], calls: list[dict[str, Any]]
) -> list[Sequence[TimedCall | None]]:
    """Calls to the same operation are paired: in their order if they can be, or else out of it."""
    sides = [step.children if step else [] for step in steps]
    if len(sides) == 1:
        return [[child] for child in sides[0]]
    left, right = sides
    names = [
        [(calls[own.row][_WRITER], calls[own.row][OPERATION]) for own in side] for side in sides
    ]
    partners: dict[int, int] = {}
    if min(len(left), len(right)) <= _MOST_MATCHED:
        for a, b, size in SequenceMatcher(None, names[0], names[1], False).get_matching_blocks():
            partners |= {a + n: b + n for n in range(size)}
    spare: dict[Any, list[int]] = {}
    for b in sorted({*range(len(right))} - {*partners.values()}, reverse=True):
        spare.setdefault(names[1][b], []).append(b)
    for a in range(len(left)):
        if a not in partners and spare.get(names[0][a]):
            partners[a] = spare[names[0][a]].pop()
    unpaired = sorted((b for own in spare.values() for b in own), reverse=True)
    pairs: list[Sequence[TimedCall | None]] = []
    for a, child in enumerate(left):
        while unpaired and unpaired[-1] < partners.get(a, 0):
            pairs.append((None, right[unpaired.pop()]))
        pairs.append((child, right[partners[a]] if a in partners else None))
    return [*pairs, *((None, right[b]) for b in reversed(unpaired))]
