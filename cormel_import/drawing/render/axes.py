"""Round ticks for an axis."""

import math


def ticks(extent: float, most: int) -> list[float]:
    """From 0, in steps of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(extent / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= extent / most)
    return [number * step for number in range(int(extent / step) + 1)]
