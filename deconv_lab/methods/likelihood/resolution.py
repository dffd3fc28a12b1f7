"""The narrowest feature that the noise lets the data reveal, and a fit kept from claiming narrower ones."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from deconv_lab._types import Array
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.likelihood.pilot import midpoints, sensitivity

_FREQUENCIES = np.geomspace(0.3, 300, 25)
_CENTRAL = 0.383  # The share of a normal law that lies in the central window of one sd.


def softeners(sample: BinnedData, layers: Sequence[int], edges: Sequence[Array], masses: Array) -> list[Array | None]:
    """For each column, the matrix that widens a spike in `masses` to the resolution of `layers`; None if it has none.

    Likelihood answers noise that is overstated, or does not simply add, with spikes as narrow as its cells.
    """
    table = masses.reshape([len(x) - 1 for x in edges])
    result: list[Array | None] = []
    for j, x in enumerate(edges):
        error = sensitivity(sample, layers, j, _FREQUENCIES)[2]
        least = np.min(np.sqrt(2 * error) / _FREQUENCIES)
        running, centres = np.r_[0, np.moveaxis(table, j, 0).reshape(len(x) - 1, -1).sum(axis=1).cumsum()], midpoints(x)
        densest = np.max(np.interp(centres + least / 2, x, running) - np.interp(centres - least / 2, x, running))
        if densest <= _CENTRAL:
            result.append(None)
            continue
        # Narrower near the ends of the range, where mass that could go only one way would move the mean.
        sds = np.minimum(
            least * np.sqrt(1 - (_CENTRAL / densest) ** 2), np.minimum(centres - x[0], x[-1] - centres) / 3
        )
        matrix = np.diff(ndtr((x[:, None] - centres) / sds), axis=0)
        result.append(matrix / matrix.sum(axis=0))
    return result
