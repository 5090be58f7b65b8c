"""Quote the names of tables and columns for SQL."""


def quote_name(name: str, mark: str = '"') -> str:
    """Write a name as SQL. MySQL's `mark` is the backtick."""
    return mark + name.replace(mark, 2 * mark) + mark
