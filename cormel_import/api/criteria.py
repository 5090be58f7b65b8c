"""From the options that choose trees or traces to their criteria."""

from pathlib import Path

from cormel_import.api.options import Choosing
from cormel_import.drawing.layout.tree_layouts import WATERFALL
from cormel_import.errors import CormelError
from cormel_import.formats.text.timestamps import read_duration, read_time
from cormel_import.report.html.embedded_findings import SavedFinding, read_finding
from cormel_import.tracing.failure_rules import SLOW, FailureRule
from cormel_import.tracing.filters import STATUSES, Criteria
from cormel_import.tracing.predicates import Condition, FieldEquals, Predicate

# As events spell them, and as users may.
_ALSO = {"ko": "failed", "ok": "healthy", "errors": "error"}


def criteria_of(options: Choosing, noun: str) -> Criteria:
    _check_report(options)
    tests: dict[str, Predicate] = {
        f"--service {own}": FieldEquals(None, own) for own in options.services
    }
    for given in options.where:
        field, equals, value = given.partition("=")
        if not (equals and field.strip()):
            raise CormelError(f"--where {given} is not of the form FIELD=VALUE.")
        tests[f"--where {given}"] = FieldEquals(field.strip(), value)
    if finding := finding_of(options):
        if finding.noun != noun:
            raise CormelError(
                f"{options.report} is a report on {finding.noun}s, and these are {noun}s."
            )
        shows_examples = is_for_examples(options)
        tests[f"--finding {options.finding}"] = (
            Condition(named=finding.examples) if shows_examples else finding.condition
        )
    return Criteria(
        _status(options.status),
        read_time(str(options.since), "--since") if options.since else None,
        read_time(str(options.until), "--until") if options.until else None,
        _slowness(options.slower_than),
        tests,
    )


def finding_of(options: Choosing) -> SavedFinding | None:
    return None if options.finding is None else read_finding(Path(options.report), options.finding)


def is_for_examples(options: Choosing) -> bool:
    """A finding's waterfall is that of the page, unless further options choose among its trees."""
    is_alone = options.finding and not _chooses_otherwise(options)
    return bool(is_alone and getattr(options, "layout", "") == WATERFALL)


def _chooses_otherwise(options: Choosing) -> bool:
    """Return True if an option other than --finding and --events narrows the choice."""
    others = (
        "trace_ids",
        "dcx_ids",
        "status",
        "services",
        "where",
        "since",
        "until",
        "slower_than",
        "sample",
    )
    return any(getattr(options, name) for name in others)


def _check_report(options: Choosing) -> None:
    """Refuse a report that is named in place of a choice, which would take everything."""
    if options.finding is None and options.report != Choosing.report:
        if not (options.events or _chooses_otherwise(options)):
            raise CormelError("--report goes with --finding.")
        options.progress.notice("--report chooses nothing without --finding.")


def _status(given: str | None) -> str | None:
    status = given and _ALSO.get(given.lower(), given.lower())
    if given is not None and status not in STATUSES:
        raise CormelError(f"--status is failed, healthy or error, not {given!r}.")
    return status


def _slowness(given: str | None) -> FailureRule | None:
    if given is None:
        return None
    return FailureRule(
        SLOW, None if given.lower() == "usual" else read_duration(given, "--slower-than")
    )
