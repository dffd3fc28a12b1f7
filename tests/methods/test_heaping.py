import numpy as np
import pytest

from deconv_lab.methods.binned.heaping import heap_step
from deconv_lab.numerics.grid import Axis, deposit


def step_of(x):
    axis, masses = Axis(x.min(), x.max(), 8192), np.zeros(8192)
    deposit(masses, [axis], [x], None)
    return heap_step(axis, masses / len(x), len(x))


@pytest.mark.parametrize(("step", "share"), [(0.5, 0.1), (0.5, 1), (0.05, 0.3), (0.003, 1)])
def test_rounding_is_found_in_some_rows_or_at_the_size_of_a_bin(step, share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    assert step_of(np.where(rng.random(len(x)) < share, np.round(x / step) * step, x)) == pytest.approx(step, rel=0.1)


@pytest.mark.parametrize("n", [10, 200, 1000, 300_000])
def test_edges_atoms_and_narrow_peaks_are_no_rounding(n):
    rng = np.random.default_rng(1)
    z, half = rng.normal(size=n), np.arange(n) % 2 == 0
    teeth = rng.integers(-3, 4, n) / 2 + 0.01 * z
    for x in z, rng.random(n), rng.exponential(size=n), z * half, np.where(half, z, teeth):
        assert step_of(x) == 0
