"""What comes beside the data, matched to its rows and columns: by label where it has labels, otherwise by position."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import partitions, tables, units
from deconv_lab.data.partitions import Partitioned, is_lazy, is_partitioned
from deconv_lab.data.tables import Table

# Rows


def named(value: Any, columns: Mapping[str, Any]) -> list[str]:
    """The columns that a name, or a list of different names, picks out. None do if it is anything else."""
    names = value if isinstance(value, list | tuple) else [value]
    known = all(isinstance(name, str) and name in columns for name in names)
    return list(names) if known and len(set(names)) == len(names) else []


def looked_up(value: Any, columns: Mapping[str, Any], what: str) -> Any:
    """The columns that a value names, or else the value itself."""
    if names := named(value, columns):
        return tables.Columns({name: columns[name] for name in names})
    if isinstance(value, str):
        raise ValueError(f"{what}={value!r} is not a column of the data. Pass the values themselves.")
    return value


def paired(values: Any, table: Table, what: str) -> Any:
    """Something with an entry for each row of `table`, in the order of those rows."""
    lead, index = table.columns[0], table.index
    if isinstance(values, tables.Columns):
        return tables.Columns({name: paired(column, table, what) for name, column in values.by_name.items()})
    if isinstance(lead, Partitioned) and is_partitioned(values):
        partitions.require_aligned(values, lead.series[0], what)
        return values
    partitions.require_fixed_order(lead, what)
    partitions.require_fixed_order(values, what)
    if is_partitioned(values) and index is not None:
        values = values.compute()
    own = tables.index_of(values)
    if own is not None and isinstance(lead, Partitioned):
        index = lead.series[0].index.compute()
        if not (index.is_unique or own.equals(index)):
            raise ValueError(
                f"{what} cannot be matched to the data by index, since the Dask frame's labels repeat. Make it a "
                "column of that frame, or pass .to_numpy() to match by position."
            )
    if index is None or own is None or own.equals(index):
        return values
    if not own.is_unique:
        raise ValueError(
            f"{what} cannot be matched to the data by index, since its labels repeat and differ from the data's. "
            "Take both from one table, or pass .to_numpy() to match by position."
        )
    places = own.get_indexer(index)
    if (places < 0).any():
        raise ValueError(
            f"{what} is matched to the data by index, and has no entry for {(places < 0).sum():,} of its rows, such as "
            f"{index[places < 0].tolist()[0]!r}. Take both from one table, or pass .to_numpy() to match by position."
        )
    return values.iloc[places] if tables.is_pandas(values) else values[places]


def beside(values: Any, table: Table, what: str) -> Table:
    """The numeric columns of something that has an entry for each row of `table`."""
    found = tables.read(paired(values, table, what), what, wide=True)
    if found.length != table.length:
        raise ValueError(f"{what} has {found.length:,} entries, but the data have {table.length:,} rows.")
    return found


def labels(values: Any, table: Table, what: str) -> tuple[Any, list[Any]]:
    """Labels as codes (NaN where missing), and the sorted distinct ones: tuples, if there are several columns."""
    if isinstance(values, list) and values and all(np.ndim(each) == 1 and type(each) is not tuple for each in values):
        columns = [paired(each, table, what) for each in values]
    else:
        values = paired(values, table, what)
        if frame := tables.split(values, what):
            columns = list(frame.by_name.values())
        else:
            columns = list(values.T) if getattr(values, "ndim", 1) == 2 else [values]
    if all(map(is_partitioned, columns)):
        import dask
        import pandas as pd

        found = pd.concat(dask.compute(*partitions.each_partition(_distinct, columns)))
        distinct = _sorted(_distinct(*(found[key] for key in found)))
        return Partitioned(tuple(columns), partial(_codes, distinct)), distinct.tolist()
    columns = [_label_column(column, table.length, what) for column in columns]
    distinct = _sorted(_distinct(*columns))
    return _codes(distinct, *columns), distinct.tolist()


def _label_column(column: Any, length: int, what: str) -> Any:
    """One column as a pandas Series. Whole numbers with gaps become objects, as floats would merge large ones."""
    import pandas as pd

    column = column.compute() if is_lazy(column) else column
    if (series := tables.foreign_series(column, what)) is not None:
        column = series.to_list() if series.null_count() else series.to_numpy()
    elif hasattr(column, "to_pylist"):
        column = column.to_pylist()
    if isinstance(column, Sequence):
        column = np.fromiter((None if tables.is_missing(type(cell)) else cell for cell in column), dtype=object)
    elif not isinstance(getattr(column, "dtype", None), pd.api.extensions.ExtensionDtype):
        cells = tables.with_mask(column)
        column = np.asarray(cells).astype(str if cells.dtype.kind == "S" else cells.dtype.newbyteorder("="))
        if np.ma.is_masked(cells):
            column = np.where(np.ma.getmaskarray(cells), np.array(None), column.astype(object))
    if column.shape != (length,):
        raise ValueError(
            f"{what} needs one label for each of the {length:,} rows, or names of columns; got shape {column.shape}."
        )
    return pd.Series(column).reset_index(drop=True)


def _distinct(*columns: Any) -> Any:
    import pandas as pd

    return pd.concat([each.reset_index(drop=True) for each in columns], axis=1, ignore_index=True).drop_duplicates()


def _sorted(distinct: Any) -> Any:
    import pandas as pd

    whole = distinct.dropna()
    ranks = [pd.factorize(whole[key], sort=True)[0] for key in whole]
    return _as_index(*(whole[key] for key in whole))[np.lexsort(ranks[::-1])]


def _as_index(*columns: Any) -> Any:
    import pandas as pd

    return pd.Index(columns[0], tupleize_cols=False) if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)


def _codes(distinct: Any, *columns: Any) -> Array:
    codes = distinct.get_indexer(_as_index(*columns))
    return np.where(codes < 0, np.nan, codes)


# Columns


def order(keys: Any, names: Sequence[str], what: str) -> list[int] | None:
    """Where each of the data's columns is among some labels. None if they name no column, so that position counts."""
    keys = [] if keys is None else [tables.name_of(key) for key in keys]
    absent = [name for name in names if name not in keys]
    if len(absent) == len(names):
        return None
    if absent:
        raise ValueError(f"{what} is matched to the data's columns by name, and has no entry for {absent[0]!r}.")
    if repeated := [name for name in names if keys.count(name) > 1]:
        raise ValueError(f"{what} has more than one entry for {repeated[0]!r}.")
    return [keys.index(name) for name in names]


def by_column(values: Any, names: Sequence[str], what: str) -> Any:
    """A series or dict labelled by the data's columns, as a list in their order. Anything else stays as it is."""
    if isinstance(values, Mapping) and set(values) == set(names):
        return [values[name] for name in names]
    places = order(tables.index_of(values), names, what) if getattr(values, "ndim", 0) == 1 else None
    if places is None:
        return values
    return values.iloc[places].tolist() if tables.is_pandas(values) else [values[k] for k in places]


def square(matrix: Any, what: str) -> tuple[Array, tuple[str, ...] | None]:
    """A labelled matrix with its rows in the order of its columns, and the names of those."""
    table = tables.read(matrix, what, wide=True)
    rows = order(table.index, table.names, what) if table.named else None
    return np.column_stack(table.columns)[rows or slice(None)], table.names if table.named else None


def points(x: Any, names: Sequence[str], targets: Sequence[Any]) -> Any:
    """Query points as plain numbers, in the order and the units of a fit's columns."""
    what, d = "The point", len(names)
    frame = tables.split(x, what)
    if frame is not None or isinstance(x, Mapping):
        given = frame.by_name if frame else x
        places, columns = order(given, names, what), list(given.values())
        if places is None and (frame is None or len(columns) != d):
            raise ValueError(f"Points need the fit's columns, {list(names)}; got {list(given)}.")
        columns = [columns[k] for k in places or range(d)]
        if frame is not None:
            table = tables.read(tables.Columns(dict(zip(names, columns))), what).owned()
            columns = [units.converted(*each, what) for each in zip(table.columns, table.units, targets)]
        else:
            columns = [points(column, [name], [target]) for column, name, target in zip(columns, names, targets)]
        return columns[0] if d == 1 else np.stack(np.broadcast_arrays(*columns), axis=-1)
    x = by_column(x, names, what) if d > 1 else x
    if not units.has_unit(x):
        return tables.filled(tables.with_mask(x)) if isinstance(x, np.ndarray) else x
    if isinstance(x, list | tuple):
        if d > 1 and len(x) == d and not any(isinstance(each, list | tuple) or np.ndim(each) for each in x):
            return [units.plain(each, target, what) for each, target in zip(x, targets)]
        return [points(each, names, targets) for each in x]
    values, unit = tables.filled(tables.with_mask(x)), units.unit_of(x)
    if d == 1:
        return units.converted(values, unit, targets[0], what)
    if values.ndim and values.shape[-1] != d:
        raise ValueError(f"Points need shape (m, {d}), one column for each of the fit's; got {values.shape}.")
    values = np.broadcast_to(values, (*values.shape[:-1], d))
    return np.stack([units.converted(values[..., j], unit, each, what) for j, each in enumerate(targets)], axis=-1)
