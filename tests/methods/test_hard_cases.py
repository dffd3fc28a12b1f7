"""Each kind of ordinary data that a careless fit gets wrong, on other samples than the benchmark's."""

import pytest

from benchmarks.hard_cases import CASES, trial


@pytest.mark.parametrize("name", CASES)
def test_the_default_fit_covers_the_truth_and_is_no_worse_than_the_raw_data(name):
    holds, line = trial(CASES[name], range(100, 105))
    assert holds, line


def test_a_spline_far_from_its_prior_gains_no_evidence_from_rounding():
    holds, line = trial(CASES["six_decades"], [102])
    assert holds, line
