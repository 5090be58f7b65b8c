"""Find the values that follow a credential's name, as in `api_key=...` or `"token": "..."`."""

import re
from collections.abc import Iterator

from cormel_import.formats.secrets.names import (
    is_error_code,
    is_password_name,
    is_placeholder,
    is_secret_name,
    is_strong_name,
)

# The start and end of some text.
Range = tuple[int, int]

_ASSIGNMENT = re.compile(
    r"(?<![\w.-])(?P<name>(?:(?i:api|access|secret|private) (?=(?i:key)))?[\w.-]{1,100}+)"
    r"(?:"
    # The name and the value are two fields of an object, or two items of a list.
    r"(?P<field>[\"'],?\s{0,40}+[\"']?(?i:value)[\"']? ?[:=] ?)|(?P<item>[\"'], ?(?=b?[\"']))"
    # The name is that of an XML element with attributes.
    r"|(?P<element>(?>(?: [\w:]{1,40}+=\"[^\"<>]{0,200}+\"){1,5})>)"
    r"|(?:[\"'`]\]?|\]|\)(?==\())?"
    r"(?P<separator> {0,8}+(?:=>|:=|->|[!=]?=|:)[ \t]{0,8}+|[>/\t]| (?:is |was )?)"
    r")"
)
# A few words may stand between, as in `API key provided: ...` and `password for user ada: ...`.
_WORDS_BEFORE_VALUE = re.compile(
    r"(?:provided|supplied|given|used|value|for(?: [\w'\"@.-]{1,60}+){1,2}): "
)
_QUOTED_VALUE = re.compile(
    r"(?:(?i:like |in )|[\w.]{0,20}+(?=\())?[\[(]?[bruN]?"
    r"""(?:"(?P<double>(?>(?:[^"\\]|\\.)*))|'(?P<single>[^']*+)|`(?P<ticked>[^`]*+))"""
    r"|\{(?P<braced>[^}]*+)|<(?P<angled>[^\s<>/]++)>(?![^\s,.;])|\((?P<round>[^()]{1,500}+)\)"
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|negotiate|ntlm|api-?key) +")
_ANY_SCHEME = re.compile(r"[A-Z][A-Za-z0-9-]{1,20}+ (?=[^\s]{0,200}?[^a-z\s])")
# A value ends at the next parameter of a query.
_BARE_VALUE = re.compile(r"(?>(?:(?![&,][\w.\[\]-]{1,40}+=)(?:[^\s;\"'<>\\]|\\(?![\"u])))+)")
_PATH_VALUE = re.compile(r"[\w.~%=-]++")
# A header with pairs, such as a cookie, is secret to the end of its line.
_HEADER_VALUE = re.compile(r"[^\r\n=]{1,100}+=[^\s=][^\r\n]*+")
_CONNECTION_VALUE = re.compile(r"[^;\r\n]{1,256}+(?=;|$)")
# In a URL's query, these plain words name credentials too.
_QUERY_KEY = re.compile(r"(.*[_-]|ws)?key", re.I)
_QUERY_CODE = re.compile(r"code|ticket|app_?id", re.I)
_WORD = re.compile(r"[A-Za-z][a-z]{0,15}|[A-Z]{1,12}|[0-9]{1,5}")
_METHOD = re.compile(r"[A-Za-z][a-z]++(?>(?:[A-Z][a-z]++)+)")
_MIN_LENGTH_IN_PROSE = 6
_MIN_CODE_LENGTH = 8
_MIN_LENGTH_IN_PATH = 12


def find_assigned_secrets(text: str) -> Iterator[Range]:
    """Yield the range of each value that a credential's name introduces."""
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        value = _find_value(text, assignment)
        if value is None:
            position = assignment.end("name")
            continue
        position = value[1]
        if not is_placeholder(text[value[0] : value[1]]):
            yield value


def _find_value(text: str, assignment: re.Match[str]) -> Range | None:
    """Return the range of the value after a name, or None unless it may be a credential."""
    name = assignment["name"]
    start = assignment.end()
    previous_character = text[max(assignment.start() - 1, 0) : assignment.start()]
    separator = assignment["separator"]
    if separator == "=" and previous_character in ("", "?", "&"):
        if _QUERY_KEY.fullmatch(name):
            return _quoted_value(text, start) or _bare_value(text, start)
        if _QUERY_CODE.fullmatch(name):
            return _unless_word(text, _bare_value(text, start), _MIN_CODE_LENGTH)
    if not is_secret_name(name):
        return None
    if name.startswith("--") or assignment["field"]:
        return _quoted_value(text, start) or _bare_value(text, start)
    if assignment["item"]:
        # A tuple is a name with its value, but a list may hold only names.
        is_tuple = text.endswith(("(", "(b"), 0, max(assignment.start() - 1, 0))
        return (
            _quoted_value(text, start)
            if is_tuple
            else _unless_word(text, _quoted_value(text, start))
        )
    if assignment["element"] or separator == ">":
        return _bare_value(text, start) if previous_character in ("<", ":") else None
    if separator == "/":
        return _path_value(text, name, start)
    if separator.strip(" ") in ("", "is", "was"):
        return _prose_value(text, name, start) if previous_character != "/" else None
    return _quoted_value(text, start) or _unquoted_value(text, assignment)


def _unquoted_value(text: str, assignment: re.Match[str]) -> Range | None:
    """Return the value after `=`, a colon or the like."""
    name = assignment["name"]
    start = assignment.end()
    separator = assignment["separator"]
    is_label = separator.strip() in (":", "->", "")
    is_header = name.lower().endswith(("cookie", "authorization"))
    if is_label and is_header and (header := _HEADER_VALUE.match(text, start)):
        return header.span()
    in_connection_string = ";" in text[max(assignment.start() - 2, 0) : assignment.start()]
    if in_connection_string and not is_label and is_password_name(name):
        match = _CONNECTION_VALUE.match(text, start)
        if match:
            return match.span()
    if scheme := _SCHEME.match(text, start) or (is_header and _ANY_SCHEME.match(text, start)):
        return _bare_value(text, scheme.end())
    value = _bare_value(text, start)
    # `token: rejected` and `auth:8080` are ordinary text, but `api_key:` is nothing but a label.
    is_compound = "_" in name or name.lower().startswith("x-") or name.lower().endswith("key")
    if value is None or not is_label:
        return value
    if is_password_name(name) or is_compound:
        return None if is_error_code(text[value[0] : value[1]]) else value
    if separator == ":" and _METHOD.fullmatch(text, *value):
        return None
    return _unless_word(text, value)


def _path_value(text: str, name: str, start: int) -> Range | None:
    """Return the next part of a path, unless it names a route or a method."""
    match = _PATH_VALUE.match(text, start)
    if match is None or _METHOD.fullmatch(match[0]):
        return None
    if not is_strong_name(name) and _is_route(match[0]):
        return None
    return _unless_word(text, match.span(), _MIN_LENGTH_IN_PATH)


def _is_route(part: str) -> bool:
    """Return True for two words, or for words about a credential, as `send-reset-token`."""
    words = re.split(r"[_.-]", part)
    return all(map(str.isalpha, words)) and (len(words) <= 2 or any(map(is_secret_name, words)))


def _prose_value(text: str, name: str, start: int) -> Range | None:
    """Return what follows the name in a sentence, if it is quoted or could be no word."""
    if not is_strong_name(name):
        return None
    if words_before := _WORDS_BEFORE_VALUE.match(text, start):
        start = words_before.end()
    quoted = _quoted_value(text, start)
    if quoted and text[start] in "(<":
        # Brackets may also hold a remark, as in `token (from the cache)`.
        return None if " " in text[quoted[0] : quoted[1]] else _unless_word(text, quoted)
    return quoted or _unless_word(text, _bare_value(text, start), _MIN_LENGTH_IN_PROSE)


def _quoted_value(text: str, start: int) -> Range | None:
    """Return the range of a value in quotes or brackets, without those."""
    match = _QUOTED_VALUE.match(text, start)
    return match.span(match.lastgroup or 0) if match else None


def _bare_value(text: str, start: int) -> Range | None:
    """Return the range of an unquoted value, without `Bearer` before it or punctuation after."""
    if scheme := _SCHEME.match(text, start):
        start = scheme.end()
    match = _BARE_VALUE.match(text, start)
    if match is None:
        return None
    return start, start + len(match[0].rstrip(".,:)]}"))


def _unless_word(text: str, value: Range | None, min_length: int = 0) -> Range | None:
    """Return the range of a value, unless it could be a word of a sentence or of a path."""
    if value is None:
        return None
    secret = text[value[0] : value[1]].lstrip(":")
    is_word = _WORD.fullmatch(secret) or is_error_code(secret)
    return None if is_word or len(secret) < min_length else value
