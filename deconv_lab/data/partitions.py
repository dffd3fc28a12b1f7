"""Columns of Dask frames. A shuffle may order a partition's rows anew each time, so they are computed together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array

_ONE_FRAME = 'Put the columns in one Dask frame and pass their names, as in weights="w" or Normal(sd="e").'
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle-transfer|(hash|broadcast)-?join")


@dataclass(frozen=True, eq=False)
class Partitioned:
    """A column that `convert` makes from each partition of some Dask series."""

    series: tuple[Any, ...]
    convert: Callable[..., Array]

    def __len__(self) -> int:
        return len(self.series[0])


def is_lazy(data: Any) -> bool:
    return isinstance(data, Partitioned) or type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask series or frame."""
    return hasattr(type(data), "map_partitions")


def mapped(column: Any, function: Callable[[Any], Any]) -> Any:
    """An elementwise function of a column, lazily if the column is lazy."""
    if isinstance(column, Partitioned):
        return Partitioned(column.series, lambda *parts: function(column.convert(*parts)))
    return function(column)


def _shuffled(lazy: Any) -> bool:
    return any(_SHUFFLE.search(str(key)) for key in lazy.__dask_graph__())


def require_fixed_order(column: Any, what: str) -> None:
    """Refuse a column whose rows may come in another order each time that it is computed."""
    if is_lazy(column) and _shuffled(column.series[0] if isinstance(column, Partitioned) else column):
        raise ValueError(
            f"{what} cannot be paired with the rows of the data: a merge or shuffle leaves Dask's rows in no fixed "
            f"order. {_ONE_FRAME} Or fix the order with .persist()."
        )


def require_aligned(series: Any, lead: Any, what: str) -> None:
    """Refuse a Dask series unless its partitions hold the same rows as the lead's."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if not are_co_aligned(series.expr, lead.expr):
        if not (lead.known_divisions and series.divisions == lead.divisions):
            raise ValueError(f"{what} comes from another Dask frame than the data, so rows may differ. {_ONE_FRAME}")
        require_fixed_order(series, what)
        require_fixed_order(lead, what)


def each_partition(function: Callable[..., Any], series: Sequence[Any]) -> list[Any]:
    """The delayed value of `function(*partitions)`, for each partition."""
    import dask
    import dask.dataframe as dd
    import pandas as pd

    frame = dd.map_partitions(_paired, *series, meta=pd.DataFrame(columns=range(len(series))), enforce_metadata=False)
    # To drop unused columns, the optimiser may give each series a shuffle of its own.
    parts = frame.to_delayed(optimize_graph=not _shuffled(frame))
    return [dask.delayed(partial(_spread, function))(part) for part in parts]


def _spread(function: Callable[..., Any], frame: Any) -> Any:
    return function(*(frame[key] for key in frame))


def _paired(*parts: Any) -> Any:
    import pandas as pd

    if not all(part.index.equals(parts[0].index) for part in parts[1:]):
        raise ValueError(f"The Dask columns do not hold the same rows: their indexes differ. {_ONE_FRAME}")
    return pd.DataFrame({k: part.array for k, part in enumerate(parts)}, copy=False)


def together(columns: Sequence[Any]) -> list[Any]:
    """The columns, with those of Dask frames turned into slices of one Dask array."""
    lazy = [column for column in columns if isinstance(column, Partitioned)]
    if not lazy:
        return list(columns)
    import dask.array as da

    recipes = [(column.convert, len(column.series)) for column in lazy]

    def stack(*parts: Any) -> Any:
        rest = iter(parts)
        made = [convert(*(next(rest) for _ in range(count))) for convert, count in recipes]
        return np.array(made, dtype=float)

    parts = each_partition(stack, [each for column in lazy for each in column.series])
    blocks = [da.from_delayed(part, (len(lazy), np.nan), float) for part in parts]
    slices = iter(da.concatenate(blocks, axis=1, allow_unknown_chunksizes=True).compute_chunk_sizes())
    return [next(slices) if isinstance(column, Partitioned) else column for column in columns]


def computed(columns: Sequence[Any]) -> list[Array]:
    """Copies of the columns in memory, from one computation."""
    if any(map(is_lazy, columns)):
        import dask.array as da

        return list(da.stack(together(columns)).astype(float).compute())
    return [np.array(column, dtype=float) for column in columns]
