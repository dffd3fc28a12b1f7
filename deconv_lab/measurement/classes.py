"""Rows with different noise, sorted into a few layers, each with the mixture of its rows' laws."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Tally, hashed
from deconv_lab.measurement.laws.algebra import mixed
from deconv_lab.measurement.laws.base import Noise

_LAYERS = (32, 16, 8, 4)  # By dimension: the most layers, and the most laws in all their mixtures.
_LAWS = (96, 96, 48, 24)


@dataclass(frozen=True, eq=False)
class Describer:
    """How a row's side "noise", a vector of parameters that may be averaged, fixes its law."""

    features: Callable[[Array], Array]  # Coordinates in which a step of 1 hardly changes the law.
    law: Callable[[Array], Noise]

    def keys(self, block: Block) -> Array:
        return hashed(np.round(self.features(block.sides["noise"])))

    def tally(self, block: Block) -> Tally:
        return Tally.of(self.keys(block), [block.masses, *(block.sides["noise"] * block.masses)])


def layered(rows: Rows, describer: Describer, dimension: int) -> tuple[Callable[[Block], Block], list[Noise]]:
    """A step that gives each of the rows its side "layers", and the layers' laws."""
    cells = rows.sum(describer.tally)
    weights, parameters = cells.sums[0], cells.sums[1:] / cells.sums[0]
    features = describer.features(parameters)
    layers = _split([np.arange(len(weights))], features, weights, _LAYERS[dimension - 1])
    lookup = np.empty(len(weights), dtype=np.intp)
    for number, members in enumerate(layers):
        lookup[members] = number
    parts: list[list[Array]] = [[] for _ in layers]
    for members in _split(layers, features, weights, _LAWS[dimension - 1]):
        parts[lookup[members[0]]].append(members)
    laws = [
        mixed(
            [describer.law(np.average(parameters[:, part], axis=1, weights=weights[part])) for part in each],
            np.array([weights[part].sum() for part in each]),
        )
        for each in parts
    ]
    return partial(_assign, describer, cells.keys, lookup), laws


def _assign(describer: Describer, keys: Array, lookup: Array, block: Block) -> Block:
    return block.with_sides(layers=lookup[np.searchsorted(keys[:-1], describer.keys(block))])


def _split(groups: list[Array], features: Array, weights: Array, most: int) -> list[Array]:
    """Halve the most scattered group across its widest feature, until there are `most` or none is scattered."""
    order = itertools.count()

    def entry(members: Array) -> tuple[float, int, Array, Array]:
        offsets = features[:, members] - np.average(features[:, members], axis=1, weights=weights[members])[:, None]
        scatter = offsets**2 @ weights[members]
        lower = offsets[scatter.argmax()] < 1e-6
        return -float(scatter.sum()) * (not lower.all()), next(order), members, lower

    heap = sorted(entry(members) for members in groups)
    while len(heap) < most and heap[0][0] < 0:
        _, _, members, lower = heapq.heappop(heap)
        heapq.heappush(heap, entry(members[lower]))
        heapq.heappush(heap, entry(members[~lower]))
    return sorted((members for _, _, members, _ in heap), key=lambda members: tuple(features[:, members[0]]))
