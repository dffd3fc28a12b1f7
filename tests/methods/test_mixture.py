"""The engine for many columns, against a reference that takes one row at a time."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.measurement.normal_errors import Readings
from deconv_lab.methods.mixture.ascent import Point, maximise
from deconv_lab.methods.mixture.likelihood import Statistics
from deconv_lab.methods.mixture.observations import Observations, Tails
from deconv_lab.methods.mixture.posterior import posteriors
from deconv_lab.methods.mixture.prior import Prior
from deconv_lab.methods.mixture.stated_tails import as_mixture

D, PRIOR = 3, Prior(np.zeros(3), np.full(3, 5.0))
TRUTH = Mixture(np.array([0.6, 0.4]), np.array([[-1.5, 0, 1], [1.5, 1, 0]]), np.array([np.eye(D) + 0.4, np.eye(D)]))


def readings(kind, n):
    """(n, d) readings, their (n, d, d) covariances and weights, and the same as the engine takes them."""
    rng = np.random.default_rng(0)
    roots = rng.normal(0, 0.3, (1 if "shared" in kind else n, D, D + 1))
    noise = roots @ roots.mT * (np.eye(D) if "bars" in kind else 1)
    y = TRUTH.rvs(n, rng) + (np.linalg.cholesky(noise) @ rng.standard_normal((n, D, 1)))[..., 0]
    y[:, 1:][rng.random((n, D - 1)) < 0.2 * ("missing" in kind)] = np.nan
    weights = rng.uniform(0.5, 1.5, n)
    own = np.einsum("njj->jn", noise) if "bars" in kind else noise.transpose(1, 2, 0)
    rows = Observations.of(Readings(y.T, own, weights, weights**2), np.zeros(D), np.ones(D))
    return y, np.broadcast_to(noise, (n, D, D)), weights, rows


def reference(mixture, y, noise):
    """One row's log likelihood, and under each component its chance and the mean and covariance of its true value."""
    read, densities, means, covariances = ~np.isnan(y), [], [], []
    for mean, cov in zip(mixture.means, mixture.covariances):
        total = (cov + noise)[np.ix_(read, read)]
        gain = cov[:, read] @ np.linalg.inv(total)
        densities.append(stats.multivariate_normal.pdf(y[read], mean[read], total))
        means.append(mean + gain @ (y - mean)[read])
        covariances.append(cov - gain @ cov[read])
    joint = mixture.weights * densities
    return np.log(joint.sum()), joint / joint.sum(), np.array(means), np.array(covariances)


def expectations(mixture, y, noise):
    return map(np.array, zip(*map(partial(reference, mixture), y, noise)))


KINDS = ["bars", "bars, missing", "covariances, missing", "shared", "shared, missing", "shared bars"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_likelihood_and_the_posteriors_are_the_references(kind):
    y, noise, weights, rows = readings(kind, 40)
    logs, shares, means, covariances = expectations(TRUTH, y, noise)
    assert Statistics.of(TRUTH, rows).log_likelihood == pytest.approx(weights @ logs)
    mean = np.einsum("nk,nkj->nj", shares, means)
    squares = np.einsum("nk,nkj->nj", shares, np.einsum("nkjj->nkj", covariances) + means**2)
    (found,) = posteriors(TRUTH, rows, TRUTH, [0, 1, 2])
    np.testing.assert_allclose(found.moments(), [mean, np.sqrt(squares - mean**2)], atol=1e-8)
    offsets = means - mean[:, None]
    whole = np.einsum("nk,nkij->nij", shares, covariances + offsets[..., None] * offsets[..., None, :])
    np.testing.assert_allclose(found.covariances(), whole, atol=1e-8)


def assert_gradient(summation):
    point = Point.at(np.log(TRUTH.weights), TRUTH.means, np.linalg.cholesky(TRUTH.covariances), summation, PRIOR)
    step = np.random.default_rng(1).normal(0, 1e-6, len(point.gradient))
    rise = point.moved(step, summation).log_posterior - point.moved(-step, summation).log_posterior
    assert rise / 2 == pytest.approx(step @ point.gradient, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_is_that_of_the_log_posterior(kind):
    assert_gradient(partial(Statistics.of, rows=readings(kind, 40)[3]))


def test_a_noise_with_tails_is_a_mixture_of_two_noises():
    y, noise, weights, rows = readings("covariances, missing", 40)
    tails = Tails(np.array([0.7, 0.3]), np.dstack([np.full((D, D), 0.5), 2 + np.eye(D)]))
    (first, *_), (second, *_) = (expectations(TRUTH, y, noise * tails.multipliers[..., m]) for m in range(2))
    summation = partial(Statistics.of, rows=replace(rows, tails=tails))
    assert summation(TRUTH).log_likelihood == pytest.approx(weights @ np.log(tails.chances @ np.exp([first, second])))
    assert_gradient(summation)


def test_a_noise_may_have_another_mean_with_each_chance():
    y, noise, weights, rows = readings("bars, missing", 40)
    tails = Tails(np.array([0.7, 0.3]), np.ones((D, D, 2)), np.outer([1, 0, 2], [-0.3, 0.7]))
    sds = np.sqrt(np.einsum("njj->nj", noise))
    (first, *_), (second, *_) = (expectations(TRUTH, y - sds * shift, noise) for shift in tails.shifts.T)
    summation = partial(Statistics.of, rows=replace(rows, tails=tails))
    assert summation(TRUTH).log_likelihood == pytest.approx(weights @ np.log(tails.chances @ np.exp([first, second])))
    assert_gradient(summation)


def test_a_stated_law_keeps_its_moments_as_a_mixture():
    law = dl.Correlated(mixing=[[1, 0], [3, 2]], laws=[dl.Gamma(shape=2, scale=1), dl.Laplace(sd=1)])
    mixture = as_mixture(law)
    assert mixture.mean() == pytest.approx([0, 0], abs=0.005)
    assert mixture.cov() == pytest.approx(law.cov / np.outer(law.sd, law.sd), abs=0.005)
    assert stats.skew(mixture.rvs(100_000, 0)[:, 0]) == pytest.approx(2**0.5, abs=0.2)
    assert as_mixture(dl.Normal(sd=1)) is None


def test_the_mode_is_where_expectation_maximisation_stops():
    y, noise, weights, rows = readings("covariances, missing", 300)
    start = Mixture(np.full(2, 0.5), np.array([[-1.0, 0, 0], [1, 0, 0]]), np.array([np.eye(D)] * 2))
    mode = maximise(start, partial(Statistics.of, rows=rows.weighted(1e4)), PRIOR, 1e-6).mixture
    _, shares, means, covariances = expectations(mode, y, noise)
    shares = shares * weights[:, None]
    offsets, counts = means - mode.means, shares.sum(axis=0)
    spreads = np.einsum("nk,nkij->kij", shares / counts, covariances + offsets[..., None] * offsets[..., None, :])
    assert counts / counts.sum() == pytest.approx(mode.weights, abs=1e-4)
    assert np.einsum("nk,nkj->kj", shares / counts, offsets) == pytest.approx(0, abs=1e-4)
    assert spreads == pytest.approx(mode.covariances, abs=1e-4)
    assert mode.means == pytest.approx(TRUTH.means, abs=0.4)
