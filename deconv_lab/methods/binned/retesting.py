"""The refusal of replicates that were taken because of how the first reading came out."""

from functools import partial

import numpy as np

from deconv_lab.data.rows import Block, Sums
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.replicates import Quantity

_ERRORS = 4.0  # Standard errors that are put down to chance,
_UNEVEN = 0.1  # and the multiple of the error's sd that occasions of unequal precision may explain.


def refuse_retesting(prepared: Prepared, j: int, centre: float) -> None:
    """For a quantity whose rows differ by their number of readings. `centre` is its median on the working scale.

    If that number follows the true value, a row's readings are exchangeable. If it follows the first reading, the later
    ones regress to the mean, and a row's mean is no longer its true value plus independent noise.
    """
    quantity = prepared.learned[j]
    weight, moves, variance = prepared.rows.sum(partial(_regression, quantity, j, centre))
    if np.abs(moves).max() > _ERRORS * np.sqrt(variance) + _UNEVEN * quantity.sd * weight:
        raise ValueError(
            f"Whether a row of {prepared.plan.names[j]!r} was read again seems to depend on its first reading. This "
            'method takes a row\'s mean for its true value plus independent noise: use method="likelihood" instead.'
        )


def _regression(quantity: Quantity, j: int, centre: float, block: Block) -> Sums:
    """The weight of repeated rows, their means' moves from the first reading (up; outwards), and the variance."""
    occasions = len(quantity.labels)
    readings = np.array(block.values[j * occasions : (j + 1) * occasions])
    z = readings if quantity.transform is None else quantity.transform.forward(readings)
    quantity.adjust(z)
    present = ~np.isnan(z)
    counts = present.sum(axis=0)
    means = np.nansum(z, axis=0) / counts
    moves = means - z[present.argmax(axis=0), np.arange(len(block))]
    directed = np.array([moves, moves * np.sign(means - centre)])
    variance = moves**2 @ block.squares
    return Sums(((counts > 1) @ block.masses, directed @ block.masses, variance))
