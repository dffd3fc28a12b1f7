import numpy as np
import pytest
from deconv_lab.methods.likelihood.pilot import LEVELS, graded
from deconv_lab.methods.likelihood.readings import Cells

from deconv_lab.numerics.grid import Axis, deposit


@pytest.mark.parametrize(("size", "rounded"), [(8192, True), (8192, False), (512, True)])
def test_whole_numbers_leave_no_comb(size, rounded):
    axis, masses = Axis(0, 300, size), np.zeros(size)
    deposit(masses, [axis], [np.arange(301.0)], None)
    cells = Cells.of(axis, np.linspace(-3, 303, 131), 1, rounded)
    counts = cells.shares @ masses
    assert counts.sum() == pytest.approx(301)
    assert (counts / np.diff(cells.edges))[3:-3] == pytest.approx(1, rel=0.05 if size < 1000 else 0.005)


def test_heavy_tails_cost_few_points():
    quantiles = np.tan(np.pi * np.linspace(-0.499, 0.499, LEVELS + 1))
    points = graded(quantiles, -1e3, 1e3, scale=1, n=1e4, step=0.15, least=0, most=100)
    assert (points[0], points[-1]) == (-1e3, 1e3)
    assert len(points) < 80
    assert 0 < np.diff(points).min() < 0.2
