"""Name the two sides that the page compares."""

from typing import NamedTuple


class Sides(NamedTuple):
    """Holds the adjectives for the traces that are labelled FAILED, and for the rest."""

    failed: str
    healthy: str


FAILURE_SIDES = Sides("failed", "healthy")
# A change may make traces slower, or skip a step, without making them fail.
CHANGE_SIDES = Sides("affected", "other")
# One change is illustrated with traces from before it began.
ONSET_SIDES = Sides("affected", "earlier")
