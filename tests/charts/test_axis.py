import numpy as np
import pytest

from deconv_lab.charts.axis import Axis
from deconv_lab.charts.marks import Map


def test_ticks_are_distinct_in_range_and_say_their_value():
    rng = np.random.default_rng(0)
    for _ in range(300):
        width = 10 ** rng.uniform(-12, 12)
        low = width * rng.choice([-1, 1]) * 10 ** rng.uniform(-2, 7)
        axis = Axis("", low, low + width)
        ticks = axis.ticks(int(rng.integers(4, 10)))
        assert 1 <= len(ticks) == len(set(ticks.values()))
        for value, text in ticks.items():
            assert -1e-5 <= axis.fraction(value) <= 1 + 1e-5
            assert abs(float(text.replace(",", "").replace("−", "-")) - value) < 1e-5 * width


@pytest.mark.parametrize("axis", [Axis("", -3, 7000), Axis("", 1e9, 1e9 + 1), Axis("", 2e-7, 3e-2, log=True)])
def test_a_pick_is_within_a_pixel_or_two(axis):
    for fraction in np.linspace(0, 1, 37):
        assert axis.fraction(axis.pick(fraction)) == pytest.approx(fraction, abs=0.003)


def test_percent_and_log_ticks():
    assert list(Axis("", 0, 1, style="percent").ticks(2).values()) == ["0%", "50%", "100%"]
    assert list(Axis("", 0.4, 6, log=True, style="times").ticks().values()) == ["0.5×", "1×", "2×", "5×"]


def test_a_map_has_y_upwards_and_leaves_nan_clear():
    pixels = Map(np.array([[0.0, np.nan], [1.0, 1.0]]), Axis("", 0, 1), "cost").pixels()
    assert pixels[0, 0, 3] == 0
    assert pixels[1, 0, :3].sum() > pixels[1, 1, :3].sum()


def test_a_short_axis_has_two_ticks():
    assert len(Axis("mass", 0.05, 1.95).ticks(3)) >= 2
