"""Write names, values and conditions as Cypher text. This module does not import the driver."""

import json
import re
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
    return subquery("EXISTS", pattern, conditions)


def subquery(keyword: str, pattern: str, conditions: list[str], ending: str = "") -> str:
    """Return an indented EXISTS, COUNT or COLLECT subquery. `ending` has its further clauses."""
    where = "\nAND ".join(conditions).replace("\n", "\n    ")
    last_line = f"\n  {ending}" if ending else ""
    return f"{keyword} {{\n  MATCH {pattern}\n  WHERE {where}{last_line} }}"
