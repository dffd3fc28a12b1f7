"""The pointwise rule against Goldenshluger and Lepski's formulas, evaluated row by row."""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from deconv_lab.measurement.laws.algebra import Correlated, side_by_side
from deconv_lab.measurement.laws.formulas import Gamma, NoNoise
from deconv_lab.methods.base import Settings
from deconv_lab.methods.binned.kernels import resolve
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.pointwise import rule as local_rule
from deconv_lab.methods.pointwise.axis import LocalAxis, local_mean, pick_knots
from deconv_lab.methods.pointwise.estimate import PointwiseEstimate
from deconv_lab.methods.pointwise.family import DeconvolutionFamily, Family
from deconv_lab.methods.pointwise.kernels import BandLimitedKernel, CompactKernel, Ladder
from deconv_lab.numerics.grid import Axis, deposit

FINE = np.linspace(-1, 1, 2001)


def kernel(u, ell):
    """(3.3), over a biweight on [−1/2ℓ, 1/2ℓ]."""

    def w(y):
        return 15 / 8 * ell * np.maximum(1 - (2 * ell * y) ** 2, 0) ** 2

    return sum(math.comb(ell, i) * (-1) ** (i + 1) / i * w(u / i) for i in range(1, ell + 1))


@cache
def q_table(ratio, ell):
    """Q_{h,η} of (2.3), on FINE."""
    u = np.linspace(-0.5, 0.5, 201)
    return np.trapezoid(kernel(FINE[:, None] - ratio * u, ell) * kernel(u, ell), u)


def direct(rows, x, ladders, ell, share):
    """f̂_h(x) and R̂_h(x) of (2.1) and (2.10), for every h."""
    (n, d), gaps = rows.shape, (rows - x).T
    kappa = share * max(np.abs(kernel(FINE, ell)).max() ** d, 1) ** 2 * ((4 * d + 2) * 2 + 4 * (d + 1))
    envelopes = [np.max([np.abs(q_table(h / max(ladder), ell)) for h in ladder], axis=0) for ladder in ladders]

    def terms(tables, h):
        return math.prod(np.interp(gap / width, FINE, table) / width for gap, table, width in zip(gaps, tables, h))

    def majorant(tables, h):
        unit = kappa * math.log(n) / (n * math.prod(h))
        return 4 * math.sqrt(np.abs(terms(tables, h)).mean() * unit) + 4 * unit

    def auxiliary(h, eta):
        return terms([q_table(min(a, b) / max(a, b), ell) for a, b in zip(h, eta)], np.maximum(h, eta)).mean()

    grid, own = list(itertools.product(*ladders)), [kernel(FINE, ell)] * d
    f = {h: terms(own, h).mean() for h in grid}
    mk, mq = ({h: majorant(tables, h) for h in grid} for tables in (own, envelopes))
    scores = [
        max(0, *(abs(auxiliary(h, eta) - f[eta]) - mq[tuple(np.maximum(h, eta))] - mk[eta] for eta in grid))
        + max(mq[eta] for eta in grid if np.all(np.array(eta) >= h))
        + mk[h]
        for h in grid
    ]
    return np.array(list(f.values())), np.array(scores)


def binned(rows, axes, noises=None, classes=None, weights=None):
    (n, d), noises = rows.shape, noises or [side_by_side([NoNoise()] * rows.shape[1])]
    weights = np.full(n, 1 / n) if weights is None else weights
    masses, squares = np.zeros((2, len(noises), *(axis.size for axis in axes)))
    for table, values in (masses, weights), (squares, weights**2):
        deposit(table, axes, list(rows.T), values, np.zeros(n, int) if classes is None else classes)
    open_ends = ((-np.inf, np.inf),) * d
    return BinnedData(tuple(axes), masses, squares, tuple(noises), 1 / squares.sum(), open_ends, (0.0,) * d)


@pytest.mark.parametrize(
    ("d", "ell", "nodes"), [(1, 1, 257), (1, 2, 513), (1, 3, 1025), (1, 5, 2049), (2, 1, 129), (2, 3, 257), (3, 1, 49)]
)
def test_the_exact_rule_matches_its_formulas(d, ell, nodes):
    rng, lattice = np.random.default_rng(d + ell), Axis(-1, 1, nodes)
    rows = rng.normal(0, 1, (60, d)) * rng.choice([0.03, 0.35], (60, 1))
    rows = np.round(rows.clip(-1, 1) / lattice.step) * lattice.step  # On the nodes, binning is exact.
    bandwidths = [2.0 ** -np.arange(5 - d - (j == 2) + (d == 3))[::-1] * (1 + (j == 1)) for j in range(d)]
    bandwidths = [h[-2:] for h in bandwidths] if d == 3 else bandwidths
    axis = LocalAxis(lattice, 3 * nodes, (nodes - 1) * np.array([1, 3, 4, 6]) // 8)
    family = Family(binned(rows, [lattice] * d), tuple(Ladder(axis, CompactKernel(ell), h) for h in bandwidths))
    share = 1e-4 / kernel(0.0, ell) ** (2 * d)  # Small enough for the bias proxy to count.
    proxy, penalty = local_rule.proof_terms(family, *family.proof_majorants(share))
    scores, weights = local_rule.choose(family, proxy, penalty)
    assert (proxy > penalty).any()
    for index in [(k,) * d for k in range(4)] + [(2, 1, 0)[:d]]:
        estimates, expected = direct(rows, axis.knots[list(index)], bandwidths, ell, share)
        assert family.estimates[..., *index].ravel() == pytest.approx(estimates, rel=5e-3, abs=2e-3)
        assert scores[..., *index].ravel() == pytest.approx(expected, rel=2e-2)
        assert expected[weights[..., *index].ravel()] == pytest.approx(expected.min(), rel=2e-2)


def test_penalty_paper_is_that_rule_with_the_proofs_constant():
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 1, (40_000, 1)) * rng.choice([0.03, 1], (40_000, 1), p=[0.9, 0.1])
    estimate = PointwiseEstimate.fit(binned(rows, [Axis(-5, 5, 8192)]), Settings(penalty="paper"))
    (ladder,), (knots,) = estimate.ladders, estimate.distribution.knots
    assert ladder[1:] / ladder[:-1] == pytest.approx(2)
    chosen = set()
    for index in np.searchsorted(knots, [0, 0.2, 2]):
        point = knots[[[index]]].reshape(1, 1)
        estimates, scores = direct(rows, point[0], [ladder], 1, 1.0)
        assert estimate.criterion_at(point)[0, 2:] == pytest.approx(scores[2:], rel=2e-2)
        assert estimate.local_bandwidth(point)[0] == pytest.approx(ladder[scores.argmin()])
        assert estimate.signed[index] == pytest.approx(estimates[scores.argmin()], rel=1e-2)
        chosen.add(scores.argmin())
    assert len(chosen) > 1


@pytest.mark.parametrize(("terms", "order"), [(None, 4), (1, 2), (3, 4), (4, 4), (5, 6)])
def test_moments_vanish_below_the_order(terms, order):
    u = np.linspace(-0.6, 0.6, 24_001)
    moments = np.array([np.trapezoid(CompactKernel(terms)(u) * (2 * u) ** k, u) for k in range(order + 1)])
    assert moments[:-1] == pytest.approx(np.eye(order)[0], abs=1e-6)
    assert abs(moments[-1]) > 1e-4


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("closed", [(True, False), (False, True), (True, True)])
def test_bounds_fold_the_kernel_back(closed, d):
    lattice = Axis(0, 1, 101)
    rows = np.random.default_rng(1).integers(0, 101, (30, d)) / 100
    axis = LocalAxis(lattice, 750, np.array([0, 3, 50, 90, 100]), closed)
    family = Family(binned(rows, [lattice] * d), (Ladder(axis, CompactKernel(1), np.array([0.4, 3.0])),) * d)
    shifts = np.arange(-4, 5, 2)[:, None, None]
    images = np.concatenate([shifts + rows, shifts - rows]) if all(closed) else np.stack([rows, 2 * closed[1] - rows])
    for rung, h in enumerate([0.4, 3.0]):
        expected = [(kernel((images - x) / h, 1) / h).sum(axis=0).prod(axis=1).mean() for x in axis.knots]
        assert family.estimates[(rung,) * d][(np.arange(5),) * d] == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("d", [1, 2])
def test_deconvolution_kernels_and_their_local_variance(d):
    """Skewed, correlated noise in two classes, with weights: a sign or an axis out of place would show."""
    rng, lattice, h, n = np.random.default_rng(2), Axis(-2, 2, 81), 0.5, 400
    rows, classes = rng.integers(-20, 21, (n, d)) * lattice.step, rng.integers(0, 2, n)
    weights = rng.dirichlet(np.full(n, 5.0))
    mixing = np.array([[1, 0], [0.5, 1]])[:d, :d]
    noises = [Correlated(mixing=mixing, laws=Gamma(shape=2, scale=scale)) for scale in (0.1, 0.25)]
    sample = binned(rows, [lattice] * d, noises, classes, weights)
    axis, transform = LocalAxis(lattice, 400, np.array([25, 40, 62])), resolve("second-order").transform
    family = DeconvolutionFamily(sample, (Ladder(axis, BandLimitedKernel(transform), np.array([h])),) * d)

    grid = np.linspace(-1 / h, 1 / h, 41)
    t = np.stack(np.meshgrid(*[grid] * d)).reshape(d, -1)
    laws = np.array([noise.characteristic(*t) for noise in noises])
    gains = laws.conj() / (sample.shares @ np.abs(laws) ** 2)
    for k, x in enumerate(axis.knots):
        waves = np.exp(1j * (rows - x) @ t) * gains[classes] * transform(h * t).prod(axis=0)
        terms = weights * waves.sum(axis=1).real * ((grid[1] - grid[0]) / (2 * np.pi)) ** d
        place = (0,) * d + (k,) * d
        assert family.estimates[place] == pytest.approx(terms.sum(), rel=1e-2, abs=1e-4)
        assert family.deviations()[0][place] == pytest.approx(np.linalg.norm(terms), rel=1e-2)


def test_knots_are_distinct_and_closest_where_the_mass_is():
    rng = np.random.default_rng(3)
    for _ in range(100):
        size = rng.integers(3, 300)
        count = rng.integers(2, size + 1)
        picks = pick_knots(rng.dirichlet(np.full(size, 0.02)), count)
        assert (len(picks), picks[0], picks[-1]) == (count, 0, size - 1)
        assert (np.diff(picks) > 0).all()
    gaps = np.diff(pick_knots(np.exp(-(np.linspace(-8, 8, 500) ** 2)), 60))
    assert 4 * gaps[30] < gaps[0]


@pytest.mark.parametrize("columns", [1, 900])
def test_local_mean_is_a_triangular_window(columns):
    knots = np.sinh(np.linspace(-2, 2, 201))
    table = np.tile(knots**2, (columns, 1))
    inner = np.abs(knots) < 2
    assert local_mean(table, knots, 2.0, axis=1)[0, inner] == pytest.approx(knots[inner] ** 2 + 1 / 6, abs=2e-3)
    assert local_mean(np.ones_like(table), knots, 50.0, axis=1) == pytest.approx(1)
