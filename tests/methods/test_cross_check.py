"""The concern that a likelihood fit disagrees with the kernel estimate."""

import numpy as np
import pytest

import deconv_lab as dl
from deconv_lab.results.cross_check import disagreements


def disagrees(fit):
    return any("kernel estimate" in text for text in fit.checks.concerns)


def test_a_support_that_cuts_off_a_tail_is_a_disagreement():
    y = np.random.default_rng(0).normal(0, 1.1, 5000)
    fit = dl.deconvolve(y, dl.Normal(sd=0.45))
    assert not disagrees(fit)
    assert disagrees(fit.refit(support=(-1, None)))
    assert not disagrees(fit.refit(support=(-1, None), method="kernel"))


def test_only_the_column_at_fault_disagrees():
    fit = dl.deconvolve(np.random.default_rng(1).normal(size=(3000, 2)), dl.Normal(sd=0.3), support=[(-9, 9), (-1, 9)])
    assert [disagrees(each) for each in (fit, fit.marginal(0), fit.marginal(1))] == [True, False, True]


def test_a_valley_that_was_filled_in_is_found():
    rng = np.random.default_rng(2)
    y = rng.normal(rng.choice([-1, 1], 20_000), 0.75)
    fit = dl.deconvolve(y, dl.Normal(sd=0.7))
    kernel = fit.cross_check.pieces[0][0]
    assert not list(disagreements(fit.pieces[0][0], kernel, [0]))
    assert list(disagreements(fit.refit(noise_factor=0.7).pieces[0][0], kernel, [0]))


@pytest.mark.parametrize("seed", range(3))
def test_what_the_kernel_blurs_or_pools_is_no_disagreement(seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=1500)
    for x in np.where(rng.random(1500) < 0.8, 0, rng.normal(0, 2, 1500)), rng.normal(-0.5 * size, 0.5):
        fit = dl.deconvolve(rng.normal(x, np.exp(size)), dl.Normal(sd=np.exp(size)))
        assert fit.cross_check is not None
        assert not disagrees(fit)
