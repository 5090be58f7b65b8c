"""Find the separator and the header of delimited text, for every reader of such text."""

import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 100
MAX_CELL_CHARACTERS = 16 << 20

_SAMPLE_CHARACTERS = 2 << 20
_DETECTOR_CHARACTERS = 1 << 15

# Says how well a row matches the header that the caller expects: 0 for not at all.
HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Sample:
    """Holds the first rows of a table, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    # The number of each row's last line. A row with a quoted line break has several lines.
    line_ends: list[int]
    # The best score that any row has as a header, and the index of the first row with that score.
    score: int
    best_row: int

    def lines_before(self, row: int) -> int:
        """Return how many lines stand above a row."""
        return self.line_ends[row - 1] if row else 0


def first_lines(lines: Iterable[str]) -> list[str]:
    """Return as many of the first lines as are needed to find a table's separator and header."""
    head = []
    size = 0
    for line in islice(lines, HEADER_WITHIN_ROWS):
        head.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS:
            break
    return head


def sniff(
    lines: list[str], score: HeaderScore, separators: str = SEPARATORS, quote: str = '"'
) -> Sample:
    """Split the lines by the separator that gives the expected header.

    Where that leaves a choice, the separator must split the most rows, and CleverCSV breaks a tie.
    """
    samples = _parse_samples(lines, separators, quote, score)
    best = max(map(_rank, samples))
    tied = {sample.separator: sample for sample in samples if _rank(sample) == best}
    if len(tied) > 1:
        # Most files leave no tie, and the import takes a tenth of a second.
        import clevercsv

        dialect = clevercsv.Sniffer().sniff("".join(lines)[:_DETECTOR_CHARACTERS], list(tied))
        if dialect and dialect.delimiter in tied:
            return tied[dialect.delimiter]
    return next(iter(tied.values()))


def has_header(lines: list[str], score: HeaderScore) -> bool:
    """Return True if some separator gives the expected header.

    Unlike `sniff`, this never asks CleverCSV, so it is cheap on a file that is no table at all.
    """
    return any(sample.score for sample in _parse_samples(lines, SEPARATORS, '"', score))


def find_header(rows: Sequence[list[str]], score: HeaderScore) -> int:
    """Return the index of the row with the best score, or else of the first of the usual width."""
    widths = [filled_width(row) for row in rows]
    usual_width = median_low(filter(None, widths))
    return min(
        range(len(rows)), key=lambda index: (-score(rows[index]), widths[index] < usual_width)
    )


def filled_width(row: Sequence[str]) -> int:
    """Count a row's cells, less the empty ones at its end."""
    return max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)


def _parse_samples(
    lines: list[str], separators: str, quote: str, score: HeaderScore
) -> list[Sample]:
    """Split the lines by each separator that occurs in them, or else by the first."""
    text = "".join(lines)
    present = [separator for separator in separators if separator in text] or [separators[0]]
    return [_parse_sample(lines, separator, quote, score) for separator in present]


def _parse_sample(lines: list[str], separator: str, quote: str, score: HeaderScore) -> Sample:
    csv.field_size_limit(2 * MAX_CELL_CHARACTERS)
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote or None, skipinitialspace=separator != " "
    )
    rows = []
    line_ends = []
    for row in reader:
        rows.append(row)
        line_ends.append(reader.line_num)
    scores = [score(row) if row else 0 for row in rows]
    best_score = max(scores, default=0)
    best_row = scores.index(best_score) if rows else 0
    return Sample(separator, rows, line_ends, best_score, best_row)


def _rank(sample: Sample) -> tuple[int, int]:
    """Return a sort key that prefers the expected header, and then fewer rows of one cell."""
    unsplit_rows = sum(len(row) == 1 for row in sample.rows)
    return sample.score, -unsplit_rows
