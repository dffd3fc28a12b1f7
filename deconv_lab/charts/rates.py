"""The two papers' rates of convergence, as pictures."""

import math

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.marks import Area, Chart, Dot, Line, View, upright
from deconv_lab.theory.rates import cdf_rate, density_rate

MOST_COLUMNS = 10
MOST_BETA = 4.0
_EXPONENT = Axis("E", 0, 1.05)
_RECIPROCALS = {0.0: "∞", 0.125: "8", 0.25: "4", 0.5: "2", 2 / 3: "1.5", 1.0: "1"}


def cdf_rates_view(alpha: float, beta: float, dimension: int, first_alpha: float, first_beta: float) -> View:
    """Scricciolo's Figures 1 to 3, and the noise filter. The first coordinate has its own smoothness and noise."""

    def exponent(a: float = first_alpha, b: float = first_beta, d: int = dimension) -> float:
        return 2 * cdf_rate([a] + [alpha] * (d - 1), [b] + [beta] * (d - 1)).exponent

    rate = cdf_rate([first_alpha] + [alpha] * (dimension - 1), [first_beta] + [beta] * (dimension - 1))
    now = 2 * rate.exponent

    sizes = Axis("Rows, n", 1e2, 1e8, log=True, named={10.0**k: f"10{'⁰¹²³⁴⁵⁶⁷⁸'[k]}" for k in (2, 4, 6, 8)})
    n = sizes.points(25)
    errors = (
        Line(n, n**-0.5, "muted", "No noise", "dashed", 1.25),
        Line(n, n**-rate.density_exponent, "orange", "The density instead"),
        Line(n, rate.error(n), "blue", "These settings", width=2.5),
    )

    highest = max(float(line.y.max()) for line in errors)  # Where β = ½, powers of ln n can lift it far above 1.

    ratios = Axis("(α₁ + 1) / (β₁ − ½)", 0.1, 200, log=True)
    ratio = ratios.points(61)
    bottleneck: list[Line | Dot] = [Line(ratio, np.array([exponent(0, 0.5 + 1 / r) for r in ratio]), "blue", width=2.5)]
    if first_beta > 0.5:
        bottleneck.append(Dot((first_alpha + 1) / (first_beta - 0.5), now, "blue", text=f"{now:.2f}"))

    columns = Axis("Dimension, d", 0.7, MOST_COLUMNS + 0.3, sets=("dimension", 0))
    d = np.arange(1, MOST_COLUMNS + 1)
    curse = (
        Line(d, np.array([2 * cdf_rate([alpha] * k, 1).exponent for k in d]), "green", "Every β = 1", width=1.25),
        Line(d, np.array([2 * cdf_rate([alpha] * k, 2).exponent for k in d]), "purple", "Every β = 2", width=1.25),
        Line(d, np.array([exponent(d=int(k)) for k in d]), "blue", width=2.5),
        Dot(dimension, now, "blue"),
    )

    noises = Axis("Noise decay β₁", 0, MOST_BETA, sets=("first_beta", 0))
    b = noises.points(81)
    noise_filter = (
        Area(np.array([0, 0.5]), np.zeros(2), np.full(2, _EXPONENT.high), "muted", "Costs nothing", 0.18),
        Line(b, np.array([exponent(b=value) for value in b]), "blue", width=2.5),
        Dot(first_beta, now, "blue"),
    )

    charts = (
        Chart(sizes, Axis("Error", 5e-5, 2 * max(highest, 1), log=True), errors, "The error falls with n"),
        Chart(ratios, _EXPONENT, tuple(bottleneck), "One hard coordinate slows all"),
        Chart(columns, _EXPONENT, curse, "Each further coordinate costs"),
        Chart(noises, _EXPONENT, noise_filter, "Noise counts only past β = ½"),
    )
    if rate.bottleneck is None:
        cause = "No coordinate has β > ½, so the noise does not change the power of n."
    else:
        hardest = "the first" if rate.bottleneck == 0 else "any but the first"
        alike = np.ptp(rate.difficulty) == 0
        cause = f"Coordinates with β > ½: {len(rate.active)} of {dimension}; the harmonic mean is "
        cause += f"{rate.harmonic_mean:.3g}." + ("" if alike else f" The bottleneck is {hardest}.")
    logs = f" · (ln n)^{rate.log_power:g}" if rate.log_power else ""
    findings = (f"E = {now:.3g}: the CDF's error falls as n^(−{rate.exponent:.3g}){logs}.", cause)
    caption = "The best possible error of a CDF falls as n^(−E/2): the nearer E is to 1, the less the noise costs."
    return View("cdf", "CDF under noise", caption, charts, findings)


def zones_view(beta: float, r: float, p: float, dimension: int, theta: float | None) -> View:
    """Goldenshluger and Lepski's zones. Against 1/r and 1/p their borders are straight, and infinity is in sight."""
    betas = [beta] * dimension
    across = Axis("r, the norm of the smoothness", 0, 1, named=_RECIPROCALS, sets=("r", 0))
    up = Axis("p, the norm of the error", 0, 1, named=_RECIPROCALS, sets=("p", 0))
    split = min(beta / dimension, 1)  # s = 1 at this 1/r.
    x = np.union1d(across.points(41), [split])
    rates = [density_rate(betas, reciprocal(value), p, theta) for value in x]
    tail = np.minimum([1 / rate.tail_boundary for rate in rates], 1)
    sparse = np.array([1 / rate.sparse_boundary for rate in rates])

    def part(chosen: Array, colour: str, label: str) -> Area:
        return Area(x[chosen], np.zeros(chosen.sum()), sparse[chosen], colour, label, 0.45)

    zones = (
        part(x >= split, "purple", "Sparse, s < 1"),
        part(x <= split, "green", "Sparse, s ≥ 1"),
        Area(x, sparse, tail, "blue", "Dense", 0.45),
        Area(x, tail, np.ones_like(x), "orange", "Tail", 0.45),
        Dot(1 / r, 1 / p, "ink"),
    )
    rate, y = density_rate(betas, r, p, theta), up.points(161)
    height = Axis("Exponent of n", 0, 0.52)
    borders = (1 / rate.tail_boundary, 1 / rate.sparse_boundary)
    exponents: tuple[Line | Dot, ...] = (
        *(upright(border, height, "muted") for border in borders),
        Line(y, np.array([density_rate(betas, r, reciprocal(value), theta).exponent for value in y]), "ink"),
        Dot(1 / p, rate.exponent, "ink", text=f"{rate.exponent:.2f}"),
    )
    charts = (Chart(across, up, zones, "The zones"), Chart(up, height, exponents, "The rate at this r"))
    caption = "A density's error falls fastest in the dense zone; heavy tails or narrow spikes slow it in the others."
    return View("zones", "Density zones", caption, charts, (str(rate),), "Click a chart to move there.")


def reciprocal(value: float) -> float:
    return 1 / value if value else math.inf
