import math

import numpy as np
import pytest

from deconv_lab.theory import cdf_rate, density_rate

INF = math.inf


@pytest.mark.parametrize("d", [1, 2, 3, 7])
@pytest.mark.parametrize("gamma", [0.5, 1, 1.7])
def test_table_2(d, gamma):
    beta = gamma + 1
    assert cdf_rate(0, beta * d).exponent == pytest.approx(1 / (2 * beta * d + 1))  # Univariate, with d folds.
    assert cdf_rate(0, [beta] * d).exponent == pytest.approx(1 / (2 * d * beta - (d - 2)))
    # "Single component" is all d folds on one coordinate, and no noise on the others.
    assert cdf_rate(0, [d * beta] + [0] * (d - 1)).exponent == pytest.approx(1 / (2 * d * beta + 1))
    betas = [(gamma / (j + 1) + 1) * (j + 1) for j in range(d)]
    assert cdf_rate(0, betas).exponent == pytest.approx(1 / (2 * sum(betas) - (d - 2)))


@pytest.mark.parametrize("d", [1, 2, 5])
def test_remark_2_is_the_rate_of_density_estimation_without_noise(d):
    assert cdf_rate(0, [1] * d).exponent == pytest.approx(1 / (2 + d))
    assert cdf_rate(0, [1] * d).exponent == pytest.approx(density_rate([1] * d, 2, 2).exponent)


def test_every_part_of_a_mixed_case():
    rate = cdf_rate([1, 2, 0, 3], [2.5, 2, 0.5, 0.2])
    assert rate.exponent == pytest.approx(0.2)
    assert rate.harmonic_mean == pytest.approx(4 / 1.5)
    assert (rate.active, rate.bottleneck, rate.log_power) == ((0, 1), 0, 0.5)
    assert rate.bandwidth_exponents == pytest.approx([0.1, 0.2 / 3, 0.2, 0.05])
    assert rate.density_exponent == 0
    assert (rate.wasserstein_exponent, rate.slowest_marginal_exponent) == pytest.approx((0.2, 0.25))
    assert rate.error(100) == pytest.approx(100**-0.2 * math.log(100) ** 0.5)
    assert "n^(−0.2) · (ln n)^0.5" in str(rate)


def test_the_filter_and_the_limits():
    rate = cdf_rate(1, [0.3, 0])
    assert (rate.exponent, rate.active, rate.bottleneck, rate.harmonic_mean) == (0.5, (), None, INF)
    assert cdf_rate(2, INF).exponent == 0
    assert cdf_rate(INF, 2).exponent == 0.5
    assert cdf_rate(2, 2).density_exponent == pytest.approx(2 / 9)


def test_the_best_bandwidths_balance_bias_and_variance():
    rng = np.random.default_rng(0)
    for _ in range(50):
        rate = cdf_rate(rng.uniform(0, 4, 3), rng.uniform(0, 4, 3))
        assert rate.bandwidth_exponents * (rate.alpha + 1) == pytest.approx([rate.exponent] * 3)
        assert 0.5 - rate.bandwidth_exponents @ np.maximum(rate.beta - 0.5, 0) == pytest.approx(rate.exponent)
        assert rate.density_exponent < rate.exponent <= rate.slowest_marginal_exponent


@pytest.mark.parametrize(
    ("arguments", "zone", "part", "exponent", "log_power"),
    [
        ((1, INF, 2), "tail", None, 1 / 4, 1 / 4 + 1 / 2),
        ((1, INF, 3), "dense", None, 1 / 3, 1 / 3 + 1 / 3),
        ((1, INF, 4), "dense", None, 1 / 3, 1 / 3),
        ((1, INF, INF), "dense", None, 1 / 3, 1 / 3),
        ((1, 2, 6), "dense", None, 1 / 3, 1 / 3 + 1 / 6),
        ((1, 2, 10), "sparse", "s ≥ 1", 0.3, 0.3),
        ((1, 2, INF), "sparse", "s ≥ 1", 1 / 4, 1 / 4),
        ((0.25, 2, 10), "sparse", "s < 1", 0.05, 0.05),
        (([2, 2], [1, 2], 3), "dense", None, 1 / 3, 2 / 3),  # Corollary 1
        (([2, 2], INF, 2), "tail", None, 1 / 4, 1 / 4 + 1),
        ((1, INF, 2, 1), "tail", None, 1 / 4, 1 / 4),  # θ = 1 gives Theorem 2's exponent, so ν*(θ) is a minimum.
        ((1, INF, 2, 0.8), "tail", None, 0.3, 0.3),
        ((1, INF, 2, 2 / 3), "dense", None, 1 / 3, 1 / 3 + 1 / 2),
        ((1, INF, 2, 0.1), "dense", None, 1 / 3, 1 / 3),
        (([2, 2], INF, 1, 0.5), "tail", None, 1 / 4, 1 / 2),  # Remark 3
    ],
)
def test_zones(arguments, zone, part, exponent, log_power):
    rate = density_rate(*arguments)
    assert (rate.zone, rate.part, rate.consistent) == (zone, part, True)
    assert (rate.exponent, rate.log_power) == pytest.approx((exponent, log_power))


@pytest.mark.parametrize("arguments", [(2, 2, 1), (2, 2, 1, 1), (0.5, 2, INF), (0.25, 2, INF), ([0.3] * 3, 10, INF)])
def test_where_no_estimator_is_consistent(arguments):
    rate = density_rate(*arguments)
    assert (rate.consistent, rate.exponent, rate.log_power) == (False, 0, 0)
    assert "no consistent estimator" in str(rate)


def test_the_exponent_is_continuous_across_zones_and_largest_in_the_dense_one():
    rng = np.random.default_rng(1)
    for _ in range(100):
        beta, r = rng.uniform(0.2, 3, 2), rng.uniform(1, 5, 2)
        rate = density_rate(beta, r, 1.01)
        dense = 1 / (2 + 1 / rate.smoothness)
        for p in rate.tail_boundary * (1 - 1e-9), rate.sparse_boundary * (1 + 1e-9):
            assert density_rate(beta, r, p).zone != "dense"
            assert density_rate(beta, r, p).exponent == pytest.approx(dense)
        assert density_rate(beta, r, rng.uniform(1, 20), rng.uniform(0.1, 1)).exponent <= dense
        assert density_rate(beta, r, 1.01, rate.critical_theta).zone == "dense"
        assert density_rate(beta, r, 1.01, rate.critical_theta * 1.001).zone == "tail"


@pytest.mark.parametrize(
    ("function", "arguments", "word"),
    [
        (cdf_rate, (-1, 2), "alpha"),
        (cdf_rate, (1, math.nan), "beta"),
        (cdf_rate, ([1, 2], [1, 2, 3]), "lengths"),
        (cdf_rate, ([], 1), "alpha"),
        (cdf_rate, ("smooth", 1), "alpha"),
        (cdf_rate, (INF, INF), "both infinite"),
        (density_rate, (0, 2, 2), "beta"),
        (density_rate, (1, 0.5, 2), "r must"),
        (density_rate, (1, 2, 0.5), "p must"),
        (density_rate, (1, 2, 2, 0), "theta"),
    ],
)
def test_bad_arguments_are_named(function, arguments, word):
    with pytest.raises((ValueError, TypeError), match=word):
        function(*arguments)
