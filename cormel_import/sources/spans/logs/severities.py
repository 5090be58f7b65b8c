"""Reduce the many ways to state a log line's level to OpenTelemetry's six severities."""

import re
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.schema import NUMBERS_PER_SEVERITY, SEVERITIES
from cormel_import.formats.otlp.wire import Int64Array

_SYNONYMS = {
    "TRACE": "trc finest finer verbose silly",
    "DEBUG": "dbg dbug fine config",
    "INFO": "inf information informational notice",
    "WARN": "wrn warning",
    "ERROR": "err eror severe",
    "FATAL": "ftl crit critical panic dpanic alert emerg emergency",
}
_SEVERITY_BY_WORD = {
    word.upper(): severity
    for severity, synonyms in _SYNONYMS.items()
    for word in (severity, *synonyms.split())
}
_WORDS = "|".join(sorted(_SEVERITY_BY_WORD, key=len, reverse=True))
# In ordinary case, a word such as `Error` is a level only if it is set apart from the sentence.
LEVEL_PATTERN = (
    rf"\b(?:{_WORDS})\b|(?i:[\[<(|] *(?:{_WORDS}) *[\]>)|]|\b(?:level|severity)=\"?(?:{_WORDS})\b"
    rf"|^(?:{_WORDS}):|\t(?:{_WORDS})\t)"
)
# A level counts only if at most this many words precede it, such as a date, a time and a thread.
_MAX_WORDS_BEFORE_LEVEL = 6

# The levels that syslog numbers from 0, and that pino and Bunyan number from 10 in tens.
_SYSLOG_LEVELS = ("FATAL", "FATAL", "FATAL", "ERROR", "WARN", "INFO", "INFO", "DEBUG")
_PINO_LEVELS = {10 * place: severity for place, severity in enumerate(SEVERITIES, 1)}
_NAME_BY_NUMBER = pl.Series([None, *np.repeat(SEVERITIES, NUMBERS_PER_SEVERITY).tolist(), None])


def severity_of_numbers(numbers: Int64Array) -> pl.Series:
    """Return the severity for each of OTLP's severity numbers, or null."""
    return _NAME_BY_NUMBER.gather(np.clip(numbers, 0, len(_NAME_BY_NUMBER) - 1))


def severity_of_texts(texts: pl.Series) -> pl.Series:
    """Return the severity for each name of a level, such as `warning` or `INFO2`, or null."""
    distinct = texts.drop_nulls().unique()
    words = distinct.str.to_uppercase().str.extract(rf"({_WORDS})[2-4]?\W*$")
    severities = words.replace_strict(_SEVERITY_BY_WORD, default=None, return_dtype=pl.String)
    return texts.replace_strict(distinct, severities, default=None, return_dtype=pl.String)


def severity_in_bodies(bodies: pl.Series) -> pl.Series:
    """Return the severity that a level near the start of each body states, or null."""
    starts = bodies.str.extract(rf"^(?:\s*\S+){{1,{_MAX_WORDS_BEFORE_LEVEL + 1}}}\s?", 0)
    return severity_of_texts(starts.str.extract(LEVEL_PATTERN, 0))


def parse_severity_number(cell: Any) -> int | None:
    """Return OTLP's number in a cell such as `13`, or Python's `<SeverityNumber.WARN: 13>`."""
    match = re.search(r"(?:^|: )([0-9]{1,2})(?:\.0)?>?$", str(cell).strip())
    return int(match[1]) if match else None


def name_numeric_level(cell: Any) -> str:
    """Return a level as text. If syslog, pino or Bunyan gives it as a number, return its name."""
    text = "" if cell is None else str(cell).strip()
    match = re.fullmatch(r"([0-9]{1,2})(?:\.0)?", text)
    if not match:
        return text
    number = int(match[1])
    return _SYSLOG_LEVELS[number] if number < len(_SYSLOG_LEVELS) else _PINO_LEVELS.get(number, "")
