"""Choose round values for the ticks of an axis."""

import math


def round_ticks(length: float, max_steps: int) -> list[float]:
    """Return ticks from 0 up to `length`, in steps of 1, 2 or 5 times a power of ten."""
    min_step = length / max_steps
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    return [i * step for i in range(int(length / step) + 1)]
