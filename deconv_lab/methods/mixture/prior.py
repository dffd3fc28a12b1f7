"""The prior of a mixture's parameters, in standard units. It weighs about as much as two rows in each component."""

from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture

SHARE_ROWS = 1.0  # The weights are Dirichlet, with this many rows added to each component.
MEAN_PRECISION = 0.01  # As a share of the precision of the readings.
FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Prior:
    """A covariance V has the log density c/2 (log|V| − tr(V Σ⁻¹)) − ε/2 tr(V⁻¹), with c = `rows`, ε = FLOOR.

    The first part is Wishart, and keeps V from the singular matrices that noisy rows often favour. The second bounds
    the posterior where rows are exact and tied. Σ is diagonal, with the variances of the readings.
    """

    centre: Array
    variances: Array
    rows: float = 2.0

    def log_density(self, mixture: Mixture) -> tuple[float, Array, Array]:
        """Up to a constant; and its gradients in the means and in the covariances."""
        covariances, precision = mixture.covariances, 1 / self.variances
        inverses, offsets = np.linalg.inv(covariances), mixture.means - self.centre
        wishart = np.linalg.slogdet(covariances)[1].sum() - np.einsum("kjj,j->", covariances, precision)
        floor, means = FLOOR * np.einsum("kjj->", inverses), MEAN_PRECISION * np.sum(offsets**2 * precision)
        value = SHARE_ROWS * np.log(mixture.weights).sum() + (self.rows * wishart - floor - means) / 2
        slope = (self.rows * (inverses - np.diag(precision)) + FLOOR * inverses @ inverses) / 2
        return value, -MEAN_PRECISION * offsets * precision, slope
