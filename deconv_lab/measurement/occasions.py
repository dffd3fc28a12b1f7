"""Repeated readings as a table: a row for each subject, and for each quantity a column for each occasion."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching, partitions, tables, units
from deconv_lab.data.tables import Table
from deconv_lab.limits import require_memory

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
    """

    subject: Any = None

    def __repr__(self) -> str:
        shown = repr(self.subject) if isinstance(self.subject, str) else "<array>"
        return "Replicates()" if self.subject is None else f"Replicates(subject={shown})"


def read(data: Any) -> tuple[Table, tuple[str, ...], int]:
    """The readings, quantity by quantity and each padded to one number of occasions; their names; and that number."""
    parts: dict[str, Table] = {}
    several = isinstance(data, Mapping) and tables.split(data) is None
    for name, part in data.items() if several else [(None, data)]:
        first = next(iter(parts.values()), None)
        what = "data" if name is None else f"data[{name!r}]"
        try:
            table = tables.read(part, what, wide=True) if first is None else matching.beside(part, first, what)
        except tables.NotNumbers as error:
            raise TypeError(f"{error} {LONG_TABLE}") from None
        if len(table.columns) < 2:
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

    def wide(self) -> tuple[Table, tuple[str, ...], int]:
        """As `read`, with a row for each subject."""
        import pandas as pd

        turns = pd.Series(self.codes).groupby(self.codes).cumcount().to_numpy()
        long, count = self.long, int(turns.max(initial=0)) + 1
        if count < 2:
            raise ValueError("No subject has more than one row, so there are no repeated readings to learn from.")
        if count > MOST_OCCASIONS:
            label = self.labels[self.codes[turns.argmax()]]
            raise ValueError(f"Subject {label!r} has {count:,} readings, over the limit of {MOST_OCCASIONS}.")
        shape = len(long.names), count, len(self.labels)
        require_memory(8.0 * np.prod(shape), "A row for each subject", "Keep fewer readings of those with the most.")
        cube = np.full(shape, np.nan)
        cube[:, turns, self.codes] = np.array(partitions.computed(long.columns))[:, self.rows]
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
