"""The part of a fit that answers any question with an interval: quantiles of a statistic over draws of the whole."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.product import Product, product
from deconv_lab.results.intervals import Band, Interval, checked
from deconv_lab.results.shares import Shares

Statistic: TypeAlias = str | Callable[[Any], Any]
NO_GROUPS = "This fit has no groups: pass groups=, with a label for each row."
_NAMED = {"mean": "mean", "std": "std", "sd": "std", "var": "var", "median": "median"}


def seed_of(rng: Seed) -> int | None:
    """One number from which all of a fit's draws follow; None for those that it keeps."""
    return None if rng is None else int(np.random.default_rng(rng).integers(1, 2**62))


class Questions(Shares):
    """Intervals are `(estimate, low, high)`. With no `rng`, they are the same on every call."""

    @property
    @abstractmethod
    def n(self) -> float: ...

    @property
    @abstractmethod
    def groups(self) -> "dict[Any, Any]": ...

    @property
    @abstractmethod
    def unfitted_groups(self) -> dict[Any, str]: ...

    @property
    @abstractmethod
    def _factors(self) -> Sequence[Distribution]:
        """The independent factors of the distribution."""

    @abstractmethod
    def _draws(self, seed: int | None) -> list[Draws]:
        """Of each factor. Under one seed, fits that share a survey's clusters are drawn together."""

    @abstractmethod
    def marginal(self, columns: Any) -> "Questions": ...

    def band(self, level: float = 0.95, rng: Seed = None, *, simultaneous: bool = True) -> Band:
        """A confidence band for the CDF, with `lower(x)` and `upper(x)`.

        Parameters
        ----------
        level : number
        rng : seed
        simultaneous : bool
            Whether the band holds the whole curve at that level, or each point alone.

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> band = fit.band()
        >>> print(band.lower(130) < fit.cdf(130) < band.upper(130))
        True
        """
        return self._band(level, rng, simultaneous, density=False)

    def density_band(self, level: float = 0.95, rng: Seed = None, *, simultaneous: bool = True) -> Band:
        """As `band`, for the density. It leaves any point mass out.

        Parameters
        ----------
        level : number
        rng : seed
        simultaneous : bool

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(f"{fit.density_band().upper(120):.2f}")
        0.02
        """
        return self._band(level, rng, simultaneous, density=True)

    def _band(self, level: float, rng: Seed, simultaneous: bool, density: bool) -> Band:
        return Band.of(list(zip(self._factors, self._draws(seed_of(rng)))), self.n, level, simultaneous, density)

    def _shares(self, lower: Any, upper: Any, seed: int | None) -> Array:
        """`prob` in each draw."""
        ends = (np.split(end, len(self._factors), axis=1) for end in self._corners(lower, upper)[:2])
        return np.prod([draws.prob(low, high) for draws, low, high in zip(self._draws(seed), *ends)], axis=0).clip(0, 1)

    def prob_interval(self, lower: Any = None, upper: Any = None, level: float = 0.95, rng: Seed = None) -> Interval:
        """`prob` with its confidence interval.

        Parameters
        ----------
        lower, upper : numbers, or corners with one for each column
        level : number
        rng : seed

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> estimate, low, high = fit.prob_interval(130, None)
        >>> print(f"{estimate:.1f}, within {high - low:.2f}")
        0.3, within 0.02
        """
        return Interval.of(self.prob(lower, upper), self._shares(lower, upper, seed_of(rng)), level)

    def ppf_interval(self, q: ArrayLike, level: float = 0.95, rng: Seed = None) -> Interval:
        """`ppf` with its confidence interval. For one column.

        Parameters
        ----------
        q : number or array, from 0 to 1
        level : number
        rng : seed

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> estimate, low, high = fit.ppf_interval(0.5)
        >>> print(115 < low < estimate < high < 125)
        True
        """
        return Interval.of(self.ppf(q), self._draws(seed_of(rng))[0].ppf(np.ravel(q).astype(float)), level)

    def interval(self, statistic: Statistic, level: float = 0.95, rng: Seed = None) -> Interval:
        """Any statistic of the distribution of X, with its confidence interval.

        Parameters
        ----------
        statistic : "mean", "std", "var", "median", or a function
            The function gets a distribution, with a fit's `cdf`, `ppf`, `prob`, `mean`, `cov`, `marginal` and the like,
            and returns a number or an array.
        level : number
        rng : seed

        Examples
        --------
        >>> import numpy as np
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(np.random.default_rng(0).normal(10, 5**0.5, 5000), dl.Normal(sd=1))
        >>> estimate, low, high = fit.interval(lambda d: d.ppf(0.9) / d.ppf(0.1))
        >>> print(f"{estimate:.1f}", low < 1.69 < high)
        1.7 True
        """
        return Interval.of(*self._values(statistic, seed_of(rng)), checked(level))

    def contrast(
        self, a: Any, b: Any, statistic: Statistic = "mean", level: float = 0.95, rng: Seed = None
    ) -> Interval:
        """Group a's statistic less group b's, with its confidence interval. `statistic` is as for `interval`.

        Parameters
        ----------
        a, b : labels of groups
        statistic : "mean", "std", "var", "median", or a function
        level : number
        rng : seed

        Examples
        --------
        >>> import deconv_lab as dl
        >>> people = dl.datasets.nhanes()
        >>> fit = dl.deconvolve(people.filter(like="systolic"), "replicates", groups=people["sex"])
        >>> print(fit.contrast("male", "female", "median").low > 0)
        True
        """
        seed = seed_of(rng)
        first, second = (self._group(label)._values(statistic, seed) for label in (a, b))
        return Interval.of(first[0] - second[0], first[1] - second[1], level)

    def _group(self, label: Any) -> "Questions":
        if label in self.groups:
            return self.groups[label]
        if label in self.unfitted_groups:
            raise ValueError(f"Group {label!r} could not be fitted. {self.unfitted_groups[label]}")
        if not self.groups:
            raise ValueError(NO_GROUPS)
        raise ValueError(f"There is no group {label!r}: this fit has {', '.join(map(repr, self.groups))}.")

    def _values(self, statistic: Statistic, seed: int | None) -> tuple[Array, Array]:
        """The statistic in the fit, and in each draw."""
        if isinstance(statistic, str) and statistic in _NAMED:
            statistic = methodcaller(_NAMED[statistic])
        if not callable(statistic):
            raise ValueError(
                f"statistic must be {', '.join(map(repr, _NAMED))} or a function of a distribution, such as "
                f"lambda d: d.ppf(0.9); got {statistic!r}."
            )
        estimate, factors = np.asarray(statistic(self), dtype=float), self._draws(seed)
        batch = _Batch(self, factors)
        return estimate, np.array([statistic(_Draw(batch, k)) for k in range(len(factors[0]))], dtype=float)


class _Batch:
    """A fit's draws. What a statistic asks of two of them is worked out for all at once."""

    def __init__(self, fit: Any, factors: list[Draws]) -> None:
        self.fit, self.factors, self.answers = fit, factors, dict[Any, Any]()

    def answer(self, name: str, k: int, *points: Array) -> Any:
        """Of draw k, in one column. None if no other draw has been asked the same."""
        key = name, *((x.shape, x.tobytes()) for x in points)
        if key not in self.answers:
            self.answers[key] = None
            return None
        if self.answers[key] is None:
            (draws,), shape = self.factors, points[0].shape if points else ()
            self.answers[key] = getattr(draws, name)(*map(np.ravel, points)).reshape(len(draws), *shape)
        return self.answers[key][k]

    def marginal(self, columns: Any) -> "_Batch":
        if (key := repr(columns)) not in self.answers:
            fit = self.fit.marginal(columns)
            places = [self.fit.place(name) for name in fit.names]
            own = [self.factors[0].marginal(places)] if len(self.factors) == 1 else [self.factors[j] for j in places]
            self.answers[key] = _Batch(fit, own)
        return self.answers[key]


class _Draw(Shares):
    """One draw, as a statistic sees it."""

    def __init__(self, batch: _Batch, k: int) -> None:
        self._batch, self._k = batch, k

    @cached_property
    def distribution(self) -> Distribution | Product:
        return product([draws[self._k] for draws in self._batch.factors])

    @property
    def dimension(self) -> int:
        return self._batch.fit.dimension

    @property
    def point_mass(self) -> float:
        return self._batch.factors[0][self._k].point_mass

    def _points(self, x: Any) -> Any:
        return x if isinstance(x, float | int) else self._batch.fit._points(x)

    def marginal(self, columns: Any) -> "_Draw":
        return _Draw(self._batch.marginal(columns), self._k)

    def _shared(self, name: str, alone: Callable[[], Any], *points: Any) -> Any:
        if self.dimension > 1:
            return alone()
        found = self._batch.answer(name, self._k, *(np.asarray(x, dtype=float) for x in points))
        return alone() if found is None else found

    def cdf(self, x: ArrayLike) -> Any:
        return self._shared("cdf", lambda: Shares.cdf(self, x), self._points(x))

    def ppf(self, q: ArrayLike) -> Any:
        return self._shared("ppf", lambda: Shares.ppf(self, q), q)

    def mean(self) -> Any:
        return self._shared("mean", super().mean)

    def var(self) -> Any:
        return self._shared("var", super().var)

    def median(self) -> Any:
        return self.ppf(0.5) if self.dimension == 1 else super().median()
