"""Each kind of ordinary data that a careless fit gets wrong, on other samples than the benchmark's."""

import numpy as np
import pytest

import deconv_lab as dl
from benchmarks.hard_cases import CASES, trial


@pytest.mark.parametrize("name", CASES)
def test_the_default_fit_covers_the_truth_and_is_no_worse_than_the_raw_data(name):
    holds, line = trial(CASES[name], range(100, 110))
    assert holds, line


def test_a_spline_far_from_its_prior_gains_no_evidence_from_rounding():
    holds, line = trial(CASES["six_decades"], [102])
    assert holds, line


@pytest.mark.parametrize("method", ["kernel", "pointwise"])
def test_the_papers_methods_say_when_they_smooth_a_point_mass(method):
    _, y, noise, _ = CASES["mostly_null_effects"](np.random.default_rng(100))
    assert "seem to be exactly 0" in " ".join(dl.deconvolve(y, noise, method=method).checks.concerns)
