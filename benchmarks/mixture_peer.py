"""The best peer: extreme deconvolution by pygmmis, with the components chosen by BIC."""

from multiprocessing.pool import ThreadPool
from unittest import mock

import numpy as np
import pygmmis
from scipy import stats


def fit(readings, noise_sd, most, tol=1e-3):
    """The best mixture of up to `most` normal laws, for (n,) or (n, d) readings with independent errors.

    `tol` defaults to pygmmis's own.
    """
    data = readings.reshape(len(readings), -1)
    (n, d), scored = data.shape, []
    cov = np.diag(np.broadcast_to(noise_sd, d) ** 2)
    for k in range(1, most + 1):
        mixture = pygmmis.GMM(K=k, D=d)
        np.random.seed(k)  # noqa: NPY002 (its k-means start draws from the global state)
        # One thread in place of a pool of processes for each fit: the same sums, sooner.
        with mock.patch("multiprocessing.Pool", lambda: ThreadPool(1)):
            log_likelihood, _ = pygmmis.fit(mixture, data, covar=cov, init_method="kmeans", tol=tol)
        scored.append((-2 * log_likelihood + (k * (d + 1) * (d + 2) / 2 - 1) * np.log(n), mixture))
    return min(scored, key=lambda pair: np.nan_to_num(pair[0], nan=np.inf))[1]


def cdf(mixture):
    """The CDF of a one-column mixture."""
    return lambda x: stats.norm.cdf(x[:, None], mixture.mean[:, 0], np.sqrt(mixture.covar[:, 0, 0])) @ mixture.amp


def cdf_grid(mixture, axes):
    """The CDF of a two-column mixture on a grid: the first column's conditional CDF, integrated over the second."""
    table = 0
    levels = (np.arange(2000) + 0.5) / 2000
    for share, mean, cov in zip(mixture.amp, mixture.mean, mixture.covar):
        second = stats.norm.ppf(levels, mean[1], np.sqrt(cov[1, 1]))
        slope = cov[0, 1] / cov[1, 1]
        first = stats.norm.cdf(
            axes[0][:, None], mean[0] + slope * (second - mean[1]), np.sqrt(cov[0, 0] - slope * cov[0, 1])
        )
        table = table + share * first @ (second[:, None] <= axes[1]) / len(levels)
    return table
