"""The first look at the rows: what is left out, what is refused, and how many remain."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.limits import FEWEST_ROWS

MISSING = "with missing values"
MISSING_BAR = "with a missing error bar"
LARGEST = 1e150  # Beyond this, squares overflow.


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Drops empty and weightless rows, refuses impossible values, and folds counts into the weights.

    Sides named "bar …" are error bars, and "cov …" covariances. With replicates, each quantity has `occasions`
    columns, and needs a reading in only one of them. The side "partial" marks rows in which some quantity is missing,
    or has an error bar that is missing or infinite. Covariates of an occasion, named "adjust …", may be missing.
    """

    names: tuple[str, ...]  # Of each column of readings.
    occasions: int
    index: Any

    def __call__(self, block: Block) -> Block:
        for name in ("weights", "counts"):
            if name in block.sides:
                side = block.sides[name]
                self.refuse(block, side, (side < 0) | (side > LARGEST), f"{name} must be finite and at least 0")
                if name == "counts":
                    self.refuse(block, side, side > np.floor(side), "counts must be whole numbers (or use weights)")
                block = block.without(side == 0, "with a weight of 0")
        suspect = [not _ordinary(column) for column in block.values]
        odd = [name for name, side in block.sides.items() if not _ordinary(side)]
        if any(suspect) or odd:
            block = self._without_gaps(block, odd)
        for name, column, look in zip(self.names, block.values, suspect):
            if look:
                rule = f"Column {name!r} must hold finite numbers (make infinite ones NaN to leave their rows out)"
                self.refuse(block, column, np.abs(column) > LARGEST, rule)
        for name, side in block.sides.items():
            if name.startswith("bar") and not name.endswith("minus"):  # Catalogues often give the lower bar a sign.
                self.refuse(block, side, side < 0, "Error bars cannot be negative (make missing ones NaN)")
        return _weighed(block)

    def _without_gaps(self, block: Block, odd: list[str]) -> Block:
        missing: Any = np.isnan(block.values).reshape(-1, self.occasions, len(block)).all(axis=1)
        no_bar, vague = np.zeros_like(missing), np.zeros(len(block), dtype=bool)
        unknown, sides = missing.all(axis=0), {}
        for name in odd:
            side = block.sides[name]
            if name.startswith("bar"):
                sides[name] = np.where(np.abs(side) > LARGEST, np.inf, side)
                no_bar[int(name.split()[1]) % len(missing)] |= np.isnan(side)
                vague |= np.isinf(sides[name])
            elif name.startswith("cov"):
                read = ~(missing | no_bar)[list(map(int, name.split()[1:]))].any(axis=0)
                no_bar |= read & np.isnan(side)
            elif not name.startswith("adjust"):
                unknown |= ~np.isfinite(side)
        lacking = missing | no_bar
        block = block.with_sides(**sides, partial=lacking.any(axis=0) | vague).without(unknown, MISSING)
        return block.without(lacking.all(axis=0)[~unknown], MISSING_BAR)

    def refuse(self, block: Block, values: Array, wrong: Array, rule: str) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            place = int(block.positions[first])
            row = f"position {place}" if self.index is None else f"index {self.index[place : place + 1].tolist()[0]!r}"
            raise ValueError(f"{rule}; got {values[first]:g} at {row}.")


def _ordinary(column: Array) -> bool:
    """Whether every value is present and of ordinary size. NaN fails both comparisons."""
    return bool(column.min(initial=0) >= -LARGEST and column.max(initial=0) <= LARGEST)


def _weighed(block: Block) -> Block:
    """Give each row its total weight, and its sum of squared weights."""
    weights, counts = block.sides.get("weights"), block.sides.get("counts")
    if weights is None:
        return block if counts is None else block.with_sides(weights=counts, squares=counts)
    total = weights if counts is None else weights * counts
    return block.with_sides(weights=total, squares=total * weights)


@dataclass(frozen=True, eq=False)
class RowCounts:
    """How many rows there are, in each sense."""

    rows: int
    readings: float  # Rows, each as often as its count says.
    weight: float
    squares: float
    left_out: Counter[str]
    partial: int  # Rows that count for only some of their quantities, or for none.

    @classmethod
    def of(cls, rows: Rows) -> "RowCounts":
        return cls(*rows.sum(_count))

    @property
    def n(self) -> float:
        """The effective sample size."""
        return self.weight**2 / self.squares

    def require_enough(self) -> None:
        gone = " and ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        after = f", after leaving out {gone}" if gone else ""
        if self.readings < FEWEST_ROWS:
            have = f"only {self.readings:.0f} usable row(s)" if self.rows else "no usable rows" if gone else "no rows"
            raise ValueError(f"The data have {have}{after}. A fit needs at least {FEWEST_ROWS}.")
        if not (math.isfinite(self.squares) and self.squares > 0):
            raise ValueError("The weights are too large or too small to square: divide them by their mean.")
        if self.n < FEWEST_ROWS / 2:
            raise ValueError(
                f"The weights fall almost all on one or two rows: the effective sample size is {self.n:.2f}."
            )


def _count(block: Block) -> Sums:
    totals = (
        block.sides[name].sum() if name in block.sides else len(block) for name in ("counts", "weights", "squares")
    )
    return Sums((len(block), *map(float, totals), block.left_out, int(np.sum(block.sides.get("partial", 0)))))


def only_group(code: int, block: Block) -> Block:
    """The rows of one group, with no count of those left out, as they may belong to any."""
    return replace(block.without(block.sides["groups"] != code), left_out=Counter())
