"""Weighted points sorted into a few groups of like ones."""

import heapq
import itertools

from deconv_lab._types import Array


def split(
    groups: list[Array], features: Array, weights: Array, most: int, alike: float = 0, power: float = 1
) -> list[Array]:
    """Halve the most scattered group across its widest feature, until there are `most` or all are `alike`.

    A group's scatter is the variance of its features, times its share of the weight to the `power`.
    """
    order, shares = itertools.count(), weights / weights.sum()

    def entry(members: Array) -> tuple[float, int, Array, Array]:
        own = shares[members]
        offsets = features[:, members] - (features[:, members] @ own / own.sum())[:, None]
        scatter = offsets**2 @ own * own.sum() ** (power - 1)
        lower = offsets[scatter.argmax()] < 1e-6
        return -float(scatter.sum()) * (not lower.all()), next(order), members, lower

    heap = sorted(entry(members) for members in groups)
    while len(heap) < most and heap[0][0] < -(alike**2):
        _, _, members, lower = heapq.heappop(heap)
        heapq.heappush(heap, entry(members[lower]))
        heapq.heappush(heap, entry(members[~lower]))
    return sorted((members for _, _, members, _ in heap), key=lambda members: tuple(features[:, members[0]]))
