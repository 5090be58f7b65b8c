"""Store a report's findings in a `<meta>` tag of its page, so that `--finding` can read them."""

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import BadFileError, CormelError
from cormel_import.tracing.predicates import Condition

META_NAME = "cormel-import findings"


@dataclass(frozen=True)
class SavedFinding:
    """Holds what other commands need of a finding, to select its traces."""

    # "trace" or "tree", for the kind of input that the report was about.
    noun: str
    condition: Condition
    # The name of the failed trace that the page shows, and of the healthy one if it has one.
    examples: list[str]
    # The adjective for each of the two, such as "failed" or "affected".
    sides: list[str]


def encode_findings(findings: Sequence[SavedFinding]) -> str:
    """Return the content of the `<meta>` tag, as JSON."""
    rows = [
        [finding.noun, finding.condition.as_json(), finding.examples, finding.sides]
        for finding in findings
    ]
    return json.dumps(rows)


def read_finding(page: Path, number: int) -> SavedFinding:
    """Read one finding from a report's page. Findings are numbered from 1."""
    if not page.is_file():
        raise CormelError(f"--finding needs the report, and {page} is none. Name it with --report.")
    text = page.read_text(encoding="utf-8", errors="replace")
    tag = re.search(f'<meta name="{META_NAME}" content="([^"]*)"', text)
    content = html.unescape(tag[1]) if tag else ""
    try:
        findings = [
            SavedFinding(noun, Condition.from_json(condition), list(examples), list(sides))
            for noun, condition, examples, sides in json.loads(content)
        ]
    except (ValueError, TypeError, AttributeError):
        raise BadFileError(page, "is no page that this version's `report` wrote") from None
    if not 0 < number <= len(findings):
        raise BadFileError(page, f"has no finding {number}: it has {len(findings) or 'none'}")
    return findings[number - 1]
