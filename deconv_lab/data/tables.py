"""Users' lists, arrays and data frames as named numeric columns. No table library is imported to tell them apart."""

import re
import reprlib
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array

_MISSING = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_UNNAMED = re.compile(r"Unnamed: \d+")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, each a NumPy or Dask array of real numbers with NaN for a missing cell."""

    names: tuple[str, ...]
    columns: tuple[Any, ...]
    index: Any = None  # The pandas index, where there is one.
    named: bool = True  # False where the names were made up.

    @property
    def length(self) -> int:
        return len(self.columns[0])

    def owned(self) -> "Table":
        """A copy that later changes to the user's data cannot reach."""
        return replace(self, columns=tuple(np.array(column, dtype=float) for column in self.columns))


def is_lazy(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series | pandas.DataFrame)


def read(data: Any, what: str = "data") -> Table:
    """The columns of a list, an array, or a pandas, polars or Dask series or frame."""
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"{what} must be numbers, not text or a path: read a file with pandas.read_csv, and pass that.")
    if isinstance(data, Mapping):
        raise TypeError(f'A dict of tables needs noise="replicates". For plain columns, pass pandas.DataFrame({what}).')
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        raise TypeError(f"{what} is a polars LazyFrame: call .collect() on it first.")
    if is_lazy(data):
        return _lazy(data, what)
    index = data.index if is_pandas(data) else None
    if hasattr(data, "columns"):
        return _frame(data, index, what)
    if hasattr(data, "name") and hasattr(data, "to_numpy"):
        named = data.name not in (None, "")
        label = f"Column {data.name!r}" if named else what
        return Table((str(data.name) if named else "x",), (numbers(data, label),), index, named)
    return _array(_as_array(data, what), what)


def _frame(frame: Any, index: Any, what: str) -> Table:
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    if not names:
        raise ValueError(f"{what} has no columns.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{what} has more than one column named {repeated[0]!r}: rename them, or select each once.")
    if len(names) == 1 and re.search(r"[;\t]", names[0]) and index is not None and type(index).__name__ != "RangeIndex":
        raise ValueError(
            f"Column {names[0]!r} looks like several columns read as one. Read the file with its own separator, "
            'such as pandas.read_csv(path, sep=";", decimal=",").'
        )
    columns = {name: numbers(frame[key], f"Column {name!r}") for name, key in zip(names, frame.columns)}
    for name in filter(_UNNAMED.fullmatch, names):
        if len(columns) > 1 and np.isnan(columns[name]).all():  # What a trailing separator leaves.
            del columns[name]
        elif len(columns) > 1:
            raise ValueError(
                f"Column {name!r} had no heading, so it is probably the file's row numbers. Select the columns to fit, "
                "or read the file with index_col=0."
            )
    return Table(tuple(columns), tuple(columns.values()), index)


def _as_array(data: Any, what: str) -> Array:
    if isinstance(data, np.ndarray):
        return np.asarray(data) if isinstance(data, np.matrix) else data
    if not isinstance(data, Sequence) and not hasattr(data, "__array__"):
        raise TypeError(f"{what} must be a list, an array, a Series or a DataFrame; got {reprlib.repr(data)}.")
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length. Fill the gaps with NaN or None.") from None
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def _array(array: Any, what: str) -> Table:
    if array.dtype.names:
        return Table(array.dtype.names, tuple(numbers(array[name], f"Column {name!r}") for name in array.dtype.names))
    if array.ndim not in (1, 2):
        raise ValueError(f"{what} must have shape (n,) or (n, d); got {array.shape}.")
    if array.ndim == 1:
        return Table(("x",), (numbers(array, what),), named=False)
    rows, count = array.shape
    if not count:
        raise ValueError(f"{what} has no columns.")
    if count > max(rows, 4) and rows:
        raise ValueError(
            f"{what} has shape {array.shape}: {rows} row(s) of {count:,} columns. It needs a row for each observation, "
            f"so it is probably transposed: pass {what}.T."
        )
    names = ("x",) if count == 1 else tuple(f"x{j + 1}" for j in range(count))
    return Table(names, tuple(numbers(array[:, j], f"Column {j} of {what}") for j in range(count)), named=False)


def _lazy(data: Any, what: str) -> Table:
    if not hasattr(data, "map_partitions"):
        return _array(data[...].compute_chunk_sizes() if np.isnan(data.shape).any() else data, what)
    frame = data if data.ndim == 2 else data.to_frame("x" if data.name is None else data.name)
    names = read(frame._meta, what).names
    array = frame.map_partitions(_floats, meta=frame._meta.astype(float)).to_dask_array(lengths=True)
    return Table(names, tuple(array[:, list(map(str, frame.columns)).index(name)] for name in names))


def _floats(partition: Any) -> Any:
    columns = {key: np.asarray(numbers(partition[key], f"Column {key!r}"), dtype=float) for key in partition.columns}
    return type(partition)(columns, index=partition.index)


def numbers(column: Any, label: str) -> Any:
    """One column as an array of real numbers. It is not copied if it is one already."""
    if is_lazy(column):
        return column.map_blocks(lambda part: np.asarray(numbers(part, label), dtype=float), meta=np.empty(0))
    if re.search("date|time|duration|period", str(column.dtype), re.IGNORECASE):
        first = f", such as {column[:1].tolist()[0] if isinstance(column, np.ndarray) else next(iter(column))}"
        raise TypeError(
            f"{label} holds dates or times{first if len(column) else ''}. Turn them into numbers in the unit of your "
            "noise, for instance (times - times.min()).dt.total_seconds()."
        )
    if is_pandas(column) and not isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    values = column if isinstance(column, np.ndarray) else column.to_numpy()
    if values.dtype.kind in "biuf":
        return np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values
    cells = values.tolist()
    kinds = set(map(type, cells))
    missing = {kind for kind in kinds if kind.__name__ in _MISSING}
    wrong = {kind for kind in kinds - missing if not issubclass(kind, Real | Decimal | np.bool_)}
    if wrong:
        raise TypeError(_not_numbers(label, [(row, cell) for row, cell in enumerate(cells) if type(cell) in wrong]))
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
        cure = "That is a detection limit, and censored values are not modelled: replace it with a number."
    elif row < 3 and any(number.fullmatch(str(other).replace(",", ".")) for _, other in cells[:8]):
        cure = "In pandas.read_csv, use skiprows if it is under a title or is a unit, or na_values if it marks a gap."
    else:
        cure = "Leave the column out; or, if that marks a missing value, give it to pandas.read_csv's na_values."
    return f"{label} holds {reprlib.repr(cell)} at position {row}, which is not a number. {cure}"


def aligned(values: Any, index: Any, what: str) -> Any:
    """A pandas object put in the order of the data's index. Anything else is taken by position, as it stands."""
    if index is None or not is_pandas(values) or values.index.equals(index):
        return values
    if not values.index.is_unique:
        raise ValueError(
            f"{what} cannot be matched to the data by index, since its labels repeat and differ from the data's. "
            "Take both from one table, or pass .to_numpy() to match by position."
        )
    places = values.index.get_indexer(index)
    if (places < 0).any():
        raise ValueError(
            f"{what} is matched to the data by index, and has no entry for {(places < 0).sum():,} of its rows, such as "
            f"{index[places < 0].tolist()[0]!r}. Take both from one table, or pass .to_numpy() to match by position."
        )
    return values.iloc[places]


def beside(values: Any, table: Table, what: str) -> tuple[Any, ...]:
    """The numeric columns of something that has an entry for each row of `table`."""
    columns = read(aligned(values, table.index, what), what).columns
    if len(columns[0]) != table.length:
        raise ValueError(f"{what} has {len(columns[0]):,} entries, but the data have {table.length:,} rows.")
    return columns


def labels(values: Any, table: Table, what: str) -> tuple[Array, list[Any]]:
    """A column of labels, as codes (NaN where missing) and the sorted distinct labels."""
    import pandas as pd

    if is_lazy(values):
        raise ValueError(f"{what} must be held in memory: pass {what}.compute(), or fit each part of the data alone.")
    values = aligned(values, table.index, what)
    if not is_pandas(values):
        values = values.to_numpy() if hasattr(values, "to_numpy") else values
    if np.shape(values) != (table.length,):
        raise ValueError(f"{what} needs one label for each of the {table.length:,} rows; got shape {np.shape(values)}.")
    codes, distinct = pd.factorize(pd.Series(values), sort=True)
    return np.where(codes < 0, np.nan, codes), distinct.tolist()
