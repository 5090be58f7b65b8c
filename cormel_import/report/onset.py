"""When something began: the time from which it hits a far greater share of the trees."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

# Two shares, before and after, must be this many times as likely as one, in natural logarithms.
EVIDENCE = 8
# And the share after must be this many times that before.
RISE = 2


def onset(times: NDArray[np.int64], hit: NDArray[np.bool_]) -> int | None:
    """The time of the first tree that is hit from then on. None if no change stands out."""
    if not hit.any():
        return None
    order = np.argsort(times, kind="stable")
    times, rows = times[order], np.flatnonzero(hit[order])
    # It may have ended too. Look only up to the end of the stretch with the greatest excess.
    excess = np.arange(len(rows)) - rows * len(rows) / len(times)
    rows = rows[: (excess - np.minimum.accumulate(excess)).argmax() + 1]
    before, hits, total = np.arange(len(rows)), len(rows), rows[-1] + 1
    gain = _fit(before, rows) + _fit(hits - before, total - rows) - _fit(hits, total)
    gain[(hits - before) * rows < RISE * before * (total - rows)] = 0
    return int(times[rows[gain.argmax()]]) if gain.max() >= EVIDENCE else None


def _fit(hits: NDArray[np.int64] | int, trees: NDArray[np.int64] | int) -> NDArray[np.float64]:
    share = hits / np.maximum(trees, 1)
    return np.asarray(xlogy(hits, share) + xlogy(trees - hits, 1 - share))
