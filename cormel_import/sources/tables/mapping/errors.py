"""Define the error for an invalid mapping, and suggest the name that may have been meant."""

from collections.abc import Iterable
from difflib import get_close_matches

from cormel_import.formats.text.listing import join_first

_MAX_NAMES_LISTED = 12

# The keys and list indexes that lead to a part of the mapping, such as ("nodes", 0, "key").
Location = tuple[str | int, ...]


class MappingError(Exception):
    """A mapping is invalid at one location. `Document.locate_error` adds the file and line."""

    def __init__(self, location: Location, message: str) -> None:
        # Passing both arguments on lets the error be pickled, and so be raised in a worker.
        super().__init__(location, message)
        self.location = location
        self.message = message


def suggest_name(wrong_name: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `names`, or lists them if none is close."""
    by_lower_case = {name.casefold(): name for name in names}
    close_matches = get_close_matches(wrong_name.casefold(), by_lower_case, 1)
    if close_matches:
        return f"Did you mean {by_lower_case[close_matches[0]]}?"
    return f"The choices are: {join_first(by_lower_case.values(), _MAX_NAMES_LISTED) or 'none'}."
