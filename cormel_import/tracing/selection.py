"""Select traces from any store, as the options of `select`, `draw` and `export` ask."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cormel_import.errors import CormelError
from cormel_import.tracing.filters import TraceFilter
from cormel_import.tracing.sampling import random_sample
from cormel_import.tracing.store import TraceStore
from cormel_import.tracing.summaries import INPUT_POSITION, KEY_HASH, KEYS_ONLY, SummaryRequest

StoreT = TypeVar("StoreT", bound=TraceStore)


@dataclass(frozen=True)
class Selection:
    """Describes some traces. Each field narrows what the fields before it have left."""

    # Take only the traces that application events name.
    by_events: bool = False
    # Trace ids, or CorMel session ids.
    ids: Sequence[str] = ()
    filter: TraceFilter = field(default_factory=TraceFilter)
    sample_size: int | None = None
    seed: int = 0


def select_traces(store: StoreT, selection: Selection) -> StoreT:
    """Return a store of the selected traces. Selecting none is an error."""
    selected = store.named_by_events() if selection.by_events else store
    if selection.ids:
        selected = selected.with_ids(selection.ids)
    require_traces(selected, store)
    if selection.filter:
        rule = selected.default_failure_rule()
        summaries = selected.summaries(selection.filter.summary_request(rule))
        trace_filter = selection.filter
        if trace_filter.slow and trace_filter.slow.seconds is None and selected is not store:
            # What is usual depends on all the traces, and not on the few that were named.
            request = SummaryRequest(columns=frozenset({KEY_HASH, *trace_filter.slow.columns}))
            trace_filter = replace(trace_filter, slow_baseline=store.summaries(request))
        summaries = trace_filter.apply(summaries, rule, store.terms.noun)
    elif selection.sample_size:
        summaries = selected.summaries(KEYS_ONLY)
    else:
        return selected
    if selection.sample_size:
        order = INPUT_POSITION if INPUT_POSITION in summaries else KEY_HASH
        summaries = random_sample(summaries, selection.sample_size, selection.seed, order)
    return selected.subset(summaries)


def require_traces(selected: TraceStore, whole: TraceStore) -> None:
    """Raise an error if a part of the `whole` store is empty, with any reason that events give."""
    if not selected.is_empty():
        return
    if whole.is_empty():
        raise CormelError("The input has no trees and no traces.")
    message = f"None of the {whole.count():,} {whole.terms.noun}s was selected."
    events = selected.diagnostics().events
    if events and events.why_none_matched:
        message += f" No event matched: {events.why_none_matched}."
    raise CormelError(message)
