"""Rows that are visited a block at a time: held in memory, streamed from a large array, or spread over Dask.

Every statistic is a sum over blocks, so the three give one answer whatever the order of the rows.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.partitions import is_lazy
from deconv_lab.data.progress import progress

T = TypeVar("T")
HELD_CELLS = 2**23  # Tables up to this size are copied and kept with the fit. Larger ones are read where they lie.
CACHED = 2**15  # So many rows at a time keep a chain of array operations within the processor's cache.
_BLOCK_CELLS = 2**21
_MULTIPLIER = np.int64(6364136223846793005)


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows: their readings, a column at a time, and whatever else is known of each."""

    values: Sequence[Array]
    positions: range | Array  # In the user's table.
    sides: Mapping[str, Array] = field(default_factory=dict)  # Each has the rows along its last axis.
    left_out: Counter[str] = field(default_factory=Counter)  # Rows taken out so far, by the reason.

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def weights(self) -> Array | None:
        return self.sides.get("weights")

    @property
    def masses(self) -> Array:
        """The weights, which are 1 if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def squares(self) -> Array:
        """Each row's sum of squared weights."""
        return self.sides.get("squares", self.masses)

    @property
    def places(self) -> Array:
        span = self.positions
        return np.arange(span.start, span.stop) if isinstance(span, range) else span

    def with_sides(self, **sides: Array) -> "Block":
        return replace(self, sides={**self.sides, **sides})

    def without(self, mask: Any, reason: str | None = None) -> "Block":
        """The block less the marked rows, which are counted if there is a reason."""
        if not mask.any():
            return self
        kept = np.flatnonzero(~mask)
        places = kept + self.positions.start if isinstance(self.positions, range) else self.positions[kept]
        sides = {name: side.take(kept, axis=-1) for name, side in self.sides.items()}
        left_out = self.left_out + Counter({reason: len(self) - len(kept)} if reason else {})
        return Block([column[kept] for column in self.values], places, sides, left_out)


@dataclass(frozen=True, eq=False)
class Rows:
    """Blocks, or the means to get them, and the steps still to apply to each."""

    pieces: Sequence[Any]  # Blocks; or for each Dask partition, a delayed list of blocks.
    kind: str  # "held", "streamed" or "dask"
    steps: tuple[Callable[[Block], Block], ...] = ()

    @classmethod
    def of(cls, values: Sequence[Any], sides: Mapping[str, Any]) -> "Rows":
        """From NumPy or Dask arrays of one length. A side is one column."""
        columns = [*values, *sides.values()]
        cut = partial(_cut, len(values), tuple(sides))
        lead = next(filter(is_lazy, columns), None)
        if lead is None:
            held = len(columns) * len(columns[0]) <= HELD_CELLS
            return cls(cut(0, *columns), "held" if held else "streamed").map(_floats)
        import dask
        import dask.array as da

        parts = [da.asarray(column).rechunk(lead.chunks).to_delayed(optimize_graph=False) for column in columns]
        starts = np.cumsum([0, *lead.chunks[0]]).tolist()
        return cls([dask.delayed(cut)(*each) for each in zip(starts, *parts)], "dask").map(_floats)

    def map(self, step: Callable[[Block], Block]) -> "Rows":
        if self.kind == "held":
            return replace(self, pieces=[step(block) for block in self.pieces])
        return replace(self, steps=(*self.steps, step))

    def few(self) -> "Rows":
        """The first, the middle and the last piece, for a quick look."""
        last = len(self.pieces) - 1
        return replace(self, pieces=[self.pieces[k] for k in sorted({0, last // 2, last})])

    def sum(self, statistic: Callable[[Block], T]) -> T:
        """The sum of a statistic over the blocks."""
        total = partial(_total, self.steps, statistic)
        if self.kind != "dask":
            return total(self.pieces if self.kind == "held" else _progress(self.pieces))
        import dask

        size = max(16, len(self.pieces) // 8)  # A few large rounds keep workers busy, and let progress show.
        rounds = [self.pieces[start : start + size] for start in range(0, len(self.pieces), size)]
        return _add(_tree([dask.delayed(total)(piece) for piece in each]).compute() for each in _progress(rounds))


def _cut(count: int, names: Sequence[str], start: int, *columns: Array) -> list[Block]:
    length, size = len(columns[0]), max(1, _BLOCK_CELLS // max(len(columns), 2))
    blocks = []
    for at in range(0, max(length, 1), size):
        parts = [column[at : at + size] for column in columns]
        positions = range(start + at, start + at + len(parts[0]))
        blocks.append(Block(parts[:count], positions, dict(zip(names, parts[count:]))))
    return blocks


def _floats(block: Block) -> Block:
    floats = partial(np.ascontiguousarray, dtype=float)
    return replace(block, values=list(map(floats, block.values)), sides={k: floats(v) for k, v in block.sides.items()})


def _total(steps: Sequence[Callable[[Block], Block]], statistic: Callable[[Block], T], blocks: Iterable[Block]) -> T:
    return _add(statistic(reduce(lambda block, step: step(block), steps, block)) for block in blocks)


def _add(terms: Iterable[T]) -> T:
    return reduce(operator.add, terms)


def _tree(terms: list[Any]) -> Any:
    import dask

    while len(terms) > 1:
        terms = [dask.delayed(_add)(terms[at : at + 4]) for at in range(0, len(terms), 4)]
    return terms[0]


def _progress(items: Sequence[T]) -> Iterator[T]:
    return progress(items, "Reading the rows", "part")


class Sums(tuple[Any, ...]):
    """Several statistics that add side by side."""

    def __add__(self, other: Any) -> "Sums":
        return Sums(a + b for a, b in zip(self, other))


@dataclass(frozen=True, eq=False)
class Extent:
    """The least and the greatest value."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> "Extent":
        return cls(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums kept apart for each key, in the order of the keys."""

    keys: Array
    sums: Array  # (quantities, keys)

    @classmethod
    def of(cls, keys: Array, terms: Sequence[Array] | Array) -> "Tally":
        """A term may have a single entry, which then stands for that of every key."""
        low, high = int(keys.min(initial=0)), int(keys.max(initial=0))
        dense = high - low < 4 * len(keys)  # Counting is then quicker than sorting.
        held = np.empty(0) if dense else distinct(keys)
        places = (keys - low if low else keys) if dense else look_up(held, keys)
        counts, terms = np.bincount(places), list(terms)
        filled = np.flatnonzero(counts)
        once = {id(term): term for term in terms}  # A term that is given twice is added up once.
        sums = {
            name: np.bincount(places, term)[filled] if len(term) > 1 else counts[filled] * term
            for name, term in once.items()
        }
        return cls(filled + low if dense else held, np.array([sums[id(term)] for term in terms], dtype=float))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.of(np.concatenate([self.keys, other.keys]), np.hstack([self.sums, other.sums]))


def in_parts(function: Callable[..., Array], *columns: Array) -> Array:
    """An elementwise function of some columns, worked out for `CACHED` rows at a time. Any may be `collapsed`."""
    starts = range(0, max(*map(len, columns), 1), CACHED)
    parts = ([column[at : at + CACHED] if len(column) > 1 else column for column in columns] for at in starts)
    return np.concatenate([function(*part) for part in parts])


def distinct(keys: Array) -> Array:
    """As `np.unique`, whose hash table takes many times as long as a sort if most keys differ."""
    keys = np.sort(keys)
    return np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])


def least_distinct(keys: Array, count: int) -> Array:
    """The `count` least of the distinct keys. If they are `scrambled`, only a few more than that are sorted."""
    share = 1.2 * count / max(len(keys), 1)
    while share < 0.5:
        if len(found := distinct(keys[keys < int(2**64 * share) - 2**63])) >= count:
            return found[:count]
        share *= 1.2 * count / max(len(found), 1)
    return distinct(keys)[:count]


def collapsed(values: Array) -> Array:
    """With the last axis, that of the rows, cut to a length of 1 if all rows are alike, to save arithmetic."""
    return values[..., :1] if (values == values[..., :1]).all() else values


def look_up(known: Array, keys: Array) -> Array:
    """The place of each key among the increasing `known` ones, or that of a neighbour if it is not there.

    A hash table answers for most keys, at a small part of the cost of a binary search.
    """
    if len(known) and int(known[-1]) - int(known[0]) < len(keys):  # So close together, they need no hash.
        return np.searchsorted(known, np.arange(known[0], known[-1] + 1)).take(keys - known[0], mode="clip")
    bits = (8 * len(known)).bit_length() + 1
    table = np.zeros(2**bits, dtype=np.intp)
    table[(known * _MULTIPLIER) >> (64 - bits)] = np.arange(len(known))
    slots = keys * _MULTIPLIER
    slots >>= 64 - bits
    places = table.take(slots)
    missed = np.flatnonzero(known.take(places) != keys)
    places[missed] = np.searchsorted(known[:-1], keys[missed])
    return places


def hashed(codes: Iterable[Array]) -> Array:
    """One integer key for each row of whole-numbered codes, given a column at a time. Any may be `collapsed`."""
    columns = iter(codes)
    keys = next(columns).astype(np.int64)
    for code in columns:
        keys *= _MULTIPLIER
        keys = keys + code.astype(np.int64)
    return keys


def scrambled(keys: Array) -> Array:
    """Keys whose order has nothing to do with that of the codes that they came from."""
    keys = keys * _MULTIPLIER
    keys ^= keys >> 29
    keys *= _MULTIPLIER
    return keys
