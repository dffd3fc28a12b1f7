"""The part of a fit that says how it was smoothed: the kernel estimate's criterion, bandwidth and projection."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.distributions.product import Product
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.methods.base import BinnedEstimate, Estimate
from deconv_lab.methods.kernel import selection as rule
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.methods.kernel.projection import Projection
from deconv_lab.results.assembled import Assembled
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.mixture import MixtureComponent

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit


class Smoothing(Assembled):
    """For a likelihood fit, all that concerns the kernel estimate is its `cross_check`'s."""

    @cached_property
    def _cross_check(self) -> "Fit | str":
        """The kernel fit, or why there can be none."""
        if self.components and len(self._job.names) > JOINT_COLUMNS:
            return f"The kernel method fits up to {JOINT_COLUMNS} columns jointly."
        try:
            return cast("Fit", self) if self.method == "kernel" else self.refit(method="kernel")
        except ValueError as error:
            return str(error)

    @property
    def cross_check(self) -> "Fit | None":
        """For a likelihood fit, the kernel estimate of the same rows; None if the noise does not allow one."""
        return self._cross_check if self.method == "likelihood" and not isinstance(self._cross_check, str) else None

    @property
    def cross_check_refusal(self) -> str | None:
        """Why a likelihood fit has no `cross_check`."""
        return self._cross_check if self.method == "likelihood" and isinstance(self._cross_check, str) else None

    @property
    def estimate(self) -> Estimate:
        """The method's own result, in standard units."""
        if len(self.pieces) > 1:
            raise ValueError("An independent fit has one of these for each column: take marginal(column) first.")
        return self.pieces[0][0].estimate

    @property
    def components(self) -> int | None:
        """The number of normal laws in a likelihood fit of three or more columns; None for any other fit."""
        piece = self._job.pieces[0]
        return piece.estimate.components if isinstance(piece, MixtureComponent) else None

    def _kernel(self, what: str) -> "Fit":
        """The kernel fit that `what` belongs to: this one, or its cross-check."""
        if self.method == "pointwise":
            raise ValueError(f'{what} belongs to method="kernel"; this fit used method="{self.method}".')
        if isinstance(self._cross_check, str):
            raise ValueError(f"{what} belongs to the kernel estimate, which this fit lacks. {self._cross_check}")
        return self._cross_check

    @property
    def bandwidth(self) -> Any:
        """Shape (d,), on the working scale: a matrix's diagonal, a pointwise fit's mean, or the cross-check's."""
        if self.method == "likelihood":
            return self.cross_check and self.cross_check.bandwidth
        return np.array([np.asarray(piece.estimate.bandwidth)[j] for piece, j in self._places]) * self.frame.scale

    @property
    def bandwidth_range(self) -> Array:
        """The (d, 2) least and greatest bandwidths that are worth trying."""
        ranges, fit = [], self._kernel("bandwidth_range")
        for piece, j in fit._places:
            estimate = _kernel_estimate(piece)
            tried, own = estimate.selection.bandwidths[:, j], 1 / estimate.smoother.reach[j]
            ranges.append((max(min(tried.min(), own), rule.finest(estimate.sample)[j]), max(tried.max(), own)))
        return np.array(ranges) * fit.frame.scale[:, None]

    def local_bandwidth(self, x: ArrayLike) -> Array:
        """The bandwidths in use at some points, in the shape of the points.

        Parameters
        ----------
        x : points, of shape (m,) for one column, else (m, d)

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes()["systolic_1"], dl.Normal(sd=4), bandwidth=5)
        >>> fit.local_bandwidth([110, 160])
        array([5., 5.])
        """
        if self.method == "likelihood":
            return self._kernel("local_bandwidth").local_bandwidth(x)
        x = self._points(x)
        points, _ = as_points(x, self.dimension)
        found, start = [], 0
        for piece, columns in self.pieces:
            assert isinstance(piece.estimate, BinnedEstimate)
            standard = piece.to_standard(points[:, start : start + len(columns)], columns)
            standard[:, [j for j in range(standard.shape[1]) if j not in columns]] = 0
            found.append(piece.estimate.local_bandwidth(np.nan_to_num(standard))[:, columns])
            start += len(columns)
        return np.where(np.isnan(points), np.nan, np.hstack(found) * self.frame.scale).reshape(np.shape(x))[()]

    @cached_property
    def selection(self) -> rule.Selection:
        """The Goldenshluger–Lepski criterion: `bandwidths`, `bias`, `penalty` and `criterion`."""
        fit = self._kernel("selection")
        assert isinstance(fit.estimate, KernelEstimate)
        return fit.estimate.selection.scaled(fit.pieces[0][0].frame.scale)

    @property
    def projection(self) -> Projection:
        """How far the raw estimate was moved (`distance`), and the certified `gap`; if independent, their sums."""
        each = [_kernel_estimate(piece).projection for piece, _ in self._kernel("projection").pieces]
        return Projection(each[0].norm, sum(p.distance for p in each), sum(p.gap for p in each), each[0].iterations)

    @cached_property
    def raw(self) -> Distribution | Product:
        """The kernel estimate on the grid before projection, whose masses may be negative."""
        return self._kernel("raw")._assembled(lambda p, columns: p.whole(_kernel_estimate(p).raw).marginal(columns))

    def raw_cdf(self, x: ArrayLike) -> Any:
        """The kernel estimate before projection. It need not rise, nor stay between 0 and 1.

        Parameters
        ----------
        x : points, of shape (m,) for one column, else (m, d)

        References
        ----------
        Scricciolo, "Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise filtering, and a
        1-Wasserstein equivalence".

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes()["systolic_1"], dl.Normal(sd=4), bandwidth=5)
        >>> print(f"{fit.raw_cdf(130):.1f}")
        0.7
        """
        pieces = self._kernel("raw_cdf").pieces
        points, shape = as_points(self._points(x), self.dimension)
        parts = np.split(points, len(pieces), axis=1)
        factors = [piece.raw_cdf(part, columns) for (piece, columns), part in zip(pieces, parts)]
        return np.prod(factors, axis=0).reshape(shape)[()]


def _kernel_estimate(piece: ComponentFit) -> KernelEstimate:
    assert isinstance(piece.estimate, KernelEstimate)
    return piece.estimate
