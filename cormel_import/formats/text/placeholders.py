"""Find the placeholders of parameters, such as `${day}`, in plain text and in SQL."""

import re
from collections.abc import Callable

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")

_STANDARD_STRING = r"'(?>(?:[^']|'')*)'"
_STRING_WITH_ESCAPES = r"'(?>(?:[^'\\]|''|\\.)*)'"
# Takes a placeholder's name, or a quoted part with a placeholder in it, and returns SQL.
Replacer = Callable[[str], str]


def replace_in_sql(
    sql: str, on_placeholder: Replacer, on_quoted: Replacer, has_mysql_syntax: bool = False
) -> str:
    """Replace each bare placeholder, and each string or quoted name that holds one.

    Comments stay as they are. In MySQL, a backslash escapes a quote and `#` starts a comment.
    """
    if has_mysql_syntax:
        strings = [_STRING_WITH_ESCAPES, _STRING_WITH_ESCAPES.replace("'", '"')]
        line_comment = r"--(?=\s)|#"
    else:
        dollar_quoted = r"\$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$"
        strings = [rf"\b[Ee]{_STRING_WITH_ESCAPES}", _STANDARD_STRING, dollar_quoted]
        line_comment = "--"
    quoted = "|".join([*strings, r'"[^"]*"', "`[^`]*`"])
    tokens = rf"{PLACEHOLDER.pattern}|(?P<quoted>{quoted})|(?:{line_comment})[^\n]*|/\*.*?\*/"

    def replace(token: re.Match[str]) -> str:
        if token[1]:
            return on_placeholder(token[1])
        is_quoted_placeholder = token["quoted"] and PLACEHOLDER.search(token[0])
        return on_quoted(token[0]) if is_quoted_placeholder else token[0]

    return re.sub(tokens, replace, sql, flags=re.DOTALL)
