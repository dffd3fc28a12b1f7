"""Repeated readings as a table: a row for each subject, and for each quantity a column for each occasion."""

import copy
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, partitions, tables, units
from deconv_lab.data.tables import Table
from deconv_lab.limits import require_memory
from deconv_lab.measurement.adjustment import side

MOST_OCCASIONS = 500
LONG_TABLE = 'For a long table, with one reading in each row, use noise=Replicates(subject="column").'


@dataclass(frozen=True, eq=False)
class Replicates:
    """Noise that is learned from repeated readings. `"replicates"` is short for `Replicates()`.

    Parameters
    ----------
    subject : a column's name, a list of names, or one label for each row
        For a long table, with one reading of each quantity in a row: whose reading it is. A subject's rows are its
        occasions, in their order. By default each row is a subject, and each column an occasion.
    adjust : dict of name → a value for each reading
        Covariates of the occasion, such as 1 for a weekend, whose effects are taken out. Each is a table shaped as the
        readings, or a list of columns' names; for a long table, one column or its name.
    shares : dict of name → number
        A covariate's usual mean, such as 3/7, at which the usual value is given. By default it is the sample's.
    episodic : bool
        Whether zeros are occasions without any, as days without alcohol are. The true value is then the long-run mean
        over all occasions. By default they are if over 5% of the readings pile up at 0, and none is negative.

    References
    ----------
    Tooze and others (2006), "A new statistical method for estimating the usual intake of episodically consumed foods
    with application to their distribution", Journal of the American Dietetic Association 106, 1575–1587.

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> days = (rng.random((20_000, 2)) < rng.beta(2, 2, (20_000, 1))) * rng.gamma(4, 5, (20_000, 2))
    >>> fit = dl.deconvolve(days, dl.Replicates())
    >>> print(f"{fit.cdf(1):.1f}, not {np.mean(days.mean(axis=1) <= 1):.1f}")
    0.0, not 0.3
    """

    subject: Any = None
    adjust: Mapping[str, Any] | None = None
    shares: Mapping[str, float] | None = None
    episodic: bool | None = None

    def __post_init__(self) -> None:
        if not (self.episodic is None or isinstance(self.episodic, bool | np.bool_)):
            raise TypeError(f"episodic must be True, False or None; got {self.episodic!r}.")
        for key in ("adjust", "shares"):
            if not isinstance(given := getattr(self, key), Mapping | None):
                raise TypeError(f'{key} must be a dict by the name of the covariate, as in {key}={{"weekend": ...}}.')
            object.__setattr__(self, key, given and {name: _kept(value) for name, value in given.items()})
        for name, share in (self.shares or {}).items():
            if name not in (self.adjust or {}):
                raise ValueError(f"shares names {name!r}, which is not among the covariates in adjust.")
            if not (isinstance(share, Real) and math.isfinite(share)):
                raise ValueError(f"shares[{name!r}] must be one finite number; got {share!r}.")

    @property
    def usual(self) -> dict[str, float | None]:
        """Each covariate's usual mean, if it was given."""
        return {name: (self.shares or {}).get(name) for name in self.adjust or {}}

    def sides(
        self, table: Table, occasions: int, subjects: "Subjects | None", picked: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The covariates on each occasion, matched to the rows."""
        sides: dict[str, Any] = {}
        for name, value in (self.adjust or {}).items():
            what, wanted = f"adjust[{name!r}]", 1 if subjects else occasions
            value = matching.looked_up(value, picked, what)
            columns = matching.beside(value, subjects.long if subjects else table, what).columns
            if len(columns) != wanted:
                raise ValueError(f"{what} needs a value for each reading, so {wanted} column(s); got {len(columns)}.")
            sides |= {side(name, k): x for k, x in enumerate(subjects.spread(columns)[0] if subjects else columns)}
        return sides

    def __repr__(self) -> str:
        from deconv_lab.measurement.scheme import shown

        parts = [] if self.subject is None else [f"subject={shown(self.subject)}"]
        if self.adjust:
            parts.append(f"adjust={{{', '.join(f'{name!r}: {shown(value)}' for name, value in self.adjust.items())}}}")
        parts += [f"shares={self.shares!r}"] * bool(self.shares)
        return f"Replicates({', '.join(parts + [f'episodic={self.episodic}'] * (self.episodic is not None))})"


def _kept(value: Any) -> Any:
    """A copy that later changes to the user's own table cannot reach."""
    return value.item() if isinstance(value, np.number) else value if partitions.is_lazy(value) else copy.copy(value)


def read(data: Any, once: Sequence[str] = ()) -> tuple[Table, tuple[str, ...], int]:
    """The readings, quantity by quantity and each padded to one number of occasions; their names; and that number.

    The quantities that `once` names have one reading.
    """
    parts: dict[str, Table] = {}
    several = isinstance(data, Mapping) and tables.split(data) is None
    for name, part in data.items() if several else [(None, data)]:
        first = next(iter(parts.values()), None)
        what = "data" if name is None else f"data[{name!r}]"
        try:
            table = tables.read(part, what, wide=True) if first is None else matching.beside(part, first, what)
        except tables.NotNumbers as error:
            raise TypeError(f"{error} {LONG_TABLE}" if name not in once else str(error)) from None
        if name in once:
            if len(table.columns) > 1:
                raise ValueError(
                    f'{what} has {len(table.columns)} columns: if they repeat one reading, its noise is "replicates".'
                )
            table = replace(table, names=(str(name),))
        elif len(table.columns) < 2:
            raise ValueError(
                f'noise="replicates" needs a column for each repeated reading, but {what} has only one. {LONG_TABLE}'
            )
        if len(table.columns) > MOST_OCCASIONS:
            raise ValueError(
                f"{what} has {len(table.columns):,} readings in a row, over the limit of {MOST_OCCASIONS}."
            )
        parts[_stem(table) if name is None else str(name)] = table
    if not parts:
        raise ValueError("data is an empty dict.")
    occasions, first = max(len(table.columns) for table in parts.values()), next(iter(parts.values()))
    names, columns, common = [], [], []
    for table in parts.values():
        spare, unit = occasions - len(table.columns), next((each for each in table.units if each is not None), None)
        names += [*table.names, *[""] * spare]
        for name, column, own in zip(table.names, table.columns, table.units):
            columns.append(units.converted(column, own, unit, f"Column {name!r}"))
        columns += [np.broadcast_to(np.nan, first.length)] * spare
        common += [unit] * occasions
    return Table(tuple(names), tuple(columns), tuple(common), first.index), tuple(parts), occasions


def padded(data: Any, labels: Sequence[str]) -> tables.Columns:
    """New readings of one quantity, with a column for each of a fit's occasions: by name, or else from the first."""
    frame = tables.split(data)
    if frame is None or not any(label in frame.by_name for label in labels):
        table = tables.read(data, wide=True)
        if len(table.columns) > len(labels):
            raise ValueError(f"The new readings have {len(table.columns)} columns, and the fit only {list(labels)}.")
        given = list(frame.by_name.values()) if frame else table.columns if len(table.columns) > 1 else [data]
        frame = tables.Columns(dict(zip(labels, given)))
    lead = next(frame.by_name[label] for label in labels if label in frame.by_name)
    none = lead.where(lead.isna()).astype(float) if tables.is_pandas(lead) else np.full(len(lead), np.nan)
    return tables.Columns({label: frame.by_name.get(label, none) for label in labels})


def _stem(table: Table) -> str:
    """What the columns' names share: "kcal" for kcal_day1 and kcal_day2."""
    words = zip(*(re.findall(r"[^\W\d_]+|\d+|[\W_]+", name) for name in table.names))
    shared = "".join(word[0] for word in itertools.takewhile(lambda word: len(set(word)) == 1, words))
    stem = re.sub(r"(?i)((^|[\W_]+)(day|visit|reading|rep|run|d|r|t|v))?[\W_]*$", "", shared)
    return stem if table.named and stem else "x"


@dataclass(frozen=True, eq=False)
class Subjects:
    """A long table, and whose reading each of its rows is."""

    long: Table
    rows: Array  # Those that have a subject,
    codes: Array  # and their subjects.
    labels: list[Any]

    @classmethod
    def read(cls, long: Table, subject: Any) -> "Subjects":
        partitions.require_fixed_order(long.columns[0], "The order of a subject's occasions")
        codes, labels = matching.labels(subject, long, "subject")
        codes, *readings = partitions.computed([codes, *long.columns])
        if (orphans := np.isnan(codes) & ~np.isnan(readings).all(axis=0)).any():
            raise ValueError(f"The reading at position {orphans.argmax()} has no subject. Label it, or leave it out.")
        rows = np.flatnonzero(~np.isnan(codes))
        return cls(long, rows, codes[rows].astype(np.intp), labels)

    @cached_property
    def _turns(self) -> Array:
        """Each row's occasion."""
        import pandas as pd

        return pd.Series(self.codes).groupby(self.codes).cumcount().to_numpy()

    def spread(self, columns: Sequence[Any]) -> Array:
        """Columns of the long table as (columns, occasions, subjects)."""
        shape = len(columns), int(self._turns.max()) + 1, len(self.labels)
        require_memory(8.0 * np.prod(shape), "A row for each subject", "Keep fewer readings of those with the most.")
        cube = np.full(shape, np.nan)
        cube[:, self._turns, self.codes] = np.array(partitions.computed(columns))[:, self.rows]
        return cube

    def wide(self) -> tuple[Table, tuple[str, ...], int]:
        """As `read`, with a row for each subject."""
        import pandas as pd

        long, turns, count = self.long, self._turns, int(self._turns.max(initial=0)) + 1
        if count < 2:
            raise ValueError("No subject has more than one row, so there are no repeated readings to learn from.")
        if count > MOST_OCCASIONS:
            label = self.labels[self.codes[turns.argmax()]]
            raise ValueError(f"Subject {label!r} has {count:,} readings, over the limit of {MOST_OCCASIONS}.")
        cube = self.spread(long.columns)
        names = tuple(f"{name} {k + 1}" for name in long.names for k in range(count))
        each = tuple(unit for unit in long.units for _ in range(count))
        return Table(names, tuple(cube.reshape(len(names), -1)), each, pd.Index(self.labels)), long.names, count

    def shared(self, column: Any, what: str) -> Array:
        """Each subject's value, from a column of the long table in which its rows agree or are empty."""
        values, result = partitions.computed([column])[0][self.rows], np.full(len(self.labels), np.nan)
        np.fmax.at(result, self.codes, values)
        if (differs := values < result[self.codes]).any():
            label = self.labels[self.codes[differs.argmax()]]
            raise ValueError(f"{what} must be the same in all the rows of a subject, but differs within {label!r}.")
        return result
