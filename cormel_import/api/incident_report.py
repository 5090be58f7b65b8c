"""`report`: what the failed trees or traces have in common, as one page."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from cormel_import.api import signatures
from cormel_import.api.options import takes
from cormel_import.extras import require
from cormel_import.files.outputs import output_file
from cormel_import.sources.spans.readers.detection import find_traces
from cormel_import.tracing.failure_rules import FailureRule

if TYPE_CHECKING:
    from cormel_import.api.traces.reporting import TraceReport
    from cormel_import.api.tree_report import Report


@takes(signatures.IncidentReport)
def incident_report(options: signatures.IncidentReport) -> "Report | TraceReport":
    """Compare the failed traces or trees with the healthy ones."""
    require("report", "report", "jinja2", "lxml", "rustworkx", "scipy")
    from cormel_import.api import tree_report
    from cormel_import.api.reports import Targets
    from cormel_import.api.traces import reporting

    failure = None if options.failed is None else FailureRule.parse(options.failed)
    with ExitStack() as stack:
        page = stack.enter_context(output_file(Path(options.out), "report"))
        scores = None
        if options.centrality:
            scores = stack.enter_context(output_file(Path(options.centrality), "--centrality"))
        if traces := find_traces(options.inputs, options.columns):
            return reporting.report(traces, failure, options, Targets(page, scores))
        return tree_report.report(failure, options, Targets(page, scores))
