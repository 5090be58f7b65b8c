"""Split a SQL expression into tokens, and rewrite the parts that polars would get wrong.

There is no parse tree. Each function looks at a token's neighbours and at matching brackets, which
is enough for the expressions of a mapping. A *wall clock* time is a zoned time without its zone.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cormel_import.formats.column_names import column_for
from cormel_import.formats.text.sql_names import quote_name

_TOKEN = re.compile(
    r"""
    '(?:[^']|'')*'                  # a string
    | "(?:[^"]|"")*" | `[^`]*`      # a quoted name
    | \d*\.?\d+(?:[eE][-+]?\d+)?    # a number
    | \w+(?:\.\w+)*                 # a keyword, or a name such as address.city
    | -- | /\*                      # the start of a comment
    | :: | \|\| | <= | >= | <> | != | \S
    """,
    re.VERBOSE,
)
_NARROW_INTEGERS = re.compile(r"U?(TINY|SMALL|MEDIUM)?INT(EGER|2|4)?")
_INTEGERS = re.compile(rf"{_NARROW_INTEGERS.pattern}|U?BIGINT|INT8")
_NARROW_FLOATS = re.compile("REAL|FLOAT4")
_CLOCK_TYPES = ("DATE", "TIME", "TIMESTAMP", "DATETIME")
# These read a time's day or hour, which depend on its zone.
_CLOCK_FUNCTIONS = {
    *("EXTRACT", "DATE_PART", "DATE_TRUNC", "STRFTIME", "DATE", "TIME"),
    *("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DAYOFWEEK", "DAYOFYEAR", "HOUR", "MINUTE"),
}
# These fields and format strings ask for the instant or its zone, and not for the wall clock.
_INSTANT_PARTS = re.compile(r"(?i)'?(epoch|timezone\w*)'?|'.*%[:#]*[zZs+].*'")
_ORDERINGS = ("<", ">", "<=", ">=", "BETWEEN")
_ARITHMETIC = ("+", "-", "*", "/", "%")
_TEXT_TYPES = ("TEXT", "VARCHAR", "CHAR", "STRING")
_EQUALITIES = ("=", "<>", "!=", "IN")
_KEYWORDS = ("AND", "OR", "NOT", "WHEN", "THEN", "ELSE", "IN", "BETWEEN", "FROM")


@dataclass(frozen=True)
class Token:
    """Holds a word, a quoted name, a literal or an operator, and its place in the expression."""

    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        """Return the token in upper case, for comparison with keywords."""
        return self.text.upper()

    @property
    def name(self) -> str:
        """Return the column that the token would name: its text without any quotes."""
        return self.text[1:-1].replace('""', '"') if self.is_quoted_name else self.text

    @property
    def is_quoted_name(self) -> bool:
        """Return True for a name in double quotes or backticks."""
        return len(self.text) > 1 and self.text[0] in '"`'

    @property
    def is_dotted_name(self) -> bool:
        """Return True for an unquoted name such as `address.city`."""
        return bool(re.match(r"[^\W\d]\w*\.", self.text))

    @property
    def is_string(self) -> bool:
        """Return True for a literal in single quotes."""
        return self.text[0] == "'"


@dataclass(frozen=True)
class TemporalCast:
    """Represents a cast of `operand`, which is SQL, to a date or a time."""

    operand: str
    type: str


class _Divisor(NamedTuple):
    """Holds the tokens of a divisor.

    `is_quotient` is True after `/`, and not for `//`, `%` or MOD.
    """

    is_quotient: bool
    first: Token
    last: Token


def tokenize(sql: str) -> list[Token]:
    """Split SQL into tokens. White space is dropped."""
    return [Token(match[0], match.start(), match.end()) for match in _TOKEN.finditer(sql)]


def with_quoted_columns(sql: str) -> str:
    """Rewrite each quoted or dotted name as its frame column in double quotes.

    polars would take `address.city` for a column of the table `address`.
    """
    names = (token for token in tokenize(sql) if token.is_quoted_name or token.is_dotted_name)
    return _replace_tokens(sql, {token: quote_name(column_for(token.name)) for token in names})


def with_integer_casts(sql: str, target: str) -> str:
    """Widen casts to narrower integers to `target`, so that arithmetic does not overflow."""
    return _replace_cast_types(sql, _NARROW_INTEGERS if target == "BIGINT" else _INTEGERS, target)


def with_double_casts(sql: str) -> str:
    """Widen casts to a float of 32 bits, which keeps only seven digits, to 64 bits."""
    return _replace_cast_types(sql, _NARROW_FLOATS, "DOUBLE")


def with_guarded_divisors(sql: str) -> str:
    """Rewrite each division so that a divisor of zero gives another result than it does now."""
    replacements: dict[Token, str] = {}
    for is_quotient, first, last in _divisors(tokenize(sql)):
        if is_quotient:
            _wrap(replacements, first, last, "NULLIF(", ", 0)")
        else:
            # A remainder or a whole quotient by zero is null already.
            divisor = sql[first.start : last.end]
            _wrap(replacements, first, last, f"(CASE WHEN {divisor} = 0 THEN 1 ELSE ", " END)")
    return _replace_tokens(sql, replacements)


def with_float_quotients(sql: str) -> str:
    """Divide in floats. polars takes `3.0` for a decimal, and keeps few digits of its quotients."""
    tokens = tokenize(sql)
    replacements: dict[Token, str] = {}
    if any(re.fullmatch(r"\d*\.\d+", token.text) for token in tokens):
        for is_quotient, first, last in _divisors(tokens):
            if is_quotient:
                _wrap(replacements, first, last, "CAST(", " AS DOUBLE)")
    return _replace_tokens(sql, replacements)


def with_wall_clocks(sql: str, zoned_columns: Collection[str], suffix: str) -> str:
    """Where a zoned column's day or hour is read, use the column with `suffix` added instead."""
    tokens = tokenize(sql)
    replacements: dict[Token, str] = {}
    for first, last in _clock_readers(tokens):
        columns = [token for token in tokens[first : last + 1] if token.name in zoned_columns]
        words = [token.text for token in tokens[first : last + 1]]
        # The time between two instants does not depend on their clocks.
        is_difference = len(columns) > 1 and "-" in words
        if not is_difference and not any(map(_INSTANT_PARTS.fullmatch, words)):
            replacements |= {token: quote_name(token.name + suffix) for token in columns}
    return _replace_tokens(sql, replacements)


def unitless_temporal_casts(sql: str) -> Iterator[TemporalCast]:
    """Find the casts to a date or a time that state no unit, as TIMESTAMP(3) does."""
    tokens = tokenize(sql)
    for index, first in _temporal_casts(tokens):
        if _word_at(tokens, index + 1) != "(":
            yield TemporalCast(
                sql[tokens[first].start : tokens[index - 1].start], tokens[index].word
            )


def compared_columns(sql: str) -> Iterator[tuple[str, bool]]:
    """Yield each name that is compared by order or equated with a date, and True for the former."""
    tokens = tokenize(sql)
    for index, token in enumerate(tokens[1:-1], 1):
        if token.word not in (*_ORDERINGS, *_EQUALITIES):
            continue
        left = tokens[index - 2 if _word_at(tokens, index - 1) == "NOT" else index - 1]
        is_list = token.word == "IN" and _word_at(tokens, index + 1) == "("
        sides = [left, tokens[index + 2 if is_list else index + 1]]
        has_date = any(re.match(r"'[0-9]{4}-[0-9]{2}-", side.text) for side in sides)
        if has_date or token.word in _ORDERINGS:
            # If the right side is cast or is a call, the token itself is not what is compared.
            is_converted = _word_at(tokens, index + 2) in ("::", "(")
            for side in sides[:1] if is_converted else sides:
                yield side.name, token.word in _ORDERINGS


def used_only_as_text(sql: str, name: str) -> bool:
    """Tell whether a column is only ever concatenated or cast to text."""
    tokens = tokenize(sql)
    uses = (index for index, token in enumerate(tokens) if token.name == name)
    return all(_is_converted_to_text(tokens, index) for index in uses)


def _replace_cast_types(sql: str, types: re.Pattern[str], target: str) -> str:
    """Make each cast to one of these types a cast to `target`."""
    tokens = tokenize(sql)
    casts = (token for index, token in enumerate(tokens) if _is_cast_type(tokens, index))
    return _replace_tokens(sql, {token: target for token in casts if types.fullmatch(token.word)})


def _is_converted_to_text(tokens: list[Token], index: int) -> bool:
    """Return True if the token at `index` is directly cast to text or concatenated."""
    before = _word_at(tokens, index - 1)
    after = _word_at(tokens, index + 1)
    if before in _ARITHMETIC or after in _ARITHMETIC:
        return False
    if after in ("AS", "::"):
        return _word_at(tokens, index + 2) in _TEXT_TYPES
    if before in ("(", ",") and after in (",", ")"):
        return _word_at(tokens, _matching_bracket(tokens, index, step=-1) - 1) in (
            "CONCAT",
            "CONCAT_WS",
        )
    return "||" in (before, after)


def _divisors(tokens: list[Token]) -> Iterator[_Divisor]:
    """Yield the divisor of each division and remainder."""
    for index, token in enumerate(tokens[:-1]):
        if token.text in ("/", "%") and tokens[index + 1].text != "/":
            is_quotient = token.text == "/" and _word_at(tokens, index - 1) != "/"
            yield _Divisor(is_quotient, tokens[index + 1], tokens[_operand_end(tokens, index + 1)])
        elif token.word in ("MOD", "DIV") and tokens[index + 1].text == "(":
            closing = _matching_bracket(tokens, index + 1, step=1)
            for position in range(index + 2, closing - 1):
                is_comma = tokens[position].text == ","
                # A comma within a nested call has another closing bracket.
                if is_comma and _matching_bracket(tokens, position, step=1) == closing:
                    yield _Divisor(False, tokens[position + 1], tokens[closing - 1])


def _wrap(
    replacements: dict[Token, str], first: Token, last: Token, before: str, after: str
) -> None:
    """Add replacements that put text before and after a range of tokens."""
    replacements[first] = before + replacements.get(first, first.text)
    replacements[last] = replacements.get(last, last.text) + after


def _clock_readers(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Yield the range of tokens of each call or cast that reads a clock."""
    for index, token in enumerate(tokens):
        if token.word in _CLOCK_FUNCTIONS and _word_at(tokens, index + 1) == "(":
            yield index + 1, _matching_bracket(tokens, index + 1, step=1)
    for index, first in _temporal_casts(tokens):
        yield first, index - 2


def _temporal_casts(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Yield, for each cast to a date or a time, the indexes of its type and its operand's start."""
    for index, token in enumerate(tokens):
        if (
            token.word in _CLOCK_TYPES
            and _is_cast_type(tokens, index)
            and _word_at(tokens, index + 1) != "WITH"
        ):
            if tokens[index - 1].text == "::":
                yield index, _operand_start(tokens, index - 2)
            else:
                yield index, _matching_bracket(tokens, index, step=-1) + 1


def _is_cast_type(tokens: list[Token], index: int) -> bool:
    return _word_at(tokens, index - 1) in ("AS", "::")


def _word_at(tokens: list[Token], index: int) -> str:
    """Return a token in upper case, or empty text if the index is out of range."""
    return tokens[index].word if 0 <= index < len(tokens) else ""


def _matching_bracket(
    tokens: list[Token], index: int, step: int, pair: tuple[str, str] = ("(", ")")
) -> int:
    """Return the index that closes (step 1) or opens (step -1) the innermost pair at a token."""
    inward, outward = pair[::step]
    depth = 1
    while depth and 0 <= index + step < len(tokens):
        index += step
        depth += (tokens[index].word == inward) - (tokens[index].word == outward)
    return index


def _operand_start(tokens: list[Token], last: int) -> int:
    """Return the first token of the name, call or cast that ends with this token."""
    first = last
    if tokens[last].text == ")":
        first = _matching_bracket(tokens, last, step=-1)
        word = _word_at(tokens, first - 1)
        is_function_name = word.isidentifier() and word not in _KEYWORDS
        if is_function_name:
            first -= 1
    return _operand_start(tokens, first - 2) if _word_at(tokens, first - 1) == "::" else first


def _operand_end(tokens: list[Token], first: int) -> int:
    """Return the last token of the value, call or cast that starts with this token."""
    last = first
    while _word_at(tokens, last) in ("-", "+", "::") and last + 1 < len(tokens):
        last += 1
    if _word_at(tokens, last) == "CASE":
        last = _matching_bracket(tokens, last, step=1, pair=("CASE", "END"))
    elif "(" in (_word_at(tokens, last), _word_at(tokens, last + 1)):
        opening = last if tokens[last].text == "(" else last + 1
        last = _matching_bracket(tokens, opening, step=1)
    return _operand_end(tokens, last + 1) if _word_at(tokens, last + 1) == "::" else last


def _replace_tokens(sql: str, replacements: dict[Token, str]) -> str:
    """Replace tokens, from the last to the first so that the others keep their offsets."""
    for token in sorted(replacements, key=lambda token: -token.start):
        sql = sql[: token.start] + replacements[token] + sql[token.end :]
    return sql
