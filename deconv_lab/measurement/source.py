"""The data and all that is given row by row, checked and matched up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import tables
from deconv_lab.data.cleaning import Cleaner
from deconv_lab.data.rows import HELD_CELLS, Block, Rows
from deconv_lab.limits import MOST_COLUMNS, MOST_GROUPS
from deconv_lab.measurement import replicates
from deconv_lab.measurement import stated as errors

PER_ROW = ("weights", "counts", "clusters", "strata", "groups")
_MOST_CLUSTERS = 2000  # More are merged at random within their strata, which leaves the variance unbiased.


@dataclass(frozen=True, eq=False)
class Source:
    table: tables.Table
    names: tuple[str, ...]  # Of the quantities.
    occasions: int  # The columns that each has: 1 without replicates.
    noise: Any  # As the user gave it.
    given: Mapping[str, Any]  # By option, a column of numbers, or codes and their labels.

    @classmethod
    def read(cls, data: Any, noise: Any, options: Mapping[str, Any]) -> "Source":
        options = dict(options)
        for key in PER_ROW:  # A name picks a column of the data, which is then not fitted.
            if isinstance(options.get(key), str) and options[key] in list(getattr(data, "columns", ())):
                name = options[key]
                options[key], data = data[name], data[[other for other in data.columns if other != name]]
        if len(getattr(data, "columns", ())) > MOST_COLUMNS:
            raise ValueError(f"data has {len(data.columns):,} columns, over the limit of {MOST_COLUMNS:,}.")
        if isinstance(noise, str):
            table, names, occasions = replicates.read(data)
        else:
            table = tables.read(data)
            names, occasions = table.names, 1
            for name, column in zip(names, table.columns):
                if (
                    len(names) > 1
                    and isinstance(column, np.ndarray)
                    and np.isnan(column[:1]).any()
                    and np.isnan(column).all()
                ):
                    raise ValueError(f"Column {name!r} has no values at all, so every row is incomplete. Leave it out.")
        source = cls(table, names, occasions, noise, {})
        return replace(source, table=table.owned() if source.small else table).changed(options)

    @property
    def small(self) -> bool:
        """Whether the rows are few enough to be copied, and kept with the fit."""
        columns = self.table.columns
        return len(columns) * self.table.length <= HELD_CELLS and not any(map(tables.is_lazy, columns))

    def changed(self, options: Mapping[str, Any]) -> "Source":
        """The source with another noise, or with other values of the options that are given row by row."""
        noise, given = options.get("noise", self.noise), dict(self.given)
        if isinstance(noise, str) != isinstance(self.noise, str):
            raise ValueError(
                'noise="replicates" reads the columns in another way than a law does: call deconvolve anew.'
            )
        for key in PER_ROW:
            value = options.get(key)
            if isinstance(value, str):
                raise ValueError(f"{key}={value!r} is not a column of the data. Pass the values themselves.")
            if value is None:
                if key in options:
                    given.pop(key, None)
            elif key in ("weights", "counts"):
                first, *others = tables.beside(value, self.table, key)
                if others:
                    raise ValueError(f"{key} must be one column; got {1 + len(others)}.")
                given[key] = np.array(first, dtype=float) if self.small and not tables.is_lazy(first) else first
            else:
                given[key] = tables.labels(value, self.table, key)
        if "groups" in given and len(given["groups"][1]) > MOST_GROUPS:
            raise ValueError(
                f"groups has {len(given['groups'][1]):,} different labels, over the limit of {MOST_GROUPS}."
            )
        return replace(self, noise=noise, given=given)

    def opened(self) -> "Opened":
        stated, sides = (None, {}) if isinstance(self.noise, str) else errors.read(self.noise, self.table)
        sides |= {key: self.given[key] for key in ("weights", "counts") if key in self.given}
        strata = None
        if "groups" in self.given:
            sides["groups"] = self.given["groups"][0]
        if "clusters" in self.given or "strata" in self.given:
            sides["clusters"], strata = self._design()
        return Opened(self.table, self.occasions, sides, stated, strata)

    def _design(self) -> tuple[Array, Array]:
        """Each row's cluster (NaN if unknown), numbered across strata, and each cluster's stratum."""
        length = self.table.length
        if "counts" in self.given and "clusters" not in self.given:
            raise ValueError("strata with counts needs clusters too: a counted row is not one sampled unit.")
        strata = self.given["strata"][0] if "strata" in self.given else np.zeros(length)
        clusters = self.given["clusters"][0] if "clusters" in self.given else np.arange(length)
        keys = strata * (length + 1) + clusters
        known = ~np.isnan(keys)
        units, members = np.unique(keys[known], return_inverse=True)
        homes = (units // (length + 1)).astype(np.intp)
        if len(units) < 2:
            raise ValueError("clusters needs at least two different labels.")
        if len(units) > _MOST_CLUSTERS:
            each = max(2, _MOST_CLUSTERS // (homes.max() + 1))
            turns = np.argsort(np.lexsort((np.random.default_rng(0).random(len(units)), homes))) % each
            units, merged = np.unique(homes * each + turns, return_inverse=True)
            homes, members = units // each, merged[members]
        codes = np.full(length, np.nan)
        codes[known] = members
        return codes, homes


@dataclass(frozen=True, eq=False)
class Opened:
    """A source that is ready to be read."""

    table: tables.Table
    occasions: int
    sides: Mapping[str, Any]
    stated: errors.Stated | None  # None for replicates.
    strata: Array | None  # Each cluster's stratum, if there is a design.

    @cached_property
    def rows(self) -> Rows:
        """The clean rows."""
        return self._cleaned(slice(None), self.sides)

    def quantity(self, j: int) -> Rows:
        """The same rows of one quantity. Only its own columns are read, and rows that are left out go uncounted."""
        own = () if self.stated is None else self.stated.columns[j].bars
        sides = {name: side for name, side in self.sides.items() if name in own or name in PER_ROW}
        return self._cleaned(slice(j * self.occasions, (j + 1) * self.occasions), {**sides, "usable": self._usable})

    @cached_property
    def _usable(self) -> Array:
        usable = np.zeros(self.table.length, dtype=bool)
        for start, marks in self.rows.sum(_span):
            usable[start : start + len(marks)] = marks
        return usable

    def _cleaned(self, columns: slice, sides: Mapping[str, Any]) -> Rows:
        cleaner = Cleaner(self.table.names[columns], self.occasions, self.table.index)
        return Rows.of(self.table.columns[columns], sides).map(cleaner)


def _span(block: Block) -> list[tuple[int, Array]]:
    """Where the block's rows lie, in a byte for each."""
    places = block.places
    return [(places[0], np.bincount(places - places[0]) > 0)] if len(block) else []
