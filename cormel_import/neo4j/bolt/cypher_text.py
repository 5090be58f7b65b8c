"""Write names, values and conditions as Cypher text. This module does not import the driver."""

import json
import re
from collections.abc import Sequence
from typing import Any


def quote_name(name: str) -> str:
    """Quote a label, type or property name with backticks."""
    # Cypher reads \\u and four digits as a character even here, so backslashes are escaped too.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def literal(value: Any) -> str:
    """Return a JSON value as a Cypher literal."""
    # Neo4j expands \u escapes before it reads a string, even after another backslash.
    return json.dumps(value, ensure_ascii=False).replace("\\\\u", '\\\\" + "u')


def quote_if_needed(name: str) -> str:
    """Quote a name only if Cypher needs that, for statements that people will read."""
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else quote_name(name)


def exists_subquery(pattern: str, conditions: list[str]) -> str:
    """Return an indented EXISTS subquery that matches `pattern` under all the conditions."""
    where = "\nAND ".join(conditions).replace("\n", "\n    ")
    return f"EXISTS {{\n  MATCH {pattern}\n  WHERE {where} }}"


def has_any_value(node: str, fields: Sequence[str], values: list[Any]) -> str:
    """Return a test that one of the node's fields is, or is a list with, one of the values."""
    value_lists = (f"coalesce([] + {node}.{quote_if_needed(name)}, [])" for name in fields)
    return f"any(item IN {' + '.join(value_lists) or '[]'} WHERE item IN {literal(values)})"
