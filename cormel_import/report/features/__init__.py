"""Extract features: yes-or-no facts about a trace, such as "it has a call from A to B".

No feature looks at whether a trace failed, or at the events that say so.
"""

import polars as pl

from cormel_import.report.features import counts, messages, structure, timings, values
from cormel_import.report.features.model import Feature, ServiceCalls
from cormel_import.tracing.calls import CallTable


def extract_features(table: CallTable, untraced_logs: pl.DataFrame | None = None) -> list[Feature]:
    """Return every feature that enough of the traces have.

    `untraced_logs` says when services logged lines outside any trace, as `Recording` has it.
    """
    all_calls = ServiceCalls.from_table(table)
    # A call that was not recorded must not look like a call that was not made, so the features
    # that depend on a trace's whole shape are taken from complete traces only.
    complete_table = table.only_complete()
    complete_calls = all_calls
    if len(complete_table.roots) < len(table.roots):
        complete_calls = ServiceCalls.from_table(complete_table, only_complete=True)
    return [
        *values.root_value_features(complete_calls),
        *structure.route_features(all_calls),
        *structure.call_features(all_calls, is_last=False),
        *structure.call_features(complete_calls, is_last=True),
        *values.call_value_features(all_calls),
        *structure.error_features(all_calls),
        *structure.missing_call_features(complete_calls),
        *timings.timing_features(all_calls),
        *counts.call_count_features(all_calls),
        *messages.message_features(all_calls),
        *messages.missing_log_features(all_calls, untraced_logs),
    ]
