"""Yes-or-no features of trees. None looks at the labels, or at the events that gave them."""

from cormel_import.report.features import structure, timings, values
from cormel_import.report.features.model import Feature, Places
from cormel_import.tracing.calls import CallTable


def features_of(traces: CallTable) -> list[Feature]:
    places, whole = Places.of(traces), traces.only_complete()
    # A gap in the record is no call that was left out.
    complete = places if len(whole.roots) == len(traces.roots) else Places.of(whole, complete=True)
    return [
        *values.of_roots(complete),
        *structure.routes(places),
        *structure.calls_made(places, is_last=False),
        *structure.calls_made(complete, is_last=True),
        *values.of_calls(places),
        *structure.errors(places),
        *structure.missing_calls(complete),
        *timings.over_and_under(places),
    ]
