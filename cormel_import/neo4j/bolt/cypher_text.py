"""Users' names and values in Cypher, and tests on them. This module needs no driver."""

import json
import re
from collections.abc import Sequence
from typing import Any


def quoted(name: str) -> str:
    """A label, type or property name as Cypher takes it."""
    # Cypher reads \\u and four digits as a character even here, so a backslash is itself so spelt.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def literal(value: Any) -> str:
    # Neo4j expands \u escapes before it reads a string, even after another backslash.
    return json.dumps(value, ensure_ascii=False).replace("\\\\u", '\\\\" + "u')


def spelt(name: str) -> str:
    """As `quoted`, for people to read: a plain name stands bare."""
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else quoted(name)


def exists(pattern: str, tests: list[str]) -> str:
    where = "\nAND ".join(tests).replace("\n", "\n    ")
    return f"EXISTS {{\n  MATCH {pattern}\n  WHERE {where} }}"


def having(node: str, fields: Sequence[str], values: list[Any]) -> str:
    """One of the fields has one of the values, or is a list that does."""
    items = (f"coalesce([] + {node}.{spelt(name)}, [])" for name in fields)
    return f"any(item IN {' + '.join(items) or '[]'} WHERE item IN {literal(values)})"
