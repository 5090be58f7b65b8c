"""Lay out the calls of all shapes end to end, as arrays that the generator can index.

Each such call is a *template*. Every generated T is an instance of one template.
"""

from functools import cache

import numpy as np

from cormel_import.formats.avro.writer import encode_long
from cormel_import.sources.cormel.synthetic.system import (
    SERVICES,
    Link,
    Shape,
    all_shapes,
    child_counts,
    with_link_down,
)

# An Avro array is a count and so many items, and then a count of 0.
_END_OF_ARRAY = b"\0"


class CallTemplates:
    """Holds the shapes of an incident, in which calls over `failing_link` fail."""

    def __init__(self, failing_link: Link | None) -> None:
        # These three have an item for each shape.
        self.shapes = [with_link_down(shape, failing_link) for shape in all_shapes()]
        self.shape_sizes = np.array([len(shape) for shape in self.shapes])
        self.shape_starts = self.shape_sizes.cumsum() - self.shape_sizes
        # The rest have an item for each template.
        self.calls = [call for shape in self.shapes for call in shape]
        self.hop_counts = np.array([call.hops for call in self.calls])
        self.is_failed = np.array([call.failed for call in self.calls])
        self.is_degenerate = np.array([not call.service for call in self.calls])
        self.services = np.array(
            [SERVICES.index(call.service) if call.service else 0 for call in self.calls]
        )
        self.subtree_sizes = np.concatenate([_subtree_sizes(shape) for shape in self.shapes])
        self.trailers = [trailer for shape in self.shapes for trailer in _trailers(shape)]


@cache
def call_templates(failing_link: Link | None) -> CallTemplates:
    """Return the templates, which are built only once in each process."""
    return CallTemplates(failing_link)


def _subtree_sizes(shape: Shape) -> list[int]:
    """Count the calls in each call's subtree, including itself."""
    sizes = {call.path: 1 for call in shape}
    for call in reversed(shape[1:]):
        sizes[call.parent_path] += sizes[call.path]
    return list(sizes.values())


def _trailers(shape: Shape) -> list[bytes]:
    """Return the Avro bytes between each call's last hop and the next call.

    They end the call's array of hops, start its array of children, and end the arrays of any
    ancestors that have no further children.
    """
    children = child_counts(shape)
    depths = [call.path.count("-") for call in shape]
    trailers = []
    for call, depth, next_depth in zip(shape, depths, [*depths[1:], 0], strict=True):
        end_of_hops = _END_OF_ARRAY if call.hops else b""
        ends_of_ancestors = _END_OF_ARRAY * max(depth - next_depth, 0)
        trailers.append(end_of_hops + encode_long(children[call.path]) + ends_of_ancestors)
    return trailers
