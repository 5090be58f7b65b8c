"""When something began: the time from which it hits a far greater share of the trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

# Two shares, before and after, must be this many times as likely as one, for each place that the
# change could have. And the share after must be this many times that before.
EVIDENCE, RISE = 30, 2


class Onset(NamedTuple):
    """The time of the first tree that is hit from then on, and the shares that are hit."""

    time: int
    before: float
    after: float


def onset(
    times: NDArray[np.int64], hit: NDArray[np.bool_], failed: NDArray[np.bool_]
) -> Onset | None:
    """None if no change stands out.

    An input may hold several episodes, and one may have ended. So the onset is sought before most
    of the failed trees that are hit, and what comes after them has no say.
    """
    order = np.argsort(times, kind="stable")
    times, rows = times[order], np.flatnonzero(hit[order])
    if not len(ours := np.flatnonzero(failed[order][rows])):
        return None
    middle, last = ours[len(ours) // 2], ours[len(ours) * 9 // 10]
    hits, total, rows = last + 1, rows[last] + 1, rows[: middle + 1]
    earlier = np.arange(len(rows))
    before, after = earlier / np.maximum(rows, 1), (hits - earlier) / (total - rows)
    gain = _fit(earlier, rows) + _fit(hits - earlier, total - rows) - _fit(hits, total)
    gain[after < RISE * before] = 0
    if gain[best := gain.argmax()] < np.log(EVIDENCE * total):
        return None
    return Onset(int(times[rows[best]]), float(before[best]), float(after[best]))


def _fit(hits: NDArray[np.int64] | int, trees: NDArray[np.int64] | int) -> NDArray[np.float64]:
    share = hits / np.maximum(trees, 1)
    return np.asarray(xlogy(hits, share) + xlogy(trees - hits, 1 - share))
