"""A page carries its findings, so that other commands can choose trees by one."""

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
    """`examples` names the failed tree that the page shows, and any healthy one."""

    noun: str
    condition: Condition
    examples: list[str]


def as_text(findings: Sequence[SavedFinding]) -> str:
    return json.dumps([[own.noun, own.condition.as_json(), own.examples] for own in findings])


def read_finding(page: Path, number: int) -> SavedFinding:
    if not page.is_file():
        raise CormelError(f"--finding needs the report, and {page} is none. Name it with --report.")
    text = page.read_text(encoding="utf-8", errors="replace")
    found = re.search(f'<meta name="{META_NAME}" content="([^"]*)"', text)
    try:
        findings = [
            SavedFinding(noun, Condition.from_json(condition), list(examples))
            for noun, condition, examples in json.loads(html.unescape(found[1] if found else ""))
        ]
    except (ValueError, TypeError, AttributeError):
        raise BadFileError(page, "is no page that this version's `report` wrote") from None
    if not 0 < number <= len(findings):
        raise BadFileError(page, f"has no finding {number}: it has {len(findings) or 'none'}")
    return findings[number - 1]
