"""Split a SQL expression into tokens, and rewrite the parts that polars would get wrong."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\d*\.?\d+(?:[eE][-+]?\d+)?|\w+|::|\|\||<=|>=|<>|!=|\S"""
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
_INSTANT_PARTS = re.compile(r"(?i)'?(epoch|timezone\w*)'?|'.*%[:#]*[zZs+].*'")
_ORDERINGS = ("<", ">", "<=", ">=", "BETWEEN")
_ARITHMETIC = ("+", "-", "*", "/", "%")
_TEXT_TYPES = ("TEXT", "VARCHAR", "CHAR", "STRING")
_EQUALITIES = ("=", "<>", "!=", "IN")
_KEYWORDS = ("AND", "OR", "NOT", "WHEN", "THEN", "ELSE", "IN", "BETWEEN", "FROM")


@dataclass(frozen=True)
class Token:
    """A word, a quoted name, a literal or an operator, and its place in the expression."""

    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        """Return it as a keyword is compared."""
        return self.text.upper()

    @property
    def name(self) -> str:
        """Return the column that it would name."""
        return self.text[1:-1].replace('""', '"') if self.text[0] == '"' else self.text


@dataclass(frozen=True)
class Conversion:
    """A cast of `operand`, which is SQL, to a date or a time."""

    operand: str
    type: str


def tokens_of(sql: str) -> list[Token]:
    """Split SQL whose brackets are known to be paired."""
    return [Token(match[0], match.start(), match.end()) for match in _TOKEN.finditer(sql)]


def quoted(name: str) -> str:
    """Write a column's name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def with_integer_casts(sql: str, target: str) -> str:
    """Make casts to narrower integers casts to `target`, so that arithmetic on them has room."""
    return _with_casts(sql, _NARROW_INTEGERS if target == "BIGINT" else _INTEGERS, target)


def with_double_casts(sql: str) -> str:
    """Make casts to a float of 32 bits, which keeps seven digits, casts to one of 64."""
    return _with_casts(sql, _NARROW_FLOATS, "DOUBLE")


def with_guarded_divisors(sql: str) -> str:
    """Rewrite each division so that a divisor of zero gives another result than it does now."""
    replacements: dict[Token, str] = {}
    for is_quotient, first, last in _divisors(tokens_of(sql)):
        if is_quotient:
            _wrap(replacements, first, last, "NULLIF(", ", 0)")
        else:
            # A remainder or a whole quotient by zero is null already.
            divisor = sql[first.start : last.end]
            _wrap(replacements, first, last, f"(CASE WHEN {divisor} = 0 THEN 1 ELSE ", " END)")
    return _replaced(sql, replacements)


def with_float_quotients(sql: str) -> str:
    """Divide in floats. polars takes `3.0` for a decimal, and keeps few digits of its quotients."""
    tokens = tokens_of(sql)
    replacements: dict[Token, str] = {}
    if any(re.fullmatch(r"\d*\.\d+", token.text) for token in tokens):
        for is_quotient, first, last in _divisors(tokens):
            if is_quotient:
                _wrap(replacements, first, last, "CAST(", " AS DOUBLE)")
    return _replaced(sql, replacements)


def with_wall_clocks(sql: str, zoned: Collection[str], suffix: str) -> str:
    """Where a zoned column's day or hour is read, name its twin that has the local clock."""
    tokens = tokens_of(sql)
    twins: dict[Token, str] = {}
    for first, last in _clock_readers(tokens):
        columns = [token for token in tokens[first : last + 1] if token.name in zoned]
        words = [token.text for token in tokens[first : last + 1]]
        # The time between two instants does not depend on their clocks.
        is_difference = len(columns) > 1 and "-" in words
        if not is_difference and not any(map(_INSTANT_PARTS.fullmatch, words)):
            twins |= {token: quoted(token.name + suffix) for token in columns}
    return _replaced(sql, twins)


def conversions_to_times(sql: str) -> Iterator[Conversion]:
    """Find the casts to a date or a time that state no unit, as TIMESTAMP(3) does."""
    tokens = tokens_of(sql)
    for n, first in _clock_casts(tokens):
        if _word(tokens, n + 1) != "(":
            yield Conversion(sql[tokens[first].start : tokens[n - 1].start], tokens[n].word)


def compared_columns(sql: str) -> Iterator[tuple[str, bool]]:
    """Yield each name that is put in order or equated with a date, and True for the former."""
    tokens = tokens_of(sql)
    for n, token in enumerate(tokens[1:-1], 1):
        if token.word not in (*_ORDERINGS, *_EQUALITIES):
            continue
        left = tokens[n - 2 if _word(tokens, n - 1) == "NOT" else n - 1]
        is_list = token.word == "IN" and _word(tokens, n + 1) == "("
        sides = [left, tokens[n + 2 if is_list else n + 1]]
        has_date = any(re.match(r"'[0-9]{4}-[0-9]{2}-", side.text) for side in sides)
        if has_date or token.word in _ORDERINGS:
            is_converted = _word(tokens, n + 2) in ("::", "(")
            for side in sides[:1] if is_converted else sides:
                yield side.name, token.word in _ORDERINGS


def used_only_as_text(sql: str, name: str) -> bool:
    """Tell whether a column is only ever concatenated or cast to text."""
    tokens = tokens_of(sql)
    uses = (n for n, token in enumerate(tokens) if token.name == name)
    return all(_is_made_text(tokens, n) for n in uses)


def _with_casts(sql: str, types: re.Pattern[str], target: str) -> str:
    """Make each cast to one of these types a cast to `target`."""
    tokens = tokens_of(sql)
    casts = (token for n, token in enumerate(tokens) if _is_type(tokens, n))
    return _replaced(sql, {token: target for token in casts if types.fullmatch(token.word)})


def _is_made_text(tokens: list[Token], n: int) -> bool:
    before = _word(tokens, n - 1)
    after = _word(tokens, n + 1)
    if before in _ARITHMETIC or after in _ARITHMETIC:
        return False
    if after in ("AS", "::"):
        return _word(tokens, n + 2) in _TEXT_TYPES
    if before in ("(", ",") and after in (",", ")"):
        return _word(tokens, _partner(tokens, n, step=-1) - 1) in ("CONCAT", "CONCAT_WS")
    return "||" in (before, after)


def _divisors(tokens: list[Token]) -> Iterator[tuple[bool, Token, Token]]:
    """Yield each divisor's first and last token, after whether it follows `/` or else `%`."""
    for n, token in enumerate(tokens[:-1]):
        if token.text in ("/", "%") and tokens[n + 1].text != "/":
            is_quotient = token.text == "/" and _word(tokens, n - 1) != "/"
            yield is_quotient, tokens[n + 1], tokens[_operand_end(tokens, n + 1)]
        elif token.word in ("MOD", "DIV") and tokens[n + 1].text == "(":
            closing = _partner(tokens, n + 1, step=1)
            commas = (at for at in range(n + 2, closing - 1) if tokens[at].text == ",")
            for comma in (at for at in commas if _partner(tokens, at, step=1) == closing):
                yield False, tokens[comma + 1], tokens[closing - 1]


def _wrap(
    replacements: dict[Token, str], first: Token, last: Token, before: str, after: str
) -> None:
    replacements[first] = before + replacements.get(first, first.text)
    replacements[last] = replacements.get(last, last.text) + after


def _clock_readers(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Yield the range of tokens of each call or cast that reads a clock."""
    for n, token in enumerate(tokens):
        if token.word in _CLOCK_FUNCTIONS and _word(tokens, n + 1) == "(":
            yield n + 1, _partner(tokens, n + 1, step=1)
    for n, first in _clock_casts(tokens):
        yield first, n - 2


def _clock_casts(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Yield the place of the type of each cast to a date or a time, and that of its operand."""
    for n, token in enumerate(tokens):
        if token.word in _CLOCK_TYPES and _is_type(tokens, n) and _word(tokens, n + 1) != "WITH":
            is_postfix = tokens[n - 1].text == "::"
            yield n, _operand_start(tokens, n - 2) if is_postfix else _partner(tokens, n, -1) + 1


def _is_type(tokens: list[Token], n: int) -> bool:
    return _word(tokens, n - 1) in ("AS", "::")


def _word(tokens: list[Token], n: int) -> str:
    return tokens[n].word if 0 <= n < len(tokens) else ""


def _partner(tokens: list[Token], n: int, step: int, pair: tuple[str, str] = ("(", ")")) -> int:
    """Return the bracket that closes, or going back opens, the innermost pair at a token."""
    inward, outward = pair[::step]
    depth = 1
    while depth and 0 <= n + step < len(tokens):
        n += step
        depth += (tokens[n].word == inward) - (tokens[n].word == outward)
    return n


def _operand_start(tokens: list[Token], last: int) -> int:
    """Return the first token of the name, call or cast that ends with this token."""
    first = last
    if tokens[last].text == ")":
        first = _partner(tokens, last, step=-1)
        word = _word(tokens, first - 1)
        first -= word.isidentifier() and word not in _KEYWORDS
    return _operand_start(tokens, first - 2) if _word(tokens, first - 1) == "::" else first


def _operand_end(tokens: list[Token], first: int) -> int:
    """Return the last token of the value, call or cast that starts with this token."""
    last = first
    while _word(tokens, last) in ("-", "+", "::") and last + 1 < len(tokens):
        last += 1
    if _word(tokens, last) == "CASE":
        last = _partner(tokens, last, step=1, pair=("CASE", "END"))
    elif "(" in (_word(tokens, last), _word(tokens, last + 1)):
        last = _partner(tokens, last if tokens[last].text == "(" else last + 1, step=1)
    return _operand_end(tokens, last + 1) if _word(tokens, last + 1) == "::" else last


def _replaced(sql: str, replacements: dict[Token, str]) -> str:
    for token in sorted(replacements, key=lambda token: -token.start):
        sql = sql[: token.start] + replacements[token] + sql[token.end :]
    return sql
