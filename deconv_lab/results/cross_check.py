"""Whether a likelihood fit and the kernel estimate of the same rows clearly disagree."""

from collections.abc import Iterator, Sequence

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.kernel.contrast import Contrast
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.results.component import ComponentFit

_ERRORS = 2.5  # Standard errors that are put down to chance,
_SLACK = 0.015  # and a difference that is too small to matter. benchmarks/cross_check.py counts the false alarms.


def disagreements(fitted: ComponentFit, kernel: ComponentFit, columns: Sequence[int]) -> Iterator[str]:
    """The concern about some of a component's columns, if there is one."""
    assert isinstance(kernel.estimate, KernelEstimate)
    # The kernel estimate lacks incomplete rows, and takes a count of 0 as exact, so it may rightly differ.
    if fitted.row_counts.partial or fitted.sample.prepared.plan.lumpy:
        return

    def cdf_grid(axes: Sequence[Array]) -> Array:
        return fitted.distribution.cdf_grid([kernel.frame.to_user(j, z) for j, z in enumerate(axes)])

    contrast = Contrast.of(kernel.estimate, cdf_grid)
    own = tuple(slice(None) if j in columns else -1 for j in range(kernel.dimension))
    sizes = np.abs(contrast.difference[own])
    if (clear := sizes > _ERRORS * contrast.error[own] + contrast.bias + _SLACK).any():
        yield (
            f"The kernel estimate of {' and '.join(fitted.sample.names[j] for j in columns)}, which assumes less, "
            f"differs from this fit by up to {100 * sizes[clear].max():.1f} points, more than chance and smoothing "
            "allow. The fit may miss a feature, or the noise may be misstated: compare it with cross_check."
        )
