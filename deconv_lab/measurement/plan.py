"""How the columns of some rows are to be read."""

from dataclasses import dataclass, replace
from typing import Any

from deconv_lab._types import Array
from deconv_lab.measurement.scheme import Scheme
from deconv_lab.measurement.standardisation import BoxCox
from deconv_lab.measurement.stated import Stated


@dataclass(frozen=True, eq=False)
class Plan:
    """How to read the columns of some rows."""

    names: tuple[str, ...]  # Of the quantities.
    labels: tuple[str, ...]  # Of the columns of readings.
    stated: Stated | None  # None for replicates.
    transforms: tuple[BoxCox | None, ...]
    original: bool = False  # Whether the stated noise is in the user's units, though there is a transform.
    reference: Any = None
    strata: Array | None = None
    choose: tuple[bool, ...] = ()  # With replicates: for each quantity, whether the data choose its transform.
    scheme: Scheme | None = None  # None where a reading is just the true value plus an error.

    @property
    def occasions(self) -> int:
        return len(self.labels) // len(self.names)

    @property
    def noisy(self) -> bool:
        return self.stated is None or self.stated.per_row or bool(self.stated.law.cov.any())

    @property
    def bars(self) -> bool:
        """Whether the stated noise differs from row to row on the working scale."""
        return self.stated is not None and (self.stated.per_row or self.original)

    @property
    def barred(self) -> list[int]:
        """The quantities that came with an error bar in each row, on the working scale."""
        columns = () if self.stated is None else self.stated.columns
        return [j for j, column in enumerate(columns) if column.bars and not (self.original and self.transforms[j])]

    def only(self, j: int) -> "Plan":
        """The plan for one quantity."""
        columns, reference = slice(j * self.occasions, (j + 1) * self.occasions), self.reference
        if isinstance(reference, str) and reference in self.labels:
            reference = self.labels.index(reference) % self.occasions
        return replace(
            self,
            names=(self.names[j],),
            labels=self.labels[columns],
            stated=self.stated and self.stated.only(j),
            transforms=(self.transforms[j],),
            choose=self.choose[j : j + 1],
            scheme=self.scheme and self.scheme.only(j),
            reference=reference,
        )
