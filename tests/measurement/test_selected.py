import numpy as np
import pytest
from scipy import stats

import deconv_lab as dl

NOISE = dl.Normal(sd=0.5)
POINTS = np.array([-1.0, 0.0, 1.0])


def falling(y):
    return np.interp(y, [-1, 1], [1, 0.1])


def kept(chance, n=9000):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.standard_normal(n), 0.5)
    return y[rng.random(n) < chance(y)]


def test_the_chance_of_being_kept_matches_quadrature():
    problem = dl.deconvolve(kept(falling, 1000), dl.Selected(NOISE, falling)).estimate.problem
    x, errors = problem.model.frame.to_user(0, problem.grid.points[0]), stats.norm.ppf((np.arange(999) + 0.5) / 999)
    assert problem.data.seen == pytest.approx(falling(x[:, None] + 0.5 * errors).mean(axis=1), abs=0.005)


def test_falling_completeness_is_undone():
    fit = dl.deconvolve(kept(falling), dl.Selected(NOISE, falling))
    assert fit.cdf(POINTS) == pytest.approx(stats.norm.cdf(POINTS), abs=0.03)
    assert not fit.checks.concerns


def test_an_even_chance_changes_nothing():
    y = kept(lambda y: 1, 2000)
    assert dl.deconvolve(y, dl.Selected(NOISE, lambda y: 0.2)).cdf(POINTS) == pytest.approx(
        dl.deconvolve(y, NOISE).cdf(POINTS), abs=0.002
    )


def test_a_flux_limit_is_extrapolated_with_a_warning_and_wide_intervals():
    fit = dl.deconvolve(kept(lambda y: y > -0.5), dl.Selected(NOISE, lambda y: y > -0.5))
    _, low, high = fit.prob_interval(None, -1)
    assert low < stats.norm.cdf(-1) < high
    assert high - low > 0.15
    assert any("extrapolates" in concern for concern in fit.checks.concerns)


def test_significant_results_are_not_taken_for_all():
    def published(y, sd):
        return np.where(np.abs(y) > 1.96 * sd, 1, 0.1)

    rng = np.random.default_rng(1)
    bars = rng.lognormal(-1.5, 0.5, 6000)
    y = rng.normal(rng.normal(0.2, 0.3, 6000), bars)
    seen = rng.random(6000) < published(y, bars)
    fit = dl.deconvolve(y[seen], dl.Selected(dl.Normal(sd=bars[seen]), published))
    assert y[seen].mean() > 0.33
    assert (fit.mean(), fit.std()) == pytest.approx((0.2, 0.3), abs=0.025)


def test_the_chance_is_in_the_datas_units_under_a_transform():
    noise = dl.Selected(NOISE, lambda flux: falling(np.log(flux)))
    fit = dl.deconvolve(np.exp(kept(falling)), noise, transform="log", noise_scale="transformed")
    assert fit.cdf(np.exp(POINTS)) == pytest.approx(stats.norm.cdf(POINTS), abs=0.03)


@pytest.mark.parametrize(
    ("noise", "chance", "message"),
    [
        (NOISE, [0.5] * 6, "must be a function of the readings"),
        (NOISE, lambda y: 100 * falling(y), "between 0 and 1.*got 10 at 1"),
        (NOISE, lambda y: y < 5.5, "position 5 reads 6, where chance is 0"),
        (NOISE, lambda y: 1 if y > 0 else 0, "use np.where"),
        ("replicates", falling, "needs a stated noise"),
        (dl.Poisson(), falling, "cannot take Poisson"),
    ],
)
def test_bad_chances_are_named(noise, chance, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.deconvolve([1, 2, 3, 4, 5, 6], dl.Selected(noise, chance))
