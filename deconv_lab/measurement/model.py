"""What the likelihood method needs of a measurement model: p(all that was read in a row | x), for cells of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.standardisation import Standardisation
from deconv_lab.numerics.knots import Pilot
from deconv_lab.numerics.kronecker import Kronecker

FAR = 1e250  # Stands for an open end of a cell.


@dataclass(frozen=True, eq=False)
class Entries:
    """The rows, with those that are all but alike added together."""

    classes: Array  # The error class of each.
    values: Array  # (d, entries): the readings in standard units; NaN where a column was not read.
    weights: Array  # These add to 1,
    squares: Array  # and the squared weights to 1/n.
    clusters: Array  # A survey's cluster, or 0.

    @cached_property
    def n(self) -> float:
        """The effective sample size."""
        return float(1 / self.squares.sum())

    def only(self, chosen: Array) -> "Entries":
        return Entries(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    def normalised(self) -> "Entries":
        total = self.weights.sum()
        return replace(self, weights=self.weights / total, squares=self.squares / total**2)


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells of readings in which the entries are counted. Those of one class hold every reading that it could give."""

    members: Array  # The cell of each entry.
    classes: Array
    lows: Array  # (d, cells): their bounds, in standard units; ±FAR at an open end, and NaN if it is not a box.
    highs: Array
    layout: Any = None  # Whatever else the model needs for its matrix.
    # Where cells overlap instead: the least share of each one's readings that are counted in it and not in another.
    reported: Array | None = None


class RowLikelihood(NamedTuple):
    """The likelihoods of m rows of one class, as functions of X."""

    nodes: list[Array]  # For each column, the (m, k) values between which each changes little.
    # From some of the rows and their (m, q + 1) edges in each column, to each one's (m, q, …) mean in those cells.
    at: Callable[[slice | Array, Sequence[Array]], Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement(ABC):
    """Rows and the way in which they were read, in standard units.

    Rows fall into error classes. A class may say something about X: within each of `blocks`, the fit lets the chance of
    a class depend on X through the class's `sizes`.
    """

    frame: Standardisation
    entries: Entries
    blocks: Array  # (classes,)
    sizes: Array  # (classes, d): the log of the size of the error.
    strays: Outliers  # Rows so far from the rest that they are no part of `entries`.
    strata: Array | None  # Of a survey's clusters.

    explains_zeros: ClassVar[bool] = False  # Whether a pile of readings at exactly 0 is to be expected.
    selective: ClassVar[bool] = False  # Whether rows may be lost, so that the matrix's columns add to less than 1.

    @property
    def dimension(self) -> int:
        return len(self.frame.columns)

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.bincount(self.entries.classes, self.entries.weights, len(self.blocks))

    @property
    @abstractmethod
    def pilots(self) -> tuple[Pilot, ...]:
        """A first guess at each column of X."""

    @property
    @abstractmethod
    def noise_share(self) -> Array:
        """The noise's share of the variance of each column's readings."""

    @abstractmethod
    def cells(self, knots: Sequence[Array]) -> Cells:
        """Cells that are fine enough for a density with these knots."""

    @abstractmethod
    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        """The chance of each cell within its class (rows), for X in each of the cells between `values` (columns)."""

    @abstractmethod
    def rows(self, prepared: Prepared) -> Rows:
        """These or other rows, as `classify` and `likelihoods` take them."""

    @abstractmethod
    def classify(self, block: Block) -> Array:
        """Each row's class; −1 if the row says nothing."""

    @abstractmethod
    def likelihoods(self, label: int, block: Block) -> tuple[RowLikelihood, Array]:
        """For rows of one class: their distinct likelihoods, and which of them each row has."""

    def factored(self, cells: Cells, values: Sequence[Array]) -> Kronecker | None:
        """`matrix` as a product over two columns, if there is one class and its errors are independent."""
        return None

    def for_rows(self, prepared: Prepared) -> "Measurement":
        """The model of new rows, in this one's units."""
        return self

    def nearest_classes(self, fitted: "Measurement") -> Array:
        """For each class, the most like it among those of the model that this one came from by `for_rows`."""
        return np.arange(len(self.blocks))

    def exceedance(self, cells: Cells, cut: float, values: Array) -> Array:
        """In one column, the (classes, cells of X) chance that one reading lies above `cut`, in the user's units."""
        lows, highs = cells.lows[0], cells.highs[0]
        above = np.clip((highs - self.frame.to_standard(0, cut)) / np.maximum(highs - lows, 1e-100), 0, 1)
        return (above * (cells.classes == np.arange(len(self.blocks))[:, None])) @ self.matrix(cells, [values])

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary should say of how the rows were read."""
        return ()

    @property
    def concerns(self) -> tuple[str, ...]:
        """What speaks against the model."""
        return ()

    def require_room(self, names: Sequence[str], factor: float) -> None:
        """Refuse a noise that, times `factor`, the readings cannot hold."""
        return

    @property
    def visible(self) -> Array:
        """The (d, 2) range beyond which the data tell nothing of the shape of X."""
        return np.tile([-np.inf, np.inf], (self.dimension, 1))

    def widened(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of X that also differ as much as they might beyond the `visible` range."""
        return draws

    def compared(self, cells: Cells, edges: Array, masses: Array) -> tuple[Array, Array, Array]:
        """Where cells overlap: increasing readings, and their CDF at all but the outer two, by the data and by a fit.

        The fit has (classes, cells between `edges`) masses.
        """
        raise NotImplementedError

    def scaled(self, factor: float, *, found: bool = False) -> "Measurement":
        """The model with its noise multiplied by a factor, which the fit may have `found`. It keeps its cells."""
        raise ValueError("noise_factor scales an added error, and this kind of noise has none.")

    @property
    def size_doubt(self) -> float:
        """The standard error of the log of the noise's size, where that was learned."""
        return 0.0

    @property
    def has_bars(self) -> bool:
        """Whether the errors' sizes were stated row by row, and so may be overstated or come from the readings."""
        return False

    def from_readings(self) -> "Measurement | None":
        """The model in which each bar was worked out from its row's reading, where that could be so."""
        return None

    def redrawn(self, seed: int) -> "Measurement | None":
        """The model as another sample of errors might have taught it; None if it was not learned from one."""
        return None
