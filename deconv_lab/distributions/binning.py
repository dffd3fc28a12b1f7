"""Many values, such as those of a function at random points, as masses on knots that follow them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import LinearBSplines

_KNOTS = 120
_SCORES = np.linspace(-4.5, 4.5, 361)
_TIED = 0.002  # A value that this share of all have exactly is a point mass.


def tents_for(values: Array) -> tuple[Array, csr_array]:
    """Knots, and the (values, knots) matrix that shares each finite value between its neighbours."""
    rows = np.flatnonzero(np.isfinite(values))
    x = values[rows]
    distinct, counts = np.unique(x, return_counts=True)
    atoms, spread = distinct[counts > _TIED * len(x)], distinct[counts <= _TIED * len(x)]
    knots = distinct[[0, -1]]
    if len(spread) > 1:  # Half the knots follow the ranks, and half the range of the bulk.
        places = spread[np.round(ndtr(_SCORES) * (len(spread) - 1)).astype(np.intp)]
        low, high = np.interp([-2.7, 2.7], _SCORES, places)
        ranks = _SCORES + 5.4 * np.clip((places - low) / max(high - low, 1e-300), 0, 1)
        knots = np.r_[knots, np.interp(np.linspace(ranks[0], ranks[-1], _KNOTS)[1:-1], ranks, places)]
    knots = np.sort(np.r_[np.union1d(knots, atoms), atoms, atoms])
    index, along = LinearBSplines(knots).locate(x)
    tied = np.isin(x, atoms)
    index, along = np.where(tied, np.searchsorted(knots, x) + 1, index), np.where(tied, 0, along)
    entries = np.r_[1 - along, along], (np.r_[rows, rows], np.r_[index, index + 1])
    return knots, csr_array(entries, shape=(len(values), len(knots)))
