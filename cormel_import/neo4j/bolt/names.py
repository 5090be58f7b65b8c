"""Users' names in Cypher. This module needs no driver."""


def quoted(name: str) -> str:
    """A label, type or property name as Cypher takes it."""
    # Cypher reads \\u and four digits as a character even here, so a backslash is itself so spelt.
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"
