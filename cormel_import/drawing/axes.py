"""Round steps for an axis."""

import math


def round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def ticks(extent: float, most: int) -> list[float]:
    """From 0."""
    step = round_step(extent / most)
    return [number * step for number in range(int(extent / step) + 1)]
