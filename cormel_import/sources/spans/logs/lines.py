"""Decode OTLP's log records into a frame of lines, each with its severity, body and template."""

from collections.abc import Callable

import numpy as np
import polars as pl

from cormel_import.formats.column_names import typed_column
from cormel_import.formats.otlp.attributes import AttributeName, Attributes
from cormel_import.formats.otlp.wire import Messages
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.logs.attributes import (
    EXCEPTION_MESSAGE_ATTRIBUTE,
    EXCEPTION_NAMES,
    EXCEPTION_TYPE_ATTRIBUTE,
    exception_columns,
)
from cormel_import.sources.spans.logs.bodies import read_bodies, unwrap_bodies
from cormel_import.sources.spans.logs.severities import (
    severity_in_bodies,
    severity_of_numbers,
    severity_of_texts,
)
from cormel_import.sources.spans.logs.templates import (
    TEMPLATE_NAMES,
    masked_templates,
    shapes_of,
    stated_templates,
)
from cormel_import.sources.spans.model import TIME

# What the report and the pictures know of a line. `spanId` is null if the line names no span.
LOG_LINE = pl.Schema(
    {
        "traceId": pl.String(),
        "spanId": pl.String(),
        "time": TIME,
        "service": pl.String(),
        "severity": pl.String(),
        "body": pl.String(),
        "template": pl.String(),
        EXCEPTION_TYPE_ATTRIBUTE: pl.String(),
        EXCEPTION_MESSAGE_ATTRIBUTE: pl.String(),
    }
)


def decode_contents(records: Messages, attributes: Attributes) -> pl.DataFrame:
    """Return each line's `severity`, `body`, `rawBody`, `template` and exception."""
    bodies = unwrap_bodies(read_bodies(records.data, records.fields["body"]))
    telling = _telling_attributes(attributes, len(bodies))
    severities = (
        severity_of_numbers(records.fields["severityNumber"])
        .fill_null(severity_of_texts(records.text("severityText")))
        .fill_null(severity_of_texts(bodies["level"]))
    )
    lines = telling.with_columns(
        *exception_columns(telling),
        bodies["body"],
        bodies["rawBody"],
        severity=severities,
        template=stated_templates(telling, records.text("eventName"), bodies["body"]),
    )
    return _complete_from_bodies(lines.drop(telling.columns))


def _telling_attributes(attributes: Attributes, count: int) -> pl.DataFrame:
    """Return a frame of `count` rows, with the attributes that give a template or an exception."""

    def is_telling(name: AttributeName) -> bool:
        return name.occurrence == 1 and simplify_name(name.text) in TEMPLATE_NAMES | EXCEPTION_NAMES

    columns = attributes.only(is_telling).columns(
        count, lambda name, dtype: typed_column(name.text, str(dtype))
    )
    return pl.DataFrame([pl.Series(":row", np.arange(count)), *columns])


def _complete_from_bodies(lines: pl.DataFrame) -> pl.DataFrame:
    """Fill in the severities and templates that only a line's text can give."""
    is_incomplete = pl.col("severity").is_null() | pl.col("template").is_null()
    shapes = shapes_of(lines.select(pl.when(is_incomplete).then("body")).to_series())

    def derive(column: str, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
        distinct = shapes.filter(lines[column].is_null()).unique()
        if distinct.is_empty():
            return lines[column]
        derived = shapes.replace_strict(distinct, function(distinct), default=None)
        return lines[column].fill_null(derived)

    return lines.with_columns(
        derive("severity", severity_in_bodies), derive("template", masked_templates)
    )
