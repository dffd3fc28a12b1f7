"""Simulation studies: how the error of each method falls with the number of rows."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.api import deconvolve
from deconv_lab.limits import require_memory
from deconv_lab.measurement.laws.algebra import side_by_side
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.theory.rates import cdf_rate
from deconv_lab.theory.signals import Signal, Truth
from deconv_lab.theory.study import LOSSES, ORACLE, Study

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit


def simulate(
    signal: Any,
    noise: Noise | Sequence[Noise],
    sizes: Iterable[int] = (250, 1000, 4000, 16000),
    methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]] = "kernel",
    *,
    repeats: int = 20,
    loss: str = "cdf",
    oracle: bool = True,
    smoothness: ArrayLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Study:
    """Draw samples of a known signal, add noise, fit them, and measure the errors.

    Parameters
    ----------
    signal : a continuous SciPy distribution or a fit; a list of them, one for each of up to three independent columns;
        or a mixture, as a list of (share, either of those) pairs.
    noise : one law for all rows, or a list with one for each column.
    sizes : the numbers of rows.
    methods : names of methods, or a dict of label → arguments of `deconvolve`. All see the same samples.
    repeats : samples of each size.
    loss : "cdf", the area between the CDFs (W₁ in one column); "kolmogorov", the largest gap between them; or
        "density", the L² distance between the densities. Kernel fits are tuned for it, unless told otherwise.
    oracle : whether to add the kernel estimator with the best bandwidth for each sample, found by knowing the signal.
    smoothness : the signal's α, for the theory's slope. By default it is measured from the signal's density.
    rng : the seed. A sample depends only on it, its size and its number, and not on the workers.
    n_jobs : the number of joblib workers; -1 for every core. `joblib.parallel_config` can choose a Dask cluster.
    progress : whether to show a progress bar.

    Returns
    -------
    Study, with `table`, `slopes`, `plot()` and `rows_needed(error)`.

    Examples
    --------
    >>> from scipy import stats
    >>> import deconv_lab as dl
    >>> study = dl.simulate(stats.norm(), dl.Laplace(sd=0.5), [200, 2000], repeats=3, oracle=False, progress=False)
    >>> len(study.table)
    2
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend
    from tqdm.auto import tqdm

    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {list(LOSSES)}; got {loss!r}.")
    if not isinstance(repeats, Integral) or repeats < 2:
        raise ValueError(f"repeats must be a whole number of at least 2; got {repeats!r}.")
    source, options, counts = Signal.read(signal), _options(methods, loss), _sizes(sizes)
    d = source.draw(2, np.random.default_rng(0)).shape[1]
    require_memory(40.0 * d * counts[-1], f"A sample of {counts[-1]:,} rows", "Simulate smaller sizes.")
    law = _law(noise, d)
    truth = Truth.of(source, law.sd)
    alpha = source.smoothness(truth.edges, 1 + (loss == "density")) if smoothness is None else _alpha(smoothness, d)
    trial = Trial(source, truth, noise, law, options, loss, oracle, int(np.random.default_rng(rng).integers(2**63)))

    tasks = [delayed(trial.run)(n, repeat) for n in counts for repeat in range(repeats)]
    streams = get_active_backend()[0].supports_return_generator
    running = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")(tasks)
    results = np.array(list(tqdm(running, "Simulating", len(tasks), leave=False, unit="sample", disable=not progress)))
    results = np.moveaxis(results.reshape(len(counts), repeats, -1, 1 + d), 2, 0)
    labels = (*options, ORACLE) if oracle else tuple(options)
    return Study(loss, labels, np.array(counts), results[..., 0], results[..., 1:], alpha, _slope(alpha, law, loss))


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to draw one sample and score every method on it."""

    signal: Signal
    truth: Truth
    noise: Noise | Sequence[Noise]  # As the user gave it.
    law: Noise  # For all columns at once.
    options: dict[str, dict[str, Any]]
    loss: str
    oracle: bool
    seed: int

    def run(self, n: int, repeat: int) -> Array:
        """For each method, the error and then the bandwidths."""
        rng = np.random.default_rng([self.seed, n, repeat])
        readings = self.signal.draw(n, rng) + self.law.rvs(n, rng).reshape(n, -1)
        fits = [deconvolve(readings, **{"noise": self.noise, **options}) for options in self.options.values()]
        if self.oracle:
            start = next((fit for fit in fits if fit.method == "kernel"), None)
            fits.append(self._best(start or deconvolve(readings, self.noise, **_tuned({}, self.loss))))
        return np.array([[self._error(fit), *_bandwidth(fit)] for fit in fits])

    def _error(self, fit: "Fit") -> float:
        return self.truth.error(fit.distribution, self.loss)

    def _best(self, start: "Fit") -> "Fit":
        """The refit with the least error: a scan of all bandwidths together, then a descent on each one."""
        d = start.dimension
        tried = {(0,) * d: (self._error(start), start)}

        def best_after(places: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
            for place in set(places) - set(tried):
                tried[place] = (math.inf, start)
                with contextlib.suppress(ValueError):  # A bandwidth too small to be fitted is not the best.
                    fit = start.refit(bandwidth=start.bandwidth * 2 ** (np.array(place) / 6), penalty=None)
                    tried[place] = (self._error(fit), fit)
            return min(tried, key=lambda place: (tried[place][0], place))

        here = best_after((k,) * d for k in (-8, -4, 4, 8))
        for stride in (2, 1):
            moves, before = stride * np.vstack([np.eye(d, dtype=int), -np.eye(d, dtype=int)]), None
            while here != before and max(map(abs, here)) < 36:
                before, here = here, best_after(map(tuple, here + moves))
        return tried[here][1]


def _bandwidth(fit: "Fit") -> Array:
    return np.full(fit.dimension, np.nan) if fit.method == "likelihood" else fit.bandwidth


def _options(methods: Any, loss: str) -> dict[str, dict[str, Any]]:
    if not isinstance(methods, Mapping):
        methods = {name: {"method": name} for name in ([methods] if isinstance(methods, str) else methods)}
    if not methods or ORACLE in methods or not all(isinstance(options, Mapping) for options in methods.values()):
        raise ValueError(
            'methods must be names, or a dict of label → options such as {"sinc": {"kernel": "sinc"}}, '
            f"with no label {ORACLE!r}; got {methods!r}."
        )
    return {str(label): _tuned(options, loss) for label, options in methods.items()}


def _tuned(options: Mapping[str, Any], loss: str) -> dict[str, Any]:
    """A study's method is the kernel's unless another is named, and is then tuned for the loss."""
    options = {"method": "kernel", **options}
    return {"target": "density", **options} if loss == "density" and options["method"] == "kernel" else dict(options)


def _sizes(sizes: Any) -> list[int]:
    counts = np.ravel(np.array(list(sizes) if isinstance(sizes, Iterable) else sizes, dtype=float))
    if not counts.size or not (np.isfinite(counts) & (counts >= 2) & (counts == counts.round())).all():
        raise ValueError(f"sizes must be whole numbers of at least 2; got {sizes!r}.")
    return sorted({int(count) for count in counts})


def _law(noise: Any, dimension: int) -> Noise:
    laws = list(noise) if isinstance(noise, list | tuple) else [noise]
    if not all(isinstance(law, Noise) and not law.per_row for law in laws):
        raise TypeError("simulate draws the noise, so it needs one law for all rows, such as dl.Laplace(sd=0.5).")
    if isinstance(noise, Noise) and noise.dimension == 1:
        laws *= dimension
    if sum(law.dimension for law in laws) != dimension:
        raise ValueError(f"The signal has {dimension} column(s), but the noise has {sum(e.dimension for e in laws)}.")
    return side_by_side(laws)


def _alpha(smoothness: ArrayLike, dimension: int) -> Array:
    alpha = cdf_rate(smoothness, 0).alpha
    if len(alpha) not in (1, dimension):
        raise ValueError(
            f"smoothness must be a number, or one for each of the {dimension} columns; got {smoothness!r}."
        )
    return np.resize(alpha, dimension)


def _slope(alpha: Array, law: Noise, loss: str) -> float:
    beta = np.asarray(law.beta, dtype=float)
    if loss == "kolmogorov" or np.isnan(alpha + beta).any() or (np.isinf(alpha) & np.isinf(beta)).any():
        return math.nan
    rate = cdf_rate(alpha, beta)
    return 0.0 - (rate.exponent if loss == "cdf" else rate.density_exponent)
