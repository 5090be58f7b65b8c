"""Collect the files whose spans and logs are not used: damaged ones, and those of another kind."""

from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.sources.spans.assembly.shuffle import (
    FileFailure,
    ShuffleOutput,
    truncation_error,
)
from cormel_import.sources.spans.readers.detection import SpanFile, SpanInputs


class FailedFiles:
    """Collects the first failure of each file, and stops the run if damage may not be skipped."""

    def __init__(self, inputs: SpanInputs, skip_damaged: bool) -> None:
        self._inputs = inputs
        self._skip_damaged = skip_damaged
        self.by_number: dict[int, FileFailure] = {}

    def add_from(self, outputs: list[ShuffleOutput]) -> None:
        """Record the failures that a step of the shuffle has found."""
        for output in outputs:
            for number, failure in output.failures.items():
                self.by_number.setdefault(number, failure)

    def add_logs_without_trace_ids(self, outputs: list[ShuffleOutput]) -> None:
        """Record each log in which no line has a member for a trace id as a file of another kind.

        Its damage does not count, unless its start or the user said that it is to be read.
        """
        logs = {number for output in outputs for number in output.files_with_log_rows}
        for number in sorted(logs - _files_with_forms(outputs)):
            if not self._inputs.files[number].must_have_spans or number not in self.by_number:
                self.by_number[number] = FileFailure("has no trace ids", is_damage=False)

    def damaged(self) -> dict[Path, str]:
        """Return the cause for each damaged file."""
        return self._inputs.damaged | {
            self._inputs.files[number].path: failure.cause
            for number, failure in sorted(self.by_number.items())
            if failure.is_damage
        }

    def without_spans(self) -> list[Path]:
        """Return the files that are intact, but hold something other than spans."""
        return [
            self._inputs.files[number].path
            for number, failure in self.by_number.items()
            if not failure.is_damage
        ]

    def raise_unless_skipping(self) -> None:
        """Raise for the first damaged file, unless damaged files are skipped."""
        damaged = self.damaged()
        if damaged and not self._skip_damaged:
            path, cause = next(iter(damaged.items()))
            raise BadFileError(path, cause)


def keep_truncated_files(
    outputs: list[ShuffleOutput], files: list[SpanFile], skip_damaged: bool, failed: FailedFiles
) -> dict[Path, str]:
    """Return the cause for each truncated file that has spans. One without any has failed."""
    with_spans = _files_with_forms(outputs)
    kept = {}
    for output in outputs:
        for number, cause in output.truncated.items():
            if number not in with_spans:
                failed.by_number.setdefault(number, FileFailure(cause))
            elif number not in failed.by_number:
                if not skip_damaged:
                    raise truncation_error(files[number].path, cause)
                kept[files[number].path] = f"{cause}. The messages before it are kept"
    return kept


def _files_with_forms(outputs: list[ShuffleOutput]) -> set[int]:
    """Return the numbers of the files in which spans, or logs that can name traces, were found."""
    return {number for output in outputs for number, forms in output.forms.items() if forms}
