"""Rows with different noise, sorted into a few layers, each with the mixture of its rows' laws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Tally, hashed
from deconv_lab.measurement.laws.algebra import mixed
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.numerics.partition import split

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
    layers = split([np.arange(len(weights))], features, weights, _LAYERS[dimension - 1])
    lookup = np.empty(len(weights), dtype=np.intp)
    for number, members in enumerate(layers):
        lookup[members] = number
    parts: list[list[Array]] = [[] for _ in layers]
    for members in split(layers, features, weights, _LAWS[dimension - 1]):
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
