"""Find a log line's *template*: a text that all lines of one logging statement share.

The template is the first of these that the line has:

1. Its event name.
2. Its place in the code, from its attributes or from the header of its text.
3. Its format string.
4. Its first words, with the values masked.

A text's *header* is what a logging library puts before the message: the time, the level, the
thread, the trace id and so on. A text's *shape* has `0` in place of each word with a digit. Few
shapes are distinct, so the costly patterns run only once on each.
"""

import polars as pl

from cormel_import.sources.spans.logs.attributes import first_text
from cormel_import.sources.spans.logs.severities import LEVEL_PATTERN

MASK = "<*>"
_MAX_WORDS = 10
_MAX_CHARACTERS = 400

# The simplified names of attributes.
_EVENT_NAMES = ("eventname",)
_FILE_NAMES = ("codefilepath", "pathname", "logoriginfilename", "callerfilename", "sourcefile")
_LINE_NAMES = (
    *("codelinenumber", "codelineno", "lineno", "logoriginfileline", "callerlinenumber"),
    *("sourceline", "linenumber", "line"),
)
# These may also be about something else, such as a file of data that the program reads.
_POSSIBLE_FILE_NAMES = ("filename", "file")
_POSSIBLE_PLACE_NAMES = ("caller", "source", "location", "file")
_FORMAT_NAMES = (
    *("originalformat", "stateoriginalformat", "messagetemplate", "messagetemplatetext"),
    *("logrecordtemplate", "msgtemplate"),
)
TEMPLATE_NAMES = frozenset(
    _EVENT_NAMES
    + _FILE_NAMES
    + _LINE_NAMES
    + _POSSIBLE_FILE_NAMES
    + _POSSIBLE_PLACE_NAMES
    + _FORMAT_NAMES
)

_SOURCE_EXTENSIONS = "py|go|java|kt|scala|[cm]?js|ts|rb|php|cs|rs|cc|cpp|c|exs?|erl|swift"
# A place is written as `orders.py:42`, or as `shop.Orders#42`.
_PLACE = (
    rf"(?:[A-Za-z0-9_./@-]+\.(?:{_SOURCE_EXTENSIONS}):"
    r"|[A-Za-z0-9_]+\.[A-Za-z0-9_$./\[\]]+#)[0-9]+"
)
_ID_LABEL = r"(?i:(?:otel)?(?:trace|span|parent|request)[_. -]?(?:id|flags|sampled))"
_MONTH_OR_DAY = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_DATE_WORD = rf"\b(?:{_MONTH_OR_DAY}|UTC|GMT|AM|PM)\b"
# The parts of a header. A bracket is one if it has a digit, as a time, an id or a thread has.
_HEADER_PARTS = (
    r"[\s:|,.+/\"-]",
    r"[A-Za-z_-]*[0-9][A-Za-z0-9_-]*",
    r"\[[^\]\[]*[0-9][^\]\[]*\]",
    r"\[main\]",
    rf"{_ID_LABEL}\s*[:=]",
    r"(?:time|ts|timestamp|msg|message)=",
    _DATE_WORD,
    LEVEL_PATTERN,
)
_HEADER = f"^(?:{'|'.join(_HEADER_PARTS)})*"
# The name of a logger may stand between the header and the place.
_PLACE_IN_HEADER = rf"{_HEADER}(?:\[[^\]]*\]\s*|[a-z_.]+\s+)?[\[(]?(?:caller=)?{_PLACE}"
_WORD_WITH_DIGIT = r"[A-Za-z_-]*[0-9][A-Za-z0-9_-]*"
_COLOUR_CODE = r"\x1b\[[0-9;]*m"

# Patterns for the values in a shape, each with what replaces it. They apply in this order.
_VALUE_RULES = (
    # Quoted strings. An apostrophe within a word opens none.
    (r"\"[^\"]*(?:\"|$)|`[^`]*`|“[^”]*”", "0"),
    (r"(^|\W)'[^']*(?:'|$)", "${1}0"),
    # Objects and lists, which take the rest of the line since they may nest.
    (r"\{.*|\[[^\]\[:]*,.*", "0"),
    (r"([=:]\s*)\[.*", "${1}0"),
    # URLs, paths and e-mail addresses.
    (r"[^\s\[\]()=]*[/\\@][^\s\[\]()]*", "0"),
    (r"=\s?[^\s,;)\]]*", "=0"),
    (rf"{_DATE_WORD}|\b(?:[a-f]{{8,}}|[A-F]{{8,}})\b", "0"),
    # Values in a row, as in a time or an address, with any sign.
    (r"[+$€£#-]?0(?:[\s.,:;+-]*0)*", MASK),
)


def stated_templates(
    attributes: pl.DataFrame, event_names: pl.Series, texts: pl.Series
) -> pl.Series:
    """Return each line's event name, place in the code or format string, or null."""
    line_number = first_text(attributes, _LINE_NAMES)
    possible_place = pl.coalesce(
        pl.format("{}:{}", first_text(attributes, _POSSIBLE_FILE_NAMES), line_number),
        first_text(attributes, _POSSIBLE_PLACE_NAMES),
    )
    template = pl.coalesce(
        event_names.replace("", None),
        first_text(attributes, _EVENT_NAMES),
        pl.format("{}:{}", first_text(attributes, _FILE_NAMES), line_number),
        possible_place.str.extract(_PLACE, 0),
        _places_in_headers(texts),
        first_text(attributes, _FORMAT_NAMES),
    )
    return attributes.with_columns(template=template)["template"]


def shapes_of(texts: pl.Series) -> pl.Series:
    """Return the shape of the start of each text."""
    starts = texts.str.head(_MAX_CHARACTERS).str.replace_all(_COLOUR_CODE, "")
    return starts.str.replace_all(_WORD_WITH_DIGIT, "0")


def masked_templates(shapes: pl.Series) -> pl.Series:
    """Return the first words of each shape's message, with MASK in place of each value."""
    messages = shapes.str.replace(_HEADER, "").str.extract(r"^[^\r\n]*", 0)
    # A message that is a JSON object is known by the names of its members.
    names = messages.str.extract_all(r'"[^"]*"\s*:').list.join(" ").str.replace_all('"', "")
    messages = names.zip_with(messages.str.starts_with('{"'), messages)
    for pattern, replacement in _VALUE_RULES:
        messages = messages.str.replace_all(pattern, replacement)
    words = messages.str.extract_all(r"\S+").list.head(_MAX_WORDS)
    return words.list.join(" ").replace("", MASK)


def _places_in_headers(texts: pl.Series) -> pl.Expr:
    """Return the place in the code that each text has before its message, or null."""
    with_place = pl.when(texts.str.contains(_PLACE_IN_HEADER)).then(texts)
    return with_place.str.extract(_PLACE, 0)
