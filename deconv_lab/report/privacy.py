"""How a report bins the readings, so that none of them can be read off it."""

import math

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.scene import Scene
from deconv_lab.results.wording import multiple_of, round_step

FEWEST = 5  # Readings in a bin.


class PrivateScene(Scene):
    """A scene in which a bin with few readings is merged with the next, and the outer bins reach to the axis' ends."""

    def edges(self, column: int, most: int) -> Array:
        edges = super().edges(column, most)
        observed, margin = self.part(column).observed, (edges[1] - edges[0]) / 8
        # A reading on an edge counts for neither side.
        before, after = (observed.cdf(edges + shift) * self.fit.n for shift in (-margin, margin))
        least, kept = FEWEST - 1e-6, [0]
        for index in range(1, len(edges)):
            if before[index] - after[kept[-1]] >= least and before[-1] - after[index] >= least:
                kept.append(index)
        return edges[[*kept, -1]]

    def observed(self, column: int) -> tuple[Array, Array]:
        """The readings' CDF at the edges of fine bins, between which it is to be taken as straight."""
        edges = self.edges(column, 160)
        return edges, self.part(column).observed.cdf(edges)

    def grid(self, column: int, most: int) -> Array:
        """About `most` round values at the most, from one end of a column's axis to the other."""
        axis = self.axis(column)
        step = round_step((axis.high - axis.low) / most)
        first, last = math.floor(axis.low / step + 1e-6), math.ceil(axis.high / step - 1e-6)
        return np.array([multiple_of(step, count) for count in range(first, last + 1)])

    def groups(self) -> "dict[str, PrivateScene]":
        return {str(label): PrivateScene(fit) for label, fit in self.fit.groups.items()}
