"""The result of a simulation: errors by method and sample size, and what follows from them."""

import base64
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array

if TYPE_CHECKING:
    import pandas as pd

    from deconv_lab.report.figures import Picture

LOSSES = {
    "cdf": "area between the CDFs",
    "kolmogorov": "largest gap between the CDFs",
    "density": "L² distance between the densities",
}
ORACLE = "oracle bandwidth"
_REACH = 10  # How far past the simulated sizes a power law is trusted.


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Errors of fits to simulated samples. The risk is their mean, and a slope is that of log risk against log n."""

    loss: str
    methods: tuple[str, ...]
    sizes: Array
    errors: Array  # (methods, sizes, repeats)
    bandwidths: Array  # (methods, sizes, repeats, d); NaN for a method with none.
    smoothness: Array  # The signal's α, for each column.
    theory_slope: float  # Minus the minimax exponent; NaN where the theory gives none.

    @property
    def risk(self) -> Array:
        """(methods, sizes)"""
        return self.errors.mean(axis=2)

    @property
    def standard_errors(self) -> Array:
        return self.errors.std(axis=2, ddof=1) / math.sqrt(self.errors.shape[2])

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each method and size: the risk, its standard error, its ratio to the oracle's, the median h."""
        import pandas as pd

        columns = {"risk": self.risk, "se": self.standard_errors}
        if ORACLE in self.methods:
            columns["over oracle"] = self.risk / self.risk[self.methods.index(ORACLE)]
        medians = np.moveaxis(np.median(self.bandwidths, axis=2), -1, 0)
        columns |= {"bandwidth" + (f" {j + 1}" if len(medians) > 1 else ""): h for j, h in enumerate(medians)}
        index = pd.MultiIndex.from_product([self.methods, self.sizes], names=["method", "n"])
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)

    @property
    def slopes(self) -> "pd.DataFrame":
        """A row for each method: the least-squares slope, its standard error from the repeats, and the theory's."""
        import pandas as pd

        slopes, errors = self._slopes(slice(None))
        columns = {"slope": slopes, "se": errors, "theory": self.theory_slope}
        return pd.DataFrame(columns, index=pd.Index(self.methods, name="method"))

    def rows_needed(self, error: float, method: str | None = None) -> int:
        """About how many rows bring the risk of a method (default: the first) down to `error`.

        The risk is interpolated between the simulated sizes, and extended by a power law up to tenfold beyond them.
        """
        if not 0 < error < math.inf:
            raise ValueError(f"error must be a positive number; got {error!r}.")
        if method is not None and method not in self.methods:
            raise ValueError(f"method must be one of {list(self.methods)}; got {method!r}.")
        if len(self.sizes) < 2:
            raise ValueError("rows_needed takes a study of at least two sizes.")
        row = 0 if method is None else self.methods.index(method)
        x, y = np.log(self.sizes), np.log(self.risk[row] / error)
        last = np.flatnonzero(y > 0).max(initial=-1)  # The largest size that falls short.
        if 0 <= last < len(x) - 1:
            return math.ceil(math.exp(np.interp(0, y[[last + 1, last]], x[[last + 1, last]])))
        end, near = (0, slice(3)) if last < 0 else (-1, slice(-3, None))
        slope = self._slopes(near)[0][row]
        if not abs(y[end]) <= -slope * math.log(_REACH):
            raise ValueError(
                f"An error of {error:g} is too far from what was simulated: the risk at n = {self.sizes[end]:,} is "
                f"{self.risk[row, end]:.3g}. Run the study again with {'smaller' if last < 0 else 'larger'} sizes."
            )
        return math.ceil(math.exp(x[end] - y[end] / slope))

    def plot(self) -> "Picture":
        """Risk against n on log axes, with two standard errors, and the theory's slope from the first size."""
        from deconv_lab.charts.axis import Axis
        from deconv_lab.charts.marks import Area, Chart, Dot, Line, Mark, View
        from deconv_lab.charts.palette import SERIES
        from deconv_lab.report.figures import draw

        n, marks, shown = self.sizes, list[Mark](), [self.risk.ravel()]
        rows = zip(self.methods, self.risk, np.exp(2 * self.standard_errors / self.risk), self._slopes(slice(None))[0])
        if self.theory_slope < 0:
            shown.append(0.85 * self.risk[:, 0].min() * (n / n[0]) ** self.theory_slope)
            marks.append(Line(n, shown[-1], "ink", f"theory ({self.theory_slope:.2f})", "dotted", 1.5))
        for k, (name, risk, factor, slope) in reversed(list(enumerate(rows))):
            colour = "muted" if name == ORACLE else SERIES[k % len(SERIES)]
            label = name if math.isnan(slope) else f"{name} ({slope:.2f})"
            marks.append(Area(n, risk / factor, risk * factor, colour, opacity=0.15))
            marks.append(Line(n, risk, colour, label, "dashed" if name == ORACLE else "solid"))
            marks += [Dot(size, value, colour, size=0.4) for size, value in zip(n, risk)]
        values = np.concatenate(shown)
        x = Axis("rows", n[0] / 1.2, n[-1] * 1.2, log=True, named={float(size): f"{size:,}" for size in n})
        y = Axis(f"mean {LOSSES[self.loss]}", values.min() / 1.3, values.max() * 1.3, log=True)
        return draw(View("risk", "Risk", "Slopes are in brackets.", (Chart(x, y, tuple(marks)),)))

    def _slopes(self, sizes: slice) -> tuple[Array, Array]:
        x, risk = np.log(self.sizes[sizes]), self.risk[:, sizes]
        weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2) if len(x) > 1 else np.full(1, np.nan)
        return np.log(risk) @ weights, np.sqrt((self.standard_errors[:, sizes] / risk) ** 2 @ weights**2)

    def __repr__(self) -> str:
        tables = (table.to_string(float_format="{:.3g}".format) for table in (self.table, self.slopes))
        return "\n\n".join([f"Mean {LOSSES[self.loss]}, over {self.errors.shape[2]} samples", *tables])

    def _repr_html_(self) -> str:
        picture = base64.b64encode(self.plot()._repr_png_()).decode()
        table = self.table.to_html(float_format="{:.3g}".format, na_rep="")
        return f'<img alt="Risk against sample size" src="data:image/png;base64,{picture}">{table}'
