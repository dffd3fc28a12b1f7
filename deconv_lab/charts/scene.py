"""A fit as the charts see it, and where the reader is looking."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, Setting
from deconv_lab.results.headline import LEVEL
from deconv_lab.results.wording import round_step

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

T = TypeVar("T")
POINTS = 321  # On each curve.
_LEAST_MASS = 5e-4  # A smaller point mass would be labelled 0.0%.


@dataclass(frozen=True, eq=False)
class Focus:
    """What the reader has chosen to look at. None of it changes the estimate."""

    columns: tuple[int, ...]  # The one or two on show.
    threshold: Array  # (d,)
    point: Array  # (d,): where the pointwise rule is opened up.
    box: Array | None = None  # (2, 2): the lower and the upper corner, in the columns on show.
    overlay: bool | None = None  # Lay the other method's fit over this one. By default, only a cross-check is.
    complete: bool = True  # False leaves out the slow parts, such as bands, to keep up with a drag.
    penalty: float | None = None  # Where the bandwidth is given, the penalty under which the criterion is shown.
    own_thresholds: bool = False  # Whether shares are those of each group's or row's own threshold.


class Scene:
    """A fit, with the other fits and tables that its charts need, each made once."""

    def __init__(self, fit: "Fit", forerunner: "Scene | None" = None) -> None:
        """`forerunner` is the scene of a fit to the same data, whose shared work may serve again."""
        self.fit = fit
        self.finished: set[Hashable] = set()  # The views whose slow parts are at hand.
        self._kept: dict[Hashable, Any] = {}
        self._shared: dict[Hashable, tuple[Any, Any]] = {} if forerunner is None else forerunner._shared

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called only the first time that `key` is asked for."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def share(self, key: Hashable, stamp: Any, make: Callable[[], T]) -> T:
        """Like `keep`, for work that holds across refits as long as `stamp`, the options it depends on, is the same."""
        if not self.has_shared(key, stamp):
            self._shared[key] = (stamp, make())
        return self._shared[key][1]

    def has_shared(self, key: Hashable, stamp: Any) -> bool:
        return key in self._shared and self._shared[key][0] == stamp

    @property
    def independent(self) -> bool:
        return bool(self.fit.options.get("independent"))

    @property
    def noisy(self) -> bool:
        return self.fit.noisy

    def part(self, *columns: int) -> "Fit":
        """The fit of some columns."""
        if columns == tuple(range(self.fit.dimension)):
            return self.fit
        return self.keep(columns, lambda: self.fit.marginal(list(columns)))

    def tuned(self, column: int) -> tuple["Fit", int]:
        """The fit that chose the smoothing of a column, and the column's place in it."""
        if self.independent:
            return self.part(column), 0
        return self.fit.full, self.fit.full.place(self.fit.names[column])

    def variant(self, **options: Any) -> "Scene":
        """The scene of a refit."""
        return self.keep(tuple(options.items()), lambda: Scene(self.fit.refit(**options)))

    @property
    def for_density(self) -> "Scene":
        """The scene to draw densities from: the density of a kernel fit that is tuned for the CDF is rough."""
        if not self.fit.traits.one_bandwidth or self.fit.options.get("target") == "density":
            return self
        return self.variant(target="density", projection=None)

    @property
    def kernel(self) -> "Scene | None":
        """The scene of the kernel estimate: this one, or that of its cross-check."""
        if self.fit.traits.one_bandwidth:
            return None if self.fit.parent else self  # The bandwidths are those of the parent's columns.
        other = self.fit.cross_check
        return None if other is None else self.keep("kernel", lambda: type(self)(other, self))

    def overlaid(self, focus: Focus) -> bool:
        return self.fit.traits.cross_checked if focus.overlay is None else focus.overlay

    def likelihood(self, wait: bool) -> "Fit | None":
        """The likelihood fit of each column alone, to lay over this fit. Without `wait`, None until it is made."""
        stamp = self.fit.options.get("noise_factor")
        if not (wait or self.has_shared("likelihood", stamp)):
            return None
        together = self.independent or self.fit.full.dimension == 1 or self.fit.condition
        apart = {} if together else {"independent": True}

        def make() -> "Fit":
            return self.fit.refit(method="likelihood", **apart)

        return self.share("likelihood", stamp, make)

    def axis(self, column: int, sets: Setting | None = None) -> Axis:
        low, high = self.fit.limits[column]
        return Axis(self.fit.labels[column], float(low), float(high), sets=sets)

    def curve(self, column: int) -> Array:
        """The points at which a column's curves are drawn."""
        return np.union1d(self.axis(column).points(POINTS), self.jump(column))

    def point_mass(self, column: int) -> tuple[float, float] | None:
        """The place and the share of a column's point mass, if it has one."""
        fit = self.part(column)
        place, share = float(fit.options.get("point_mass", 0)), fit.point_mass
        if fit.parent and share:  # A function may pile values up anywhere: this is the largest pile.
            (basis,), masses = fit.distribution.tents, fit.distribution.masses  # type: ignore[union-attr]
            largest = np.argmax(masses * (basis.areas == 0))
            place, share = float(basis.knots[largest]), float(masses[largest])
        axis = self.axis(column)
        return (place, share) if share >= _LEAST_MASS and axis.low <= place <= axis.high else None

    def groups(self) -> "dict[str, Self]":
        """Each group's scene, by its label as text."""
        return self.keep("groups", lambda: {str(label): type(self)(fit) for label, fit in self.fit.groups.items()})

    def jump(self, column: int) -> Array:
        """The place of a point mass on the axis, after a round value just below it, so that a curve shows a step."""
        # Only models of X, and functions of it, have point masses: other fits' groups need not be fitted to find out.
        groups = self.groups() if self.fit.traits.cross_checked or self.fit.parent else {}
        axis, masses = self.axis(column), (each.point_mass(column) for each in (self, *groups.values()))
        place = next((mass[0] for mass in masses if mass and axis.low <= mass[0] <= axis.high), None)
        if place is None:
            return np.empty(0)
        return np.array([float(f"{place - round_step(1e-9 * max(axis.high - axis.low, abs(place))):.15g}"), place])

    def band(self, column: int, density: bool = False) -> tuple[Array, Array, Array]:
        """The points of `curve`, and there the edges of the simultaneous band of a column's CDF or density."""

        def make() -> tuple[Array, Array, Array]:
            band = self.for_density.part(column).density_band(LEVEL) if density else self.part(column).band(LEVEL)
            return (x := self.curve(column)), band.lower(x), band.upper(x)

        return self.keep(("band", column, density), make)

    def sided(self, cdf: Any) -> Any:
        """The share on the fit's side of some values, from the share below them."""
        return 1 - cdf if self.fit.side == "above" else cdf

    def edges(self, column: int, most: int) -> Array:
        """Edges of at most `most` bins for the readings. With rounded data, all hold equally many values."""
        axis = self.axis(column)
        width, start = round_step((axis.high - axis.low) / most), axis.low
        if step := self.fit.steps[column]:
            width, start = step * np.ceil(width / step - 1e-6), step * (np.floor(start / step) - 0.5)
        return start + width * np.arange(np.ceil((axis.high - start) / width - 1e-6) + 1)
