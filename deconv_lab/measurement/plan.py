"""How the columns of some rows are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows
from deconv_lab.measurement.root_bars import RootBars, follow, recognised, sampled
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
    adjust: Mapping[str, float | None] = field(
        default_factory=dict
    )  # Covariates of an occasion, and their usual means.
    episodic: tuple[bool | None, ...] = ()  # By quantity: whether zeros are occasions without any, or None to see.
    root_bars: tuple[RootBars | None, ...] = ()  # By quantity, once it has been looked at: how its bars show counts.
    from_readings: bool = False  # Whether any quantity's bars were plainly worked out from its readings.

    def with_bars_seen(self, rows: Rows) -> "Plan":
        found: list[RootBars | None] = [None] * len(self.names)
        following = False
        for j in self.barred if self.scheme is None else ():
            assert self.stated is not None
            column = self.stated.columns[j]
            if len(column.bars) == column.factor == 1 and self.transforms[j] is None:
                y, bars = sampled(rows, j * self.occasions, column.bars[0])
                found[j], following = recognised(y, bars), following or follow(y, bars)
        return replace(self, root_bars=tuple(found), from_readings=following or any(found))

    @property
    def occasions(self) -> int:
        return len(self.labels) // len(self.names)

    @property
    def repeated(self) -> tuple[int, ...]:
        """The quantities that have replicates."""
        return tuple(range(len(self.names))) if self.stated is None else self.stated.repeated

    @property
    def noisy(self) -> bool:
        if self.scheme is not None and not self.scheme.additive:
            return False
        return self.stated is None or bool(self.repeated) or self.stated.per_row or bool(self.stated.law.cov.any())

    @property
    def counted(self) -> bool:
        """Whether any quantity's bars show it to be counts."""
        return any(self.root_bars)

    @property
    def lumpy(self) -> bool:
        """Whether the readings are counts or amounts, which may be nearly all 0."""
        return self.counted or (self.scheme is not None and not self.scheme.additive)

    @property
    def bars(self) -> bool:
        """Whether the stated noise differs from row to row on the working scale, or stands beside replicates."""
        return self.stated is not None and (self.stated.per_row or self.original or bool(self.repeated))

    @property
    def barred(self) -> list[int]:
        """The quantities that came with an error bar in each row, on the working scale."""
        columns = () if self.stated is None else self.stated.columns
        return [j for j, column in enumerate(columns) if column.bars and not (self.original and self.transforms[j])]

    @property
    def replicated(self) -> "Plan":
        """The plan for the quantities that have replicates."""
        kept, count = self.repeated, self.occasions
        return replace(
            self,
            names=tuple(self.names[j] for j in kept),
            labels=tuple(label for k, label in enumerate(self.labels) if k // count in kept),
            stated=None,
            transforms=tuple(self.transforms[j] for j in kept),
            choose=tuple(self.choose[j] for j in kept),
        )

    def replicates(self, block: Block) -> Block:
        """A block's readings of those."""
        return replace(block, values=[x for k, x in enumerate(block.values) if k // self.occasions in self.repeated])

    def only(self, j: int) -> "Plan":
        """The plan for one quantity."""
        columns, reference = slice(j * self.occasions, (j + 1) * self.occasions), self.reference
        stated = self.stated and self.stated.only(j)
        if isinstance(reference, str) and reference in self.labels:
            reference = self.labels.index(reference) % self.occasions
        return replace(
            self,
            names=(self.names[j],),
            labels=self.labels[columns][: 1 if stated else None],
            stated=stated,
            transforms=(self.transforms[j],),
            choose=self.choose[j : j + 1],
            episodic=self.episodic[j : j + 1],
            root_bars=self.root_bars[j : j + 1],
            scheme=self.scheme and self.scheme.only(j),
            reference=reference,
        )
