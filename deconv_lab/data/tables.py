"""Users' lists, arrays and tables as named numeric columns. No table library is imported to tell them apart."""

import re
import reprlib
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.partitions import Partitioned, computed, is_lazy, is_partitioned
from deconv_lab.data.units import converted, is_xarray, unit_of
from deconv_lab.limits import FEWEST_ROWS, MOST_COLUMNS

_UNNAMED = re.compile(r"Unnamed: \d+")


class NotNumbers(TypeError):
    """A column holds text, or other things that are not numbers."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, each a NumPy array, a Dask array or `Partitioned`, with NaN for a missing cell."""

    names: tuple[str, ...]
    columns: tuple[Any, ...]
    units: tuple[Any, ...]  # None for a column that has none.
    index: Any = None  # The rows' labels as a pandas index, where they have any.
    named: bool = True  # False where the names were made up.

    @cached_property
    def length(self) -> int:
        return len(self.columns[0])

    def owned(self) -> "Table":
        """A copy in memory, which later changes to the user's data cannot reach."""
        return replace(self, columns=tuple(computed(self.columns)))


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of any kind of table, each still as its own library holds it."""

    by_name: Mapping[str, Any]


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series | pandas.DataFrame)


def is_missing(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant")


def name_of(key: Any) -> str:
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def index_of(data: Any) -> Any:
    """The labels along the first axis of a pandas or xarray object; otherwise None."""
    if is_xarray(data):
        return data.indexes.get(next(iter(data.dims), None))
    return data.index if is_pandas(data) else None


def split(data: Any, what: str = "data") -> Columns | None:
    """The columns of a table whose columns have names; None for anything else."""
    if isinstance(data, Columns):
        return data
    pairs: list[tuple[Any, Any]]
    if is_pandas(data) or is_partitioned(data):
        pairs = [(key, data[key]) for key in data.columns] if data.ndim == 2 else []
    elif is_xarray(data) and isinstance(data, Mapping):
        pairs = list(data.items()) if len(data.sizes) == 1 else []  # type: ignore[attr-defined]
    elif is_xarray(data):
        keys = data.indexes.get(data.dims[1], ()) if data.ndim == 2 else ()
        pairs = [(key, data[:, j].assign_attrs(data.attrs)) for j, key in enumerate(keys)]
    elif fields := _fields(data):
        pairs = [(name, data[name]) for name in fields]
    elif isinstance(data, list | tuple):
        pairs = [(name, [row[name] for row in data]) for name in _fields(data[0])] if data else []
    elif isinstance(data, np.ndarray | float | int):
        pairs = []
    else:
        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(f"{what} is a {type(data).__name__}, which has not run: call .collect() on it first.")
        pairs = [(s.name, s.to_native()) for s in frame.iter_columns()] if isinstance(frame, nw.DataFrame) else []
    if repeated := [name for name, count in Counter(name_of(key) for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{what} has more than one column named {repeated[0]!r}: rename them, or select each once.")
    return Columns({name_of(key): column for key, column in pairs}) if pairs else None


def _fields(data: Any) -> tuple[str, ...]:
    """The names in a structured array or an astropy table, in one row of either, or in an Arrow record batch."""
    names = getattr(getattr(data, "dtype", None), "names", None)
    return names or (tuple(data.column_names) if type(data).__name__ == "RecordBatch" else ())


def read(data: Any, what: str = "data", *, wide: bool = False) -> Table:
    """The columns of a list, an array, a series or a table. Only a `wide` array may have more columns than rows."""
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"{what} must be numbers, not text or a path: read a file with pandas.read_csv, and pass that.")
    if frame := split(data, what):
        return _frame(frame.by_name, what)
    if isinstance(data, Mapping):
        raise TypeError(
            f'A dict needs noise="replicates", or a dict of noises. For plain columns, pass pandas.DataFrame({what}).'
        )
    index, name = index_of(data), getattr(data, "name", None)
    if isinstance(data, Sequence):
        data, unit = _listed(data, what)
    elif hasattr(data, "__array__"):
        unit = unit_of(data)
    else:
        raise TypeError(f"{what} must be a list, an array, a Series or a DataFrame; got {reprlib.repr(data)}.")
    data = data.data if is_xarray(data) else data
    if is_lazy(data) and not is_partitioned(data):
        name = None if name == data.name else name  # A Dask array's own name is a hash.
        data = data[...].compute_chunk_sizes() if np.isnan(data.shape).any() else data
    if not is_partitioned(data) and len(getattr(data, "shape", [0])) != 1:
        return _matrix(data if is_lazy(data) else with_mask(data), unit, index, what, wide)
    if name in (None, ""):
        return Table(("x",), (numbers(data, what),), (unit,), index, named=False)
    return Table((name_of(name),), (numbers(data, f"Column {name!r}"),), (unit,), index)


def _frame(given: Mapping[str, Any], what: str) -> Table:
    _require_narrow(len(given), what)
    names, index = list(given), index_of(next(iter(given.values()), None))
    if len(names) == 1 and re.search(r"[;\t]", names[0]) and index is not None and type(index).__name__ != "RangeIndex":
        raise ValueError(
            f"Column {names[0]!r} looks like several columns read as one. Read the file with its own separator, "
            'such as pandas.read_csv(path, sep=";", decimal=",").'
        )
    columns, units = {}, {}
    for name, column in given.items():
        label = f"Column {name!r}"
        column, units[name] = _listed(column, label) if isinstance(column, list) else (column, unit_of(column))
        columns[name] = numbers(column.data if is_xarray(column) else column, label)
    for name in filter(_UNNAMED.fullmatch, names):
        if len(columns) > 1 and np.isnan(computed([columns[name]])).all():  # What a trailing separator leaves.
            del columns[name], units[name]
        elif len(columns) > 1:
            raise ValueError(
                f"Column {name!r} had no heading, so it is probably the file's row numbers. Select the columns to fit, "
                "or read the file with index_col=0."
            )
    return Table(tuple(columns), tuple(columns.values()), tuple(units.values()), index)


def _require_narrow(count: int, what: str) -> None:
    if not count:
        raise ValueError(f"{what} has no columns of readings.")
    if count > MOST_COLUMNS:
        raise ValueError(f"{what} has {count:,} columns, over the limit of {MOST_COLUMNS:,}.")


def _listed(rows: Sequence[Any], what: str) -> tuple[Array, Any]:
    """A list as an array, and its unit. NumPy alone would drop the masks and units of the items."""
    unit = None
    if any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in set(map(type, rows))):
        unit = next((unit_of(row) for row in rows if unit_of(row) is not None), None)
        rows = [converted(filled(with_mask(row)), unit_of(row), unit, what) for row in rows]
    try:
        array = np.asarray(rows)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length. Fill the gaps with NaN or None.") from None
    return np.array(rows, dtype=object) if array.dtype.kind in "US" else array, unit


def _matrix(array: Any, unit: Any, index: Any, what: str, wide: bool) -> Table:
    if array.ndim != 2:
        raise ValueError(f"{what} must have shape (n,) or (n, d); got {array.shape}.")
    rows, count = array.shape
    if count > max(rows, 4) and rows and (not wide or rows < FEWEST_ROWS):
        raise ValueError(
            f"{what} has shape {array.shape}: {rows} row(s) of {count:,} columns. It needs a row for each observation, "
            f"so it is probably transposed: pass {what}.T."
        )
    _require_narrow(count, what)
    names = ("x",) if count == 1 else tuple(f"x{j + 1}" for j in range(count))
    columns = tuple(numbers(array[:, j], f"Column {j} of {what}") for j in range(count))
    return Table(names, columns, (unit,) * count, index, named=False)


def with_mask(values: Any) -> Array:
    """A plain array, or NumPy's masked array if the values have its mask or astropy's."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        return np.ma.MaskedArray(np.asarray(getattr(values, "unmasked", values)), values.mask)
    return np.asarray(values)


def filled(values: Array) -> Array:
    """The values with NaN in the masked cells."""
    return np.where(np.ma.getmaskarray(values), np.nan, values) if np.ma.is_masked(values) else np.asarray(values)


def foreign_series(column: Any, label: str) -> Any:
    """A polars or Arrow column through narwhals; None for any other."""
    if isinstance(column, np.ndarray) or is_pandas(column):
        return None
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return None
    if series.dtype.is_nested():
        raise TypeError(f"{label} holds several values in each cell ({series.dtype}). Give each a column of its own.")
    return series


def numbers(column: Any, label: str) -> Any:
    """One column as an array of real numbers. It is not copied if it is one already."""
    if is_partitioned(column):
        return Partitioned((column,), partial(numbers, label=label))
    if is_lazy(column):
        return column.map_blocks(lambda part: np.asarray(numbers(part, label), dtype=float), meta=np.empty(0))
    series = foreign_series(column, label)
    kind = getattr(column if series is None else series, "dtype", type(column).__name__)
    if re.search("date|time|duration|period", str(kind), re.IGNORECASE):
        first = f", such as {next(iter(column))}" if len(column) else ""
        raise TypeError(
            f"{label} holds dates or times{first}. Turn them into numbers in the unit of your "
            "noise, for instance (times - times.min()).dt.total_seconds()."
        )
    if is_pandas(column) and not isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    values = with_mask(column if series is None else series.to_numpy())
    if values.ndim != 1:
        raise TypeError(f"{label} holds several values in each cell. Give each a column of its own.")
    if values.dtype.kind in "biuf":
        return filled(values)
    cells = values.tolist()
    kinds = set(map(type, cells))
    missing = set(filter(is_missing, kinds))
    wrong = {kind for kind in kinds - missing if not issubclass(kind, Real | Decimal | np.bool_)}
    if wrong:
        raise NotNumbers(_not_numbers(label, [(row, cell) for row, cell in enumerate(cells) if type(cell) in wrong]))
    return np.array([np.nan if type(cell) in missing else cell for cell in cells] if missing else cells, dtype=float)


def _not_numbers(label: str, cells: list[tuple[int, Any]]) -> str:
    """The message for the first cell that is no number even as text, or else for the first that is text."""
    number = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
    row, cell = next((item for item in cells if not number.fullmatch(str(item[1]))), cells[0])
    text = cell if isinstance(cell, str) else ""
    if not isinstance(cell, str):
        cure = "Convert the column to real numbers, or leave it out."
    elif not text.strip():
        cure = "Make blank cells NaN, as pandas.read_csv(path, skipinitialspace=True) does."
    elif number.fullmatch(text):
        cure = "These are numbers stored as text: convert them with pandas.to_numeric."
    elif re.search(r"\d[;\t]|[;\t]\d|^[;\t]+$", text):
        separator = ";" if ";" in text else "\\t"
        cure = f'Several columns were read as one: use pandas.read_csv(path, sep="{separator}"), and check decimal.'
    elif re.fullmatch(r"\s*[-+]?[\d. ]*\d,[\d,.]+\s*", text):
        cure = 'Read the file with pandas.read_csv(path, decimal=","), or thousands="," if the comma groups digits.'
    elif re.match(r"\s*[<>≤≥]", text):
        cure = "That is a detection limit, so wrap the noise in Censored(...), which reads such text."
    elif row < 3 and any(number.fullmatch(str(other).replace(",", ".")) for _, other in cells[:8]):
        cure = "In pandas.read_csv, use skiprows if it is under a title or is a unit, or na_values if it marks a gap."
    else:
        cure = "Leave the column out; or, if that marks a missing value, give it to pandas.read_csv's na_values."
    return f"{label} holds {reprlib.repr(cell)} at position {row}, which is not a number. {cure}"
