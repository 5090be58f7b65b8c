"""Measure how often the report, with no options, gives the right answer for captures of the shop.

    python scripts/eval_captures.py FOLDER... [--only PATTERN] [--verbose]

A FOLDER holds what `python -m scripts.shop` recorded. A fault is answered if the first finding is
a change, names an expected service and has the cause's words in its description. A control is
answered if no finding is a change. Either is wrong if the page or the result quotes a secret.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from cormel_import import incident_report
from cormel_import.results.report import ReportResult


def find_mistake(result: ReportResult, answer: dict[str, Any]) -> str | None:
    """Return what is wrong with a report, or None if it gives the right answer."""
    published = Path(result.out).read_text(encoding="utf-8") + repr(result)
    if any(secret in published for secret in answer["secrets"]):
        return "it quotes a secret"
    changes = [finding for finding in result.findings if not finding.background]
    if not answer["changed"]:
        return "it claims a change" if changes else None
    if not changes or result.findings[0].background:
        return "it does not lead with a change"
    first = changes[0]
    if first.service not in answer["services"]:
        return f"it names {first.service}"
    description = first.description.lower()
    for words in answer["words"]:
        if not any(word in description for word in words.lower().split("|")):
            return f"it lacks {words!r}"
    return None


def captures(folders: list[Path], pattern: str, verbose: bool) -> None:
    """Report on each capture, and print the mistakes and the score of each kind."""
    scores: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for path in sorted(path for folder in folders for path in folder.glob(f"{pattern}.json")):
        answer = json.loads(path.read_text())
        with tempfile.TemporaryDirectory() as scratch:
            result = incident_report(path.with_suffix(""), out=Path(scratch, "report.html"))
            mistake = find_mistake(result, answer)
        group = "faults" if answer["changed"] else "controls"
        scores[group, answer["kind"]].append(mistake is None)
        if mistake or verbose:
            print(f"{path.stem}: {f'WRONG, {mistake}' if mistake else 'right'}")
            for finding in result.findings[:1]:
                print(f"    {finding.description}", flush=True)
    print()
    for group in ("faults", "controls"):
        kinds = {kind: rights for (name, kind), rights in scores.items() if name == group}
        kinds[f"All {group}"] = [right for rights in kinds.values() for right in rights]
        for kind, rights in kinds.items():
            print(f"{kind:<26}{sum(rights):>4} of {len(rights)}")


def main() -> None:
    """Score the folders that the command line names."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for the names, such as 'queue-*'")
    parser.add_argument("--verbose", action="store_true", help="also print the right answers")
    options = parser.parse_args()
    captures(options.folders, options.only, options.verbose)


if __name__ == "__main__":
    main()
